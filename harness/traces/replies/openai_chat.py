"""OpenAI Chat Completions, as Azure and compatible servers also send them."""

from collections.abc import Iterator

from harness.providers.framing import Body, Event
from harness.providers.values import Json, obj, objects
from harness.traces.replies.draft import (
    Dialect,
    Draft,
    asks_for_stream,
    require_plain_request,
    without_nulls,
)


def _build(draft: Draft) -> Json:
    require_plain_request(choices=draft.asked.get("n"), logprobs=draft.asked.get("logprobs"))
    answer = draft.answer
    message: Json = {"role": "assistant", "content": answer.text, "refusal": answer.refusal or None}
    if not answer.text and (answer.tool_calls or draft.finish == "refusal"):
        message["content"] = None
    if len(answer.tool_calls) == 1 and _has_legacy_functions(draft):
        message["function_call"] = answer.tool_calls[0].model_dump(include={"name", "arguments"})
    elif answer.tool_calls:
        message["tool_calls"] = list(_tool_calls(draft))
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(draft)}
    return _envelope(draft) | {"choices": [choice]}


def _restore(draft: Draft, whole: Json) -> Json | None:
    choices = objects(whole.get("choices"))
    if not choices or not all(obj(choice.get("message")) for choice in choices):
        return None
    for position, choice in enumerate(choices):
        message = {"role": "assistant", "content": None, "refusal": None}
        choice["message"] = message | without_nulls(choice["message"], "parsed")
        for call in objects(choice["message"].get("tool_calls")):
            obj(call.get("function")).pop("parsed_arguments", None)
        choice.setdefault("index", position)
        if choice.get("finish_reason") is None:
            choice["finish_reason"] = _finish_reason(draft)
    # A reply that an instrumentor put together from a stream may still call itself a chunk.
    return _envelope(draft) | without_nulls(whole, "object")


def _envelope(draft: Draft) -> Json:
    envelope: Json = {
        "id": draft.answer.id or draft.make_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(draft.at),
        "model": draft.model,
    }
    if draft.tokens:
        read, written = draft.tokens
        envelope["usage"] = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
    return envelope


def _has_legacy_functions(draft: Draft) -> bool:
    return bool(draft.asked.get("functions")) and not draft.asked.get("tools")


def _tool_calls(draft: Draft) -> Iterator[Json]:
    custom = [obj(tool.get("custom")).get("name") for tool in objects(draft.asked.get("tools"))]
    for number, tool in enumerate(draft.answer.tool_calls):
        call: Json = {"id": tool.id or draft.make_id("call_", number)}
        if tool.name in custom:
            yield call | {"type": "custom", "custom": {"name": tool.name, "input": tool.arguments}}
        else:
            yield call | {"type": "function", "function": {"name": tool.name, "arguments": tool.arguments}}


def _finish_reason(draft: Draft) -> str:
    answer = draft.answer
    if answer.finish in ("stop", "length"):  # a call that the request forces ends with `stop`
        return answer.finish
    if answer.refusal:
        return "stop"
    if draft.finish == "refusal":
        return "content_filter"
    if draft.finish == "tool_calls" and _has_legacy_functions(draft):
        return "function_call"
    return draft.finish


def _stream(draft: Draft, whole: Json) -> Body:
    head = without_nulls(whole, "choices", "usage") | {"object": "chat.completion.chunk"}
    chunks = []
    for choice in objects(whole["choices"]):
        unfinished = {"index": choice["index"], "logprobs": None, "finish_reason": None}
        for delta in _deltas(choice["message"]):
            chunks.append(head | {"choices": [unfinished | {"delta": delta}]})
        chunks.append(head | {"choices": [unfinished | without_nulls(choice, "message") | {"delta": {}}]})
    if obj(draft.asked.get("stream_options")).get("include_usage"):
        chunks = [chunk | {"usage": None} for chunk in chunks]
        if whole.get("usage"):
            chunks.append(head | {"choices": [], "usage": whole["usage"]})
    return Body("sse", [*map(Event, chunks), Event("[DONE]", is_json=False)])


def _deltas(message: Json) -> Iterator[Json]:
    opening = {"role": message["role"], "content": None, "refusal": None}
    if message["content"] is not None:
        opening["content"] = ""
    yield opening
    # Such as a compatible server's reasoning, which comes before the text.
    others = without_nulls(message, "role", "content", "refusal", "tool_calls")
    if any(others.values()):
        yield others
    for key in ("content", "refusal"):
        if message[key]:
            yield {key: message[key]}
    for index, call in enumerate(objects(message.get("tool_calls"))):
        function = obj(call.get("function"))
        if function.get("arguments"):
            yield {"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]}
            yield {"tool_calls": [{"index": index, "function": {"arguments": function["arguments"]}}]}
        else:
            yield {"tool_calls": [call | {"index": index}]}


DIALECT = Dialect("openai-chat", _build, asks_for_stream, _stream, _restore)
