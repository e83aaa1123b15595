"""Embeddings from OpenAI, Ollama, Gemini, Vertex, Bedrock and Cohere, which differ only in field names."""

from harness.models import Call, Usage
from harness.providers.messages import message
from harness.providers.provider import ApiReader
from harness.providers.reply import ParsedReply
from harness.providers.values import Json, array, count, float_count, obj, objects, string, total

_BATCHES = ("data", "embeddings", "predictions")


def _read_request(call: Call, request: Json) -> None:
    inputs = []
    batch = request.get("requests") or request.get("instances") or request.get("inputs")
    for item in objects(batch) or [request]:
        for key in ("input", "prompt", "inputText", "texts", "images", "content"):
            if value := obj(item.get(key)).get("parts") or item.get(key):
                inputs.extend(array(value) or [value])
    call.messages.append(message("user", inputs or [request]))


def _read_reply(reply: ParsedReply) -> None:
    call, events = reply.call, reply.body.events
    data = obj(events[0].value) if events else {}
    batch = next((key for key in _BATCHES if key in data), "")
    vectors = data.get(batch)
    if by_type := obj(vectors):  # Cohere has a list for each type of number
        vectors = next(filter(None, by_type.values()), None)
    reply.vectors = array(vectors)
    reply.recognised = reply.ended = bool(batch) or "embedding" in data
    if reply.recognised:
        read_usage(call, data)


def read_usage(call: Call, data: Json) -> None:
    """Read the model and the tokens of a reply that generates none."""
    call.reply_model = string(data.get("model")) or None
    meta = obj(data.get("meta"))  # Cohere's
    meta_tokens = obj(meta.get("tokens")) or obj(meta.get("billed_units"))
    call.cache_read_tokens = float_count(meta.get("cached_tokens")) or 0
    usage = obj(data.get("usage"))
    statistics = [
        obj(obj(each.get("embeddings")).get("statistics")) for each in objects(data.get("predictions"))
    ]
    call.input_tokens = count(
        float_count(meta_tokens.get("input_tokens"))
        or usage.get("prompt_tokens")
        or usage.get("total_tokens")
        or data.get("prompt_eval_count")
        or data.get("inputTextTokenCount")
        or obj(data.get("usageMetadata")).get("promptTokenCount")
        or total(*(each.get("token_count") for each in statistics))
    )
    call.output_tokens = 0
    call.usage = [Usage("openai", "embeddings", {"usage": usage})] if usage else []


READER = ApiReader(_read_request, _read_reply, operation="embeddings")
