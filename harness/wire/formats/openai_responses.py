"""OpenAI Responses. A stream spells each text several times: as deltas, then whole at each level."""

from collections import defaultdict
from collections.abc import Sequence

from harness.wire.call import Call, Message
from harness.wire.formats.base import (
    NewFinish,
    Reply,
    Spelling,
    Tool,
    add_system,
    digest,
    message,
    role_of,
    tool_call,
    tool_result,
)
from harness.wire.framing import Event
from harness.wire.values import Json, count, obj, objects, string

_ARGUMENTS_KEY = {"function_call": "arguments", "custom_tool_call": "input"}
_TERMINAL = ("response.completed", "response.incomplete", "response.failed")


def read_request(call: Call, request: Json) -> None:
    add_system(call, request.get("instructions"))
    if template := request.get("prompt"):
        call.messages.append(Message("user", attachments=digest([template])))
    if text := string(request.get("input")):
        call.messages.append(Message("user", text))
    for item in objects(request.get("input")):
        kind = string(item.get("type"))
        if kind in _ARGUMENTS_KEY:
            if not call.messages or call.messages[-1].role != "assistant":
                call.messages.append(Message("assistant"))
            made = tool_call(item.get("name"), item.get(_ARGUMENTS_KEY[kind]), item.get("call_id"))
            call.messages[-1].tool_calls.append(made)
        elif kind.endswith("_call_output"):
            call.messages.append(tool_result(item.get("output"), item.get("call_id")))
        elif "role" in item:
            call.messages.append(message(role_of(item["role"]), item.get("content")))
    for tool in objects(request.get("tools")):
        for declared in objects(tool.get("tools")) or [tool]:  # a namespace holds further tools
            if name := string(declared.get("name")):
                call.tools[name] = obj(declared.get("parameters"))
    wanted = obj(obj(request.get("text")).get("format"))
    call.json_mode = wanted.get("type") in ("json_object", "json_schema")
    call.reply_schema = wanted.get("schema")
    call.previous_id = string(request.get("previous_response_id")) or None


class _Output:
    """A response's texts, refusals and tool calls, each under its position."""

    def __init__(self) -> None:
        self.texts: dict[tuple[int, int], Spelling] = defaultdict(Spelling)
        self.tools: dict[int, Tool] = defaultdict(Tool)
        self.refusal: str | None = None

    def read_item(self, index: int, item: Json, node: Json) -> None:
        kind = string(item.get("type"))
        if kind in _ARGUMENTS_KEY:
            tool = self.tools[index]
            tool.name, tool.id = string(item.get("name")), string(item.get("call_id"))
            tool.arguments.add_copy(item, _ARGUMENTS_KEY[kind])
            tool.nodes.append(node)
        elif kind == "message":
            for position, part in enumerate(objects(item.get("content"))):
                self.read_part((index, position), part)

    def read_part(self, place: tuple[int, int], part: Json) -> None:
        if part.get("type") == "refusal":
            self.refusal = string(part.get("refusal"))
        elif part.get("type") == "output_text" and string(part.get("text")):
            self.texts[place].add_copy(part, "text")

    def read_event(self, kind: str, event: Json) -> None:
        index = count(event.get("output_index")) or 0
        place = (index, count(event.get("content_index")) or 0)
        if kind == "response.output_text.delta":
            self.texts[place].add_piece(event, "delta")
        elif kind == "response.output_text.done" and string(event.get("text")):
            self.texts[place].add_copy(event, "text")
        elif kind.startswith("response.content_part."):
            self.read_part(place, obj(event.get("part")))
        elif kind.startswith("response.output_item."):
            self.read_item(index, obj(event.get("item")), event)
        elif kind.startswith(("response.function_call_arguments.", "response.custom_tool_call_input.")):
            tool = self.tools[index]
            tool.arguments.add_piece(event, "delta")
            tool.arguments.add_copy(event, "arguments" if "arguments" in event else "input")
            tool.nodes.append(event)


def read_reply(call: Call, events: Sequence[Event]) -> Reply:
    reply, output = Reply(), _Output()
    response: Json = {}
    for event in events:
        data = obj(event.value)
        kind = string(data.get("type"))
        reply.recognised = reply.recognised or "output" in data or kind.startswith("response.")
        reply.ended = reply.ended or kind in _TERMINAL
        output.read_event(kind, data)
        response = obj(data.get("response")) or (data if "output" in data else response)
    items = objects(response.get("output"))
    # Gateways may leave items out of the final list, so its positions are matched by order.
    streamed_at = {
        "message": iter(sorted({index for index, _ in output.texts})),
        "tool": iter(sorted(output.tools)),
    }
    for position, item in enumerate(items):
        group = "tool" if string(item.get("type")) in _ARGUMENTS_KEY else string(item.get("type"))
        if group in streamed_at:
            output.read_item(next(streamed_at[group], position), item, item)
    reply.texts, reply.tools = list(output.texts.values()), list(output.tools.values())
    _read_outcome(call, reply, response)
    if output.refusal is not None:
        call.finish, call.error = "refusal", output.refusal
    return reply


def set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    status = "incomplete" if finish == "length" else "completed"
    for event in events:
        data = obj(event.value)
        if data.get("type") in _TERMINAL:
            data["type"] = f"response.{status}"
            event.name = event.name and data["type"]
        elif "output" not in data:
            continue
        response = obj(data.get("response")) or data
        response["status"] = status
        response["incomplete_details"] = {"reason": "max_output_tokens"} if finish == "length" else None


def _read_outcome(call: Call, reply: Reply, response: Json) -> None:
    call.id = string(response.get("id")) or None
    call.reply_model = string(response.get("model")) or None
    usage = obj(response.get("usage"))
    call.input_tokens = count(usage.get("input_tokens"))
    call.output_tokens = count(usage.get("output_tokens"))
    details = obj(usage.get("input_tokens_details"))
    call.cache_read_tokens = count(details.get("cached_tokens")) or 0
    call.cache_write_tokens = count(details.get("cache_write_tokens")) or 0
    match response.get("status"):
        case "completed":
            call.finish = "stop"
        case "incomplete":
            filtered = obj(response.get("incomplete_details")).get("reason") == "content_filter"
            call.finish = "refusal" if filtered else "length"
        case "failed":
            reply.error = response.get("error") or "The response failed."
