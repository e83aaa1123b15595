"""Embeddings from OpenAI, Ollama, Gemini, Vertex and Bedrock, which differ only in field names."""

from collections.abc import Sequence

from harness.wire.call import Call
from harness.wire.formats.base import NewFinish, Reply, message
from harness.wire.framing import Event
from harness.wire.values import Json, array, count, obj, objects, string, total

_BATCHES = ("data", "embeddings", "predictions")


def read_request(call: Call, request: Json) -> None:
    inputs = []
    for item in objects(request.get("requests") or request.get("instances")) or [request]:
        for key in ("input", "prompt", "inputText", "texts", "content"):
            if value := obj(item.get(key)).get("parts") or item.get(key):
                inputs.extend(array(value) or [value])
    call.messages.append(message("user", inputs))


def read_reply(call: Call, events: Sequence[Event]) -> Reply:
    data = obj(events[0].value) if events else {}
    batch = next((key for key in _BATCHES if key in data), "")
    reply = Reply(recognised=bool(batch) or "embedding" in data, vectors=array(data.get(batch)))
    reply.ended = reply.recognised
    call.reply_model = string(data.get("model")) or None
    usage = obj(data.get("usage"))
    statistics = [
        obj(obj(each.get("embeddings")).get("statistics")) for each in objects(data.get("predictions"))
    ]
    call.input_tokens = count(
        usage.get("prompt_tokens")
        or usage.get("total_tokens")
        or data.get("prompt_eval_count")
        or data.get("inputTextTokenCount")
        or obj(data.get("usageMetadata")).get("promptTokenCount")
        or total(*(each.get("token_count") for each in statistics))
    )
    call.output_tokens = 0 if reply.recognised else None
    return reply


def set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    """An embedding has no finish reason."""
