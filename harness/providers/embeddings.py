"""Embeddings from OpenAI, Ollama, Gemini, Vertex, Bedrock and Cohere, which differ only in field names."""

from collections.abc import Sequence

from harness.models import Call, Usage
from harness.providers import cohere
from harness.providers.base import NewFinish, Reply, message
from harness.providers.framing import Event
from harness.providers.values import Json, array, count, obj, objects, string, total

_BATCHES = ("data", "embeddings", "predictions")


def read_request(call: Call, request: Json) -> None:
    inputs = []
    batch = request.get("requests") or request.get("instances") or request.get("inputs")
    for item in objects(batch) or [request]:
        for key in ("input", "prompt", "inputText", "texts", "images", "content"):
            if value := obj(item.get(key)).get("parts") or item.get(key):
                inputs.extend(array(value) or [value])
    call.messages.append(message("user", inputs or [request]))


def read_reply(call: Call, events: Sequence[Event]) -> Reply:
    data = obj(events[0].value) if events else {}
    batch = next((key for key in _BATCHES if key in data), "")
    vectors = data.get(batch)
    if by_type := obj(vectors):  # Cohere has a list for each type of number
        vectors = next(filter(None, by_type.values()), None)
    recognised = bool(batch) or "embedding" in data
    if recognised:
        read_usage(call, data)
    return Reply(recognised=recognised, ended=recognised, vectors=array(vectors))


def set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    """An embedding has no finish reason."""


def read_usage(call: Call, data: Json) -> None:
    """Read the model and the tokens of a reply that generates none."""
    call.reply_model = string(data.get("model")) or None
    cohere.read_usage(call, obj(data.get("meta")))
    usage = obj(data.get("usage"))
    statistics = [
        obj(obj(each.get("embeddings")).get("statistics")) for each in objects(data.get("predictions"))
    ]
    call.input_tokens = count(
        call.input_tokens
        or usage.get("prompt_tokens")
        or usage.get("total_tokens")
        or data.get("prompt_eval_count")
        or data.get("inputTextTokenCount")
        or obj(data.get("usageMetadata")).get("promptTokenCount")
        or total(*(each.get("token_count") for each in statistics))
    )
    call.output_tokens = 0
    call.usage = [Usage("openai", "embeddings", {"usage": usage})] if usage else []
