"""Gemini's Interactions API: `steps`, and the flat `outputs` of its first version."""

from collections.abc import Sequence
from typing import Any

from harness.models import Call, Message
from harness.providers.finishes import read_finish
from harness.providers.framing import Event
from harness.providers.messages import add_system, add_tool_call, message, role_of, tool_call, tool_result
from harness.providers.provider import ApiReader, ErrorReply, NewFinish
from harness.providers.reply import UNFINISHED, ParsedReply, ToolPlaces, ValuePlaces
from harness.providers.values import Json, count, listed, obj, objects, string, total
from harness.providers.vendors.google import generate_content

_ROLES = {"user_input": "user", "model_output": "assistant", "system_input": "system"}
_CONTENTS = ("text", "image", "audio", "video", "document")
_NO_OUTPUT = ("thought", "thought_summary", "thought_signature", "text_annotation_delta", "system_input", "")
_REASONS = {"incomplete": "length", "requires_action": "tool_calls"}
# Its counts are generateContent's, under other names.
_COUNTS = {
    "total_input_tokens": "promptTokenCount",
    "total_output_tokens": "candidatesTokenCount",
    "total_thought_tokens": "thoughtsTokenCount",
    "total_cached_tokens": "cachedContentTokenCount",
    "total_tool_use_tokens": "toolUsePromptTokenCount",
}
_COUNTS_BY_MODALITY = {
    "input_tokens_by_modality": "promptTokensDetails",
    "output_tokens_by_modality": "candidatesTokensDetails",
    "cached_tokens_by_modality": "cacheTokensDetails",
    "tool_use_tokens_by_modality": "toolUsePromptTokensDetails",
}


def _read_request(call: Call, request: Json) -> None:
    add_system(call, request.get("system_instruction"))
    _read_input(call, "user", request.get("input"))
    _declare(call, request.get("tools"))
    call.previous_id = string(request.get("previous_interaction_id")) or None
    call.json_mode = request.get("response_mime_type") == "application/json"
    for wanted in listed(request.get("response_format")):
        if wanted.get("mime_type") == "application/json":
            call.json_mode, call.reply_schema = True, wanted.get("schema")
        elif wanted.get("type") in ("object", "array"):  # a bare schema
            call.json_mode, call.reply_schema = True, wanted


def _read_reply(reply: ParsedReply) -> None:
    call = reply.call
    reply.add_text()
    open_tools: dict[int | None, ToolPlaces] = {}
    state: Json = {}
    for event in reply.body.events:
        data = obj(event.value)
        kind = string(data.get("event_type"))
        reply.recognised |= kind.startswith(("interaction.", "step.", "content.")) or _is_interaction(data)
        news = obj(data.get("interaction")) or data
        state.update({key: value for key, value in news.items() if value})
        index, delta = count(data.get("index")), obj(data.get("delta"))
        if index in open_tools:
            open_tools[index].nodes.append(data)
            open_tools[index].arguments.add_piece(delta, "arguments")
            if open_tools[index].arguments.pieces:
                open_tools[index].arguments.copies.clear()  # the step's opening `{}` was a placeholder
        elif tool := _read_step(reply, obj(data.get("step")) or delta, data):
            open_tools[index] = tool
    if not reply.recognised:
        return
    _read_steps(reply, objects(state.get("steps") or state.get("outputs")))
    call.id = string(state.get("id") or state.get("interaction_id")) or None
    call.reply_model = string(state.get("model") or state.get("agent")) or None
    _read_usage(call, obj(state.get("usage")), string(state.get("service_tier")))
    status = string(state.get("status"))
    if status in UNFINISHED:
        reply.unfinished = True
    elif status:
        reply.ended = True
        read_finish(call, _REASONS.get(status, status))
        if call.finish == "error":
            reply.error = next(iter(objects(state.get("errors"))), reply.error)


def _set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    for event in events:
        state = obj(obj(event.value).get("interaction")) or obj(event.value)
        if "status" in state and state["status"] not in UNFINISHED:
            state["status"] = "incomplete" if finish == "length" else "completed"


def _is_interaction(data: Json) -> bool:
    marked = "steps" in data or "outputs" in data or data.get("object") == "interaction"
    return "status" in data and (marked or ("id" in data and data["status"] in (*UNFINISHED, "failed")))


