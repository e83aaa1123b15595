"""OpenAI Responses."""

from collections.abc import Iterator

from harness.providers.framing import Body, Event
from harness.providers.values import Json, array, obj, objects, string
from harness.traces.model import RequestedTool
from harness.traces.replies.draft import (
    CannotWrite,
    Dialect,
    Draft,
    asks_for_stream,
    require_plain_request,
    without_nulls,
)

# The request's fields that a response repeats, each with its value where the request has none.
_REPEATED: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
}
# By the type of an item or a part: the field that comes in deltas, and the name of their events.
_STREAMED = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
    "output_text": ("text", "output_text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("text", "reasoning_text"),
    "summary_text": ("text", "reasoning_summary_text"),
}
# By an item's list of parts: the name of their events, and the field that numbers them there.
_PARTS = {
    "summary": ("reasoning_summary_part", "summary_index"),
    "content": ("content_part", "content_index"),
}


def _build(draft: Draft) -> Json:
    require_plain_request(logprobs="message.output_text.logprobs" in array(draft.asked.get("include")))
    answer, response = draft.answer, _envelope(draft)
    parts: list[Json] = []
    if answer.text or draft.finish == "stop":
        parts.append({"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []})
    if answer.refusal:
        parts.append({"type": "refusal", "refusal": answer.refusal})
    output = []
    if parts:
        message = {"id": draft.make_id("msg_"), "type": "message", "status": response["status"]}
        output.append(message | {"role": "assistant", "content": parts})
    for number, tool in enumerate(answer.tool_calls):
        output.append(_tool_call(draft, tool, number))
    return response | {"output": output}


def _restore(draft: Draft, whole: Json) -> Json | None:
    if not isinstance(whole.get("output"), list):
        return None
    output = [without_nulls(item, "parsed_arguments") for item in objects(whole["output"])]
    for item in output:
        if item.get("type") == "message":
            item["content"] = [without_nulls(part, "parsed") for part in objects(item.get("content"))]
    text_format = obj(obj(whole.get("text")).get("format"))
    if "schema_" in text_format:  # the SDK's name for it
        text_format["schema"] = text_format.pop("schema_")
    return _envelope(draft) | without_nulls(whole) | {"output": output}


def _envelope(draft: Draft) -> Json:
    envelope: Json = {
        "id": draft.answer.id or draft.make_id("resp_"),
        "object": "response",
        "created_at": int(draft.at),
        "model": draft.model,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "usage": None,
    }
    if draft.answer.finish == "length":
        envelope.update(status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    elif draft.finish == "refusal" and not draft.answer.refusal:
        envelope.update(status="incomplete", incomplete_details={"reason": "content_filter"})
    if draft.tokens:
        read, written = draft.tokens
        envelope["usage"] = {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        }
    return envelope | {field: draft.asked.get(field, default) for field, default in _REPEATED.items()}


def _tool_call(draft: Draft, tool: RequestedTool, number: int) -> Json:
    call = {"call_id": tool.id or draft.make_id("call_", number), "name": tool.name, "status": "completed"}
    declared, namespace = _declaration(draft, tool.name)
    if namespace:
        call["namespace"] = namespace
    if declared.get("type") == "custom":
        return call | {
            "id": draft.make_id("ctc_", number),
            "type": "custom_tool_call",
            "input": tool.arguments,
        }
    return call | {"id": draft.make_id("fc_", number), "type": "function_call", "arguments": tool.arguments}


def _declaration(draft: Draft, name: str) -> tuple[Json, str]:
    """Return the request's tool of this name, and the namespace that holds it. Either may be empty."""
    tools = objects(draft.asked.get("tools"))
    for tool in tools:
        for member in objects(tool.get("tools")):
            if member.get("name") == name:
                return member, string(tool.get("name"))
        if tool.get("name") == name:
            return tool, ""
    # A built-in tool has no name. Its calls go by its type, and have fields of their own.
    built_in = [string(tool.get("type")) for tool in tools if "name" not in tool]
    if name == "mcp_approval_request" or any(
        kind.startswith(name.removesuffix("_call")) for kind in built_in
    ):
        raise CannotWrite(f"calls the built-in tool {name}, and the trace lacks that call in this API's form")
    return {}, ""


def _stream(draft: Draft, whole: Json) -> Body:
    begun: Json = whole | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    steps: list[tuple[str, Json]] = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(whole["output"]):
        steps.extend(_item_steps(index, item))
    steps.append((whole["status"], {"response": whole}))
    events = []
    for number, (name, fields) in enumerate(steps):
        kind = f"response.{name}"
        events.append(Event({"type": kind, "sequence_number": number} | fields, name=kind))
    return Body("sse", events)


def _item_steps(index: int, item: Json) -> Iterator[tuple[str, Json]]:
    lists = [key for key in _PARTS if objects(item.get(key))]
    opening: Json = _emptied(item) | {key: [] for key in lists}
    if "status" in item:
        opening["status"] = "in_progress"
    yield "output_item.added", {"output_index": index, "item": opening}
    place = {"output_index": index, "item_id": item.get("id", "")}
    yield from _text_steps(place, item)
    for key in lists:
        name, numbered_by = _PARTS[key]
        for position, part in enumerate(objects(item[key])):
            part_place = place | {numbered_by: position}
            yield f"{name}.added", part_place | {"part": _emptied(part)}
            yield from _text_steps(part_place, part)
            yield f"{name}.done", part_place | {"part": part}
    yield "output_item.done", {"output_index": index, "item": item}


def _emptied(node: Json) -> Json:
    """Return an item or a part as it is before its deltas."""
    kind = string(node.get("type"))
    if kind == "output_text":
        return node | {"text": "", "annotations": [], "logprobs": []}
    if kind in _STREAMED:
        return node | {_STREAMED[kind][0]: ""}
    return node


def _text_steps(place: Json, node: Json) -> Iterator[tuple[str, Json]]:
    kind = string(node.get("type"))
    if kind not in _STREAMED:
        return
    field, name = _STREAMED[kind]
    text = string(node.get(field))
    fields = dict(place)
    if kind == "output_text":
        fields["logprobs"] = array(node.get("logprobs"))
    if text:
        yield f"{name}.delta", fields | {"delta": text}
    for number, note in enumerate(objects(node.get("annotations"))):
        yield f"{name}.annotation.added", place | {"annotation_index": number, "annotation": note}
    yield f"{name}.done", fields | {field: text}


DIALECT = Dialect("openai-responses", _build, asks_for_stream, _stream, _restore)
