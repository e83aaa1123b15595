"""Ollama's own /api/chat and /api/generate."""

from datetime import UTC, datetime

from harness.providers.framing import Body, Event
from harness.providers.values import Json, obj
from harness.traces.replies.draft import (
    CannotWrite,
    Dialect,
    Draft,
    arguments_object,
    require_plain_request,
    without_nulls,
)

_REASONS = {"stop": "stop", "tool_calls": "stop", "length": "length"}
_SAID = ("message", "response", "thinking", "logprobs")  # what a stream has sent before its last line


def _build(draft: Draft) -> Json:
    require_plain_request(logprobs=draft.asked.get("logprobs"))
    if not _is_chat(draft):
        return _envelope(draft) | {"response": draft.answer.text}
    message: Json = {"role": "assistant", "content": draft.answer.text}
    for tool in draft.answer.tool_calls:
        # Only newer servers give a call an id, so none is made up.
        call = {"id": tool.id, "function": {"name": tool.name, "arguments": arguments_object(tool)}}
        message.setdefault("tool_calls", []).append(without_nulls(call))
    return _envelope(draft) | {"message": message}


def _restore(draft: Draft, whole: Json) -> Json | None:
    reply = _envelope(draft) | without_nulls(whole)
    if _is_chat(draft) and obj(reply.get("message")):
        return reply | {"message": {"role": "assistant", "content": ""} | without_nulls(reply["message"])}
    if not _is_chat(draft) and "response" in reply:
        return reply
    return None


def _envelope(draft: Draft) -> Json:
    if draft.finish not in _REASONS:
        raise CannotWrite("is a refusal, and Ollama's API has no way to say so")
    envelope = {
        "model": draft.model,
        "created_at": datetime.fromtimestamp(draft.at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "done": True,
        "done_reason": _REASONS[draft.finish],
        "prompt_eval_count": draft.answer.input_tokens,
        "eval_count": draft.answer.output_tokens,
    }
    return without_nulls(envelope)


def _is_chat(draft: Draft) -> bool:
    return draft.path.endswith("/chat")


def _is_streamed(draft: Draft) -> bool:
    return draft.asked.get("stream") is not False


def _stream(draft: Draft, whole: Json) -> Body:
    first = {key: whole[key] for key in ("model", "created_at", *_SAID) if key in whole} | {"done": False}
    last = without_nulls(whole, *_SAID)
    if _is_chat(draft):
        last["message"] = {"role": "assistant", "content": ""}
    else:
        last["response"] = ""
    return Body("ndjson", [Event(first), Event(last)])


DIALECT = Dialect("ollama", _build, _is_streamed, _stream, _restore)