def _read_input(call: Call, role: Any, value: Any) -> None:
    """It is a text, or contents, or steps, or turns of contents."""
    if string(value):
        call.messages.append(Message(role_of(role), value))
    if contents := [item for item in listed(value) if item.get("type") in _CONTENTS]:
        call.messages.append(message(role_of(role), contents))
    for item in listed(value):
        kind = string(item.get("type"))
        if kind == "function_call":
            add_tool_call(call, tool_call(item.get("name"), item.get("arguments"), item.get("id")))
        elif kind == "function_result":
            failed = item.get("is_error") is True
            call.messages.append(
                tool_result(item.get("result"), item.get("call_id"), item.get("name"), failed)
            )
        elif kind in _ROLES or "role" in item:
            _read_input(call, _ROLES.get(kind) or item["role"], item.get("content"))
        _declare(call, item.get("result" if kind == "tool_search_result" else "added_tools"))


def _declare(call: Call, tools: Any) -> None:
    for tool in objects(tools):
        if tool.get("type") != "mcp_server" and (name := string(tool.get("name"))):
            call.tools[name] = obj(tool.get("parameters"))


def _read_step(reply: ParsedReply, step: Json, node: Json) -> ToolPlaces | None:
    call, kind = reply.call, string(step.get("type"))
    if kind == "function_call":
        tool = ToolPlaces(string(step.get("name")), string(step.get("id")), nodes=[node])
        tool.arguments.add_copy(step, "arguments")
        reply.tools.append(tool)
        return tool
    if kind == "model_output":
        reply.error = step.get("error") or reply.error
        for content in objects(step.get("content")):
            _read_step(reply, content, content)
    elif kind == "text":
        reply.texts[0].add_piece(step, "text")
    elif kind == "function_result":  # an agent on the server ran that call itself
        for tool in reply.tools:
            if tool.id == step.get("call_id"):
                reply.note_provider_tool(tool.name)
        reply.tools = [tool for tool in reply.tools if tool.id != step.get("call_id")]
    elif kind == "user_input":  # a fetched interaction may begin with what it was asked
        reply.texts, reply.tools, call.has_media = [ValuePlaces()], [], False
        call.provider_tools = []
    elif kind not in _NO_OUTPUT:
        call.has_media = True
        if kind.endswith("_call"):
            reply.note_provider_tool(string(step.get("name")) or kind.removesuffix("_call"))
        _declare(call, step.get("result") if kind == "tool_search_result" else None)
    return None


def _read_steps(reply: ParsedReply, steps: list[Json]) -> None:
    """Read the finished list. After a stream, it is a copy of what came in pieces."""
    whole, interrupted = ParsedReply(reply.call, reply.body, texts=[ValuePlaces()]), False
    for step in steps:
        speaks = step.get("type") in ("model_output", "text")
        if speaks and interrupted:  # as in the SDK's `output_text`, what came before a search is dropped
            whole.texts = [ValuePlaces()]
        interrupted = not speaks and (interrupted or step.get("type") != "thought")
        _read_step(whole, step, step)
    reply.error = reply.error or whole.error
    # A stream that was taken up in the middle lacks its first pieces.
    if whole.texts[0].pieces and (not reply.texts[0].pieces or reply.call.request.method == "GET"):
        reply.texts = whole.texts
    elif len(whole.texts[0].pieces) == 1:
        reply.texts[0].copies += whole.texts[0].pieces
    streamed = {tool.id: tool for tool in reply.tools}
    for tool in whole.tools:
        if tool.id in streamed:
            streamed[tool.id].nodes += tool.nodes
        else:
            reply.tools.append(tool)


def _read_usage(call: Call, usage: Json, tier: str) -> None:
    renamed = {theirs: usage[ours] for ours, theirs in _COUNTS.items() if ours in usage}
    for ours, theirs in _COUNTS_BY_MODALITY.items():
        renamed[theirs] = [
            {"modality": string(each.get("modality")).upper(), "tokenCount": each.get("tokens")}
            for each in objects(usage.get(ours))
        ]
    grounded = objects(usage.get("grounding_tool_count"))
    searches = total(*(each.get("count") for each in grounded if each.get("type") == "google_search"))
    generate_content.read_usage(call, {**renamed, "serviceTier": tier}, searches or 0)


def _error(status: int, code: str, message: str) -> ErrorReply:
    return ErrorReply(status, {"error": {"code": code, "message": message}})


READER = ApiReader(_read_request, _read_reply, _set_finish)
ERRORS = {
    "rate_limit": _error(429, "too_many_requests", "Resource has been exhausted."),
    "server_error": _error(500, "api_error", "An internal error has occurred."),
    "credits": _error(429, "too_many_requests", "Your prepayment credits are depleted."),
}
