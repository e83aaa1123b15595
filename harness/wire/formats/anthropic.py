"""Anthropic Messages: direct, on Vertex, and through Bedrock's invoke."""

from collections.abc import Sequence

from harness.wire.call import Call, Finish
from harness.wire.formats.base import (
    NewFinish,
    Reply,
    Spelling,
    Tool,
    add_system,
    add_turn,
    message,
    role_of,
    tool_call,
    tool_result,
)
from harness.wire.framing import Event
from harness.wire.values import Json, count, obj, objects, string, total

_FINISH: dict[str, Finish] = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
    "schema_enforcement_failed": "error",
}


def read_request(call: Call, request: Json) -> None:
    add_system(call, request.get("system"))
    for item in objects(request.get("messages")):
        content = item.get("content")
        if type(content) is not list:
            call.messages.append(message(role_of(item.get("role")), content))
            continue
        parts, calls, results = [], [], []
        for block in objects(content):
            kind = block.get("type")
            if kind == "tool_use":
                calls.append(tool_call(block.get("name"), block.get("input"), block.get("id")))
            elif kind == "tool_result":
                failed = block.get("is_error") is True
                results.append(tool_result(block.get("content"), block.get("tool_use_id"), is_error=failed))
            elif kind not in ("thinking", "redacted_thinking"):
                parts.append(block)
        add_turn(call, item.get("role"), parts, calls, results)
    for tool in objects(request.get("tools")):
        if name := string(tool.get("name")):
            call.tools[name] = obj(tool.get("input_schema"))
    wanted = obj(obj(request.get("output_config")).get("format") or request.get("output_format"))
    call.json_mode = wanted.get("type") == "json_schema"
    call.reply_schema = wanted.get("schema")


def read_reply(call: Call, events: Sequence[Event]) -> Reply:
    text = Spelling()
    reply = Reply(texts=[text])
    open_tools: dict[int | None, Tool] = {}
    usage: Json = {}
    for event in events:
        data = obj(event.value)
        kind, index = data.get("type"), count(data.get("index"))
        delta = obj(data.get("delta"))
        whole = obj(data.get("message")) if kind == "message_start" else data
        if "content" in whole or kind == "message_start":
            reply.recognised = True
            call.id = string(whole.get("id")) or None
            call.reply_model = string(whole.get("model")) or None
            for block in objects(whole.get("content")):
                _read_block(reply, block, block)
        elif kind == "content_block_start":
            if tool := _read_block(reply, obj(data.get("content_block")), data):
                open_tools[index] = tool
        elif index in open_tools and kind in ("content_block_delta", "content_block_stop"):
            tool = open_tools[index]
            tool.nodes.append(data)
            tool.arguments.add_piece(delta, "partial_json")
            if tool.arguments.pieces:
                tool.arguments.copies.clear()  # the block's opening `{}` was a placeholder
        elif kind == "content_block_delta":
            text.add_piece(delta, "text")
        reply.ended = reply.ended or kind == "message_stop"
        usage.update({key: value for key, value in obj(whole.get("usage")).items() if value is not None})
        outcome = delta or whole
        if reason := string(outcome.get("stop_reason")):
            call.finish = _FINISH.get(reason, "stop")
            if call.finish in ("refusal", "error"):
                call.error = string(obj(outcome.get("stop_details")).get("explanation")) or reason
    read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    call.input_tokens = total(usage.get("input_tokens"), read, written)
    call.output_tokens = count(usage.get("output_tokens"))
    call.cache_read_tokens, call.cache_write_tokens = count(read) or 0, count(written) or 0
    return reply


def set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    for event in events:
        data = obj(event.value)
        if "content" in data or data.get("type") == "message_delta":
            outcome = obj(data.get("delta")) or data
            outcome["stop_reason"] = "max_tokens" if finish == "length" else "end_turn"


def _read_block(reply: Reply, block: Json, node: Json) -> Tool | None:
    if block.get("type") != "tool_use":
        reply.texts[0].add_piece(block, "text")
        return None
    tool = Tool(string(block.get("name")), string(block.get("id")), nodes=[node])
    tool.arguments.add_copy(block, "input")
    reply.tools.append(tool)
    return tool
