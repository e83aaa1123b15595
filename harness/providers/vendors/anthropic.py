"""Anthropic, and its Messages API: direct, on Vertex, and through Bedrock's invoke."""

from collections.abc import Sequence

from harness.models import Call, Usage
from harness.providers.finishes import read_finish
from harness.providers.framing import Event
from harness.providers.messages import add_system, add_turn, message, role_of, tool_call, tool_result
from harness.providers.provider import ApiReader, ErrorReply, NewFinish, Provider, Route
from harness.providers.reply import ParsedReply, ToolPlaces
from harness.providers.values import Json, count, obj, objects, string, total

API_URL = "https://api.anthropic.com"
_NO_OUTPUT = ("text", "thinking", "redacted_thinking", "fallback", "mcp_tool_listing", None)
_TURNS = ("message", "fallback_message")  # the iterations that the top-level counts cover


def _read_request(call: Call, request: Json) -> None:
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
    call.previous_id = string(obj(request.get("thread")).get("previous_message_id")) or None


def _read_reply(reply: ParsedReply) -> None:
    call, text = reply.call, reply.add_text()
    open_tools: dict[int | None, ToolPlaces] = {}
    usage: Json = {}
    for event in reply.body.events:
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
            read_finish(call, reason, string(obj(outcome.get("stop_details")).get("explanation")))
    _read_usage(call, usage)


def _set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    for event in events:
        data = obj(event.value)
        if "content" in data or data.get("type") == "message_delta":
            outcome = obj(data.get("delta")) or data
            outcome["stop_reason"] = "max_tokens" if finish == "length" else "end_turn"


def _read_block(reply: ParsedReply, block: Json, node: Json) -> ToolPlaces | None:
    if block.get("type") != "tool_use":
        reply.texts[0].add_piece(block, "text")
        reply.call.has_media |= block.get("type") not in _NO_OUTPUT
        if block.get("type") in ("server_tool_use", "mcp_tool_use"):
            reply.call.provider_tools.append(string(block.get("name")))
        return None
    tool = ToolPlaces(string(block.get("name")), string(block.get("id")), nodes=[node])
    tool.arguments.add_copy(block, "input")
    reply.tools.append(tool)
    return tool


def _read_usage(call: Call, usage: Json) -> None:
    # A compaction, or an advisor on another model, is billed besides the top-level counts.
    parts = objects(usage.get("iterations"))
    if sum(part.get("type") in _TURNS for part in parts) < 2:
        parts = [usage, *(part for part in parts if part.get("type") not in _TURNS)]

    def summed(*keys: str) -> int | None:
        return total(*(part.get(key) for part in parts for key in keys))

    call.input_tokens = summed("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    call.output_tokens = summed("output_tokens")
    call.cache_read_tokens = summed("cache_read_input_tokens") or 0
    call.cache_write_tokens = summed("cache_creation_input_tokens") or 0
    tier = {"speed": string(usage.get("speed"))}
    call.usage = [
        Usage("anthropic", "default", {"usage": part}, tier=tier, model=string(part.get("model")) or None)
        for part in parts
    ]
    searches = count(obj(usage.get("server_tool_use")).get("web_search_requests"))
    call.usage[0].counts["web_searches"] = searches or 0


def _error(status: int, kind: str, message: str) -> ErrorReply:
    return ErrorReply(status, {"type": "error", "error": {"type": kind, "message": message}})


READER = ApiReader(_read_request, _read_reply, _set_finish)
PROVIDER = Provider(
    "anthropic",
    host=r"api\.anthropic\.com",
    routes=(
        Route("/messages", READER, ("messages",), generic=True),
        Route(
            "/anthropic/models/(?!count-tokens)(?P<model>[^/:]+):(?:raw|streamRaw)Predict",
            READER,
            ("messages",),
        ),
    ),
    errors={
        "rate_limit": _error(429, "rate_limit_error", "This request would exceed your rate limit."),
        "server_error": _error(500, "api_error", "Internal server error"),
        "credits": _error(
            400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."
        ),
    },
    key_variables=("ANTHROPIC_API_KEY",),
    key_hosts=("api.anthropic.com",),
    url_variables=(
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "ANTHROPIC_FOUNDRY_BASE_URL",
        "ANTHROPIC_VERTEX_BASE_URL",
    ),
)
