"""OpenAI Chat Completions and legacy Completions, and the servers that copy them."""

from collections.abc import Sequence

from harness.wire.call import Call, Finish
from harness.wire.formats.base import (
    NewFinish,
    Reply,
    Spelling,
    Tool,
    chat_tool_calls,
    message,
    read_chat_messages,
)
from harness.wire.framing import Event
from harness.wire.values import Json, count, obj, objects, string

_FINISH: dict[str, Finish] = {
    "tool_calls": "tool_calls",
    "function_call": "tool_calls",
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "content_filter": "refusal",
}
_STOPPED_BY_PROVIDER = ("error", "abort", "insufficient_system_resource")


def read_request(call: Call, request: Json) -> None:
    read_chat_messages(call, request)
    if "messages" not in request:
        call.messages.append(message("user", request.get("prompt")))
    wanted = obj(request.get("response_format"))
    call.json_mode = wanted.get("type") in ("json_object", "json_schema")
    call.reply_schema = obj(wanted.get("json_schema")).get("schema")


def read_reply(call: Call, events: Sequence[Event]) -> Reply:
    text, refusal, reason = Spelling(), Spelling(), ""
    reply = Reply(texts=[text])
    open_tools: dict[int | None, Tool] = {}
    for event in events:
        reply.ended = reply.ended or event.value == "[DONE]"
        chunk = obj(event.value)
        reply.recognised = reply.recognised or "choices" in chunk
        call.id = call.id or string(chunk.get("id")) or None
        call.reply_model = string(chunk.get("model")) or call.reply_model
        if usage := obj(chunk.get("usage") or obj(chunk.get("x_groq")).get("usage")):
            _read_usage(call, usage)
        choice = _first_choice(chunk)
        said = obj(choice.get("delta") or choice.get("message"))
        text.add_piece(*((said, "content") if said else (choice, "text")))
        for part in objects(said.get("content")):
            text.add_piece(part, "text")
        refusal.add_piece(said, "refusal")
        _read_tools(reply, open_tools, said, call.streamed)
        reason = string(choice.get("finish_reason")) or reason
        reply.error = choice.get("error") or reply.error
    if reason in _STOPPED_BY_PROVIDER:
        reply.error = reply.error or f"The provider stopped the reply: {reason}"
    if refusal.pieces:
        call.finish, call.error = "refusal", refusal.get()
    elif reason:
        call.finish = _FINISH.get(reason, "stop")
    # Some servers never send [DONE].
    reply.ended = reply.ended or (bool(reason) and call.exchange.ending != "cut")
    return reply


def set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    choices = [choice for event in events if (choice := _first_choice(obj(event.value)))]
    for choice in [choice for choice in choices if choice.get("finish_reason")] or choices[-1:]:
        choice["finish_reason"] = finish


def _first_choice(chunk: Json) -> Json:
    for choice in objects(chunk.get("choices")):
        if not choice.get("index"):
            return choice
    return {}


def _read_tools(reply: Reply, open_tools: dict[int | None, Tool], said: Json, streamed: bool) -> None:
    for node, function, key, call_id in chat_tool_calls(said):
        index, name = count(node.get("index")), string(function.get("name"))
        tool = open_tools.get(index) if streamed else None
        # Some servers number every call 0, and some repeat a call's name in each delta.
        if tool is None or (name and call_id and tool.id and call_id != tool.id):
            tool = open_tools[index] = Tool()
            reply.tools.append(tool)
        tool.name, tool.id = tool.name or name, tool.id or call_id
        tool.nodes.append(node)
        if type(function.get(key)) is str:
            tool.arguments.add_piece(function, key)
        elif not tool.arguments.pieces:
            tool.arguments.add_copy(function, key)


def _read_usage(call: Call, usage: Json) -> None:
    call.input_tokens = count(usage.get("prompt_tokens"))
    call.output_tokens = count(usage.get("completion_tokens"))
    if call.input_tokens is not None and call.output_tokens is not None:
        # xAI and Gemini leave reasoning out of completion_tokens, but not out of the total.
        beyond_input = (count(usage.get("total_tokens")) or 0) - call.input_tokens
        call.output_tokens = max(call.output_tokens, beyond_input)
    details = obj(usage.get("prompt_tokens_details"))
    call.cache_read_tokens = count(details.get("cached_tokens")) or 0
    call.cache_write_tokens = count(details.get("cache_write_tokens")) or 0
