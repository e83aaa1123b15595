"""Bedrock's Converse and ConverseStream."""

from collections.abc import Sequence

from harness.wire.call import Call, Finish, Message
from harness.wire.formats.base import (
    NewFinish,
    Reply,
    Spelling,
    Tool,
    add_system,
    add_turn,
    tool_call,
    tool_result,
)
from harness.wire.framing import Event
from harness.wire.values import Json, count, dump, load, obj, objects, string, total

_FINISH: dict[str, Finish] = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "refusal",
    "content_filtered": "refusal",
    "malformed_model_output": "error",
    "malformed_tool_use": "error",
}


def read_request(call: Call, request: Json) -> None:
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


def read_reply(call: Call, events: Sequence[Event]) -> Reply:
    text = Spelling()
    reply = Reply(texts=[text])
    open_tools: dict[int | None, Tool] = {}
    for event in events:
        data = obj(event.value)
        reply.recognised |= not data.keys().isdisjoint(("output", "role", "delta", "stopReason"))
        for block in objects(obj(obj(data.get("output")).get("message")).get("content")):
            for part in objects(obj(block.get("citationsContent")).get("content")) or [block]:
                text.add_piece(part, "text")
            _open_tool(reply, obj(block.get("toolUse")), block)
        index, delta = count(data.get("contentBlockIndex")), obj(data.get("delta"))
        if tool := _open_tool(reply, obj(obj(data.get("start")).get("toolUse")), data):
            open_tools[index] = tool
        elif index is not None and index in open_tools:
            open_tools[index].arguments.add_piece(obj(delta.get("toolUse")), "input")
            open_tools[index].nodes.append(data)
        text.add_piece(delta, "text")
        if reason := string(data.get("stopReason")):
            call.finish, reply.ended = _FINISH.get(reason, "stop"), True
            call.error = reason if call.finish in ("refusal", "error") else None
        if usage := obj(data.get("usage")):
            read, written = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
            call.input_tokens = total(usage.get("inputTokens"), read, written)
            call.output_tokens = count(usage.get("outputTokens"))
            call.cache_read_tokens, call.cache_write_tokens = count(read) or 0, count(written) or 0
    return reply


def set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    for event in events:
        if "stopReason" in obj(event.value):
            event.value["stopReason"] = "max_tokens" if finish == "length" else "end_turn"


def _result(result: Json) -> Message:
    parts = [dump(part["json"]) if "json" in part else part for part in objects(result.get("content"))]
    return tool_result(parts, result.get("toolUseId"), is_error=result.get("status") == "error")


def _open_tool(reply: Reply, made: Json, node: Json) -> Tool | None:
    if not made or made.get("type") == "server_tool_use":
        return None
    tool = Tool(string(made.get("name")), string(made.get("toolUseId")), nodes=[node])
    tool.arguments.add_copy(made, "input")
    reply.tools.append(tool)
    return tool
