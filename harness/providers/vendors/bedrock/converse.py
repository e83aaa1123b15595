"""Bedrock's Converse and ConverseStream, whose shape Nova also has through invoke."""

from collections.abc import Sequence

from harness.models import Call, Message, Usage
from harness.providers.finishes import read_finish
from harness.providers.framing import Event
from harness.providers.messages import add_system, add_turn, tool_call, tool_result
from harness.providers.provider import ApiReader, NewFinish
from harness.providers.reply import ParsedReply, ToolPlaces
from harness.providers.values import Json, count, dump, load, obj, objects, string, total

_NOVA_EVENTS = (
    "messageStart",
    "contentBlockStart",
    "contentBlockDelta",
    "contentBlockStop",
    "messageStop",
    "metadata",
)
_MEDIA = ("image", "audio", "video", "document", "toolResult", "searchResult")


def _read_request(call: Call, request: Json) -> None:
    add_system(call, [block for block in objects(request.get("system")) if "cachePoint" not in block])
    for item in objects(request.get("messages")):
        parts, calls, results = [], [], []
        for block in objects(item.get("content")):
            if made := obj(block.get("toolUse")):
                calls.append(tool_call(made.get("name"), made.get("input"), made.get("toolUseId")))
            elif result := obj(block.get("toolResult")):
                results.append(_result(result))
            elif "cachePoint" not in block and "reasoningContent" not in block:
                parts.append(block)
        add_turn(call, item.get("role"), parts, calls, results)
    for tool in objects(obj(request.get("toolConfig")).get("tools")):
        if spec := obj(tool.get("toolSpec")):
            call.tools[string(spec.get("name"))] = obj(obj(spec.get("inputSchema")).get("json"))
    wanted = obj(obj(request.get("outputConfig")).get("textFormat"))
    call.json_mode = wanted.get("type") == "json_schema"
    if schema := string(obj(obj(wanted.get("structure")).get("jsonSchema")).get("schema")):
        call.reply_schema = load(schema)


def _read_reply(reply: ParsedReply) -> None:
    call, text = reply.call, reply.add_text()
    open_tools: dict[int | None, ToolPlaces] = {}
    for event in reply.body.events:
        data = _unwrapped(event)
        reply.recognised |= not data.keys().isdisjoint(("output", "role", "delta", "stopReason"))
        for block in objects(obj(obj(data.get("output")).get("message")).get("content")):
            for part in objects(obj(block.get("citationsContent")).get("content")) or [block]:
                text.add_piece(part, "text")
            _open_tool(reply, obj(block.get("toolUse")), block)
            call.has_media |= not block.keys().isdisjoint(_MEDIA)
        index, delta = count(data.get("contentBlockIndex")), obj(data.get("delta"))
        if tool := _open_tool(reply, obj(obj(data.get("start")).get("toolUse")), event.value):
            open_tools[index] = tool
        elif index is not None and index in open_tools:
            open_tools[index].arguments.add_piece(obj(delta.get("toolUse")), "input")
            open_tools[index].nodes.append(event.value)
        text.add_piece(delta, "text")
        call.has_media |= not delta.keys().isdisjoint(_MEDIA)
        if reason := string(data.get("stopReason")):
            reply.ended = True
            read_finish(call, reason)
        if usage := obj(data.get("usage")):
            _read_usage(call, usage)


def _set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    for event in events:
        if "stopReason" in (data := _unwrapped(event)):
            data["stopReason"] = "max_tokens" if finish == "length" else "end_turn"


def _unwrapped(event: Event) -> Json:
    """Nova names each event with a key, where Converse uses the frame's header."""
    data = obj(event.value)
    return next((obj(data[name]) for name in _NOVA_EVENTS if name in data), data) if event.wrapped else data


def _read_usage(call: Call, usage: Json) -> None:
    usage = {key.replace("TokenCount", "Tokens"): value for key, value in usage.items()}  # Nova's names
    read, written = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
    call.input_tokens = total(usage.get("inputTokens"), read, written)
    call.output_tokens = count(usage.get("outputTokens"))
    call.cache_read_tokens, call.cache_write_tokens = count(read) or 0, count(written) or 0
    call.usage = [Usage("aws", "default", {"usage": usage})]


def _result(result: Json) -> Message:
    parts = [dump(part["json"]) if "json" in part else part for part in objects(result.get("content"))]
    return tool_result(parts, result.get("toolUseId"), is_error=result.get("status") == "error")


def _open_tool(reply: ParsedReply, made: Json, node: Json) -> ToolPlaces | None:
    if not made:
        return None
    if made.get("type") == "server_tool_use":
        reply.call.provider_tools.append(string(made.get("name")))
        return None
    tool = ToolPlaces(string(made.get("name")), string(made.get("toolUseId")), nodes=[node])
    tool.arguments.add_copy(made, "input")
    reply.tools.append(tool)
    return tool


READER = ApiReader(_read_request, _read_reply, _set_finish)
