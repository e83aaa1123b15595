"""OpenAI Chat Completions and legacy Completions, and the servers that copy them."""

from collections.abc import Sequence
from typing import Any

from harness.models import Call, Choice, Usage
from harness.providers.finishes import finish_of, read_finish
from harness.providers.framing import Event
from harness.providers.messages import chat_tool_calls, message, read_chat_messages
from harness.providers.provider import ApiReader, NewFinish
from harness.providers.reply import ParsedReply, ToolPlaces, ValuePlaces, choice_index
from harness.providers.values import Json, count, load, obj, objects, string

# Types of the parts of a content.
_THOUGHTS = ("thinking", "reasoning")
_NO_MEDIA = ("text", "refusal", None, *_THOUGHTS)


def _read_request(call: Call, request: Json) -> None:
    read_chat_messages(call, request)
    if "messages" not in request:
        call.messages.append(message("user", request.get("prompt")))
    if wanted := obj(request.get("response_format")):
        call.json_mode = wanted.get("type") in ("json_object", "json_schema")
        call.reply_schema = obj(wanted.get("json_schema")).get("schema")


def _read_reply(reply: ParsedReply) -> None:
    call, text = reply.call, reply.add_text()
    refusal, reason = ValuePlaces(), ""
    open_tools: dict[int | None, ToolPlaces] = {}
    others: dict[int, list[Json]] = {}
    for event in reply.body.events:
        chunk = event.value
        if type(chunk) is not dict:
            reply.ended = reply.ended or chunk == "[DONE]"
            continue
        call.id = call.id or string(chunk.get("id")) or None
        call.reply_model = string(chunk.get("model")) or call.reply_model
        if usage := chunk.get("usage") or ("x_groq" in chunk and obj(chunk["x_groq"]).get("usage")):
            _read_usage(call, obj(usage), string(chunk.get("service_tier")))
        if "choices" not in chunk:
            text.add_piece(chunk, "value")  # Writer streams its completions so
            continue
        reply.recognised = True
        for position, choice in enumerate(objects(chunk["choices"])):
            if index := choice_index(choice, position):
                others.setdefault(index, []).append(choice)
                continue
            said = _read_text(text, choice)
            if len(said) > 1 or type(said.get("content")) is not str:  # most deltas hold only text
                refusal.add_piece(said, "refusal")
                if said.get("tool_calls") or said.get("function_call"):
                    _read_tools(reply, open_tools, said, call.streamed)
                call.has_media = call.has_media or _has_media(said)
                if said.get("executed_tools") or said.get("annotations"):
                    _read_provider_tools(reply, said)
            reason = _reason(choice) or reason
            reply.error = choice.get("error") or reply.error
    if others:
        call.other_choices = [_other_choice(others[index]) for index in sorted(others)]
    read_finish(call, reason)
    if call.finish == "refusal" or (refusal.pieces and call.finish != "error"):
        call.finish, call.error = "refusal", refusal.get() or None
    # Some servers never send [DONE].
    finished = reason and (not others or all(choice.finish for choice in call.other_choices))
    reply.ended = reply.ended or (bool(finished) and call.response.ending != "cut")


def _set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    choices = [
        choice
        for event in events
        for position, choice in enumerate(objects(obj(event.value).get("choices")))
        if not choice_index(choice, position)
    ]
    for choice in [choice for choice in choices if _reason(choice)] or choices[-1:]:
        on_bedrock = "stop_reason" in choice and "finish_reason" not in choice
        choice["stop_reason" if on_bedrock else "finish_reason"] = finish


def _read_text(text: ValuePlaces, choice: Json) -> Json:
    """Add the choice's text, and return its message."""
    said = obj(choice.get("delta") or choice.get("message"))
    if not said:
        text.add_piece(choice, "text")
    elif type(said.get("content")) is list:
        for part in objects(said["content"]):
            if part.get("type") not in _THOUGHTS:
                text.add_piece(part, "text")
    else:
        text.add_piece(said, "content")
    return said


def _reason(choice: Json) -> str:
    reason = choice["finish_reason"] if "finish_reason" in choice else choice.get("stop_reason")
    if not reason:
        return ""
    native = choice.get("native_finish_reason")  # a gateway may call a broken reply a stop
    return string(native if native and finish_of(string(native)) == "error" else reason)


def _has_media(said: Json) -> bool:
    if said.get("images") or said.get("executed_tools"):
        return True
    if (audio := said.get("audio")) and any(obj(audio).values()):
        return True
    content = said.get("content")
    return type(content) is list and any(part.get("type") not in _NO_MEDIA for part in objects(content))


def _read_provider_tools(reply: ParsedReply, said: Json) -> None:
    """Groq lists the tools that it ran. Of OpenAI's search, and OpenRouter's, only the citations tell."""
    for tool in objects(said.get("executed_tools")):
        reply.note_provider_tool(string(tool.get("name") or tool.get("type")))
    if any(note.get("type") == "url_citation" for note in objects(said.get("annotations"))):
        reply.note_provider_tool("web_search")


def _other_choice(pieces: list[Json]) -> Choice:
    text, reason, refused = ValuePlaces(), "", False
    for choice in pieces:
        refused |= bool(_read_text(text, choice).get("refusal"))
        reason = _reason(choice) or reason
    return Choice(text.get(), "refusal" if refused else finish_of(reason))


def _read_tools(
    reply: ParsedReply, open_tools: dict[int | None, ToolPlaces], said: Json, streamed: bool
) -> None:
    for node, function, key, call_id in chat_tool_calls(said):
        index, name = count(node.get("index")), string(function.get("name"))
        tool = open_tools.get(index) if streamed else None
        if tool is None or _begins_another(tool, name, call_id, function.get(key)):
            tool = open_tools[index] = ToolPlaces(name or (tool.name if tool else ""))
            reply.tools.append(tool)
        tool.name, tool.id = tool.name or name, tool.id or call_id
        tool.nodes.append(node)
        if type(function.get(key)) is str:
            tool.arguments.add_piece(function, key)
        elif not tool.arguments.pieces:
            tool.arguments.add_copy(function, key)


def _begins_another(tool: ToolPlaces, name: str, call_id: str, arguments: Any) -> bool:
    """Some servers number every call 0 and give it no id, and some repeat a call's name in each delta."""
    if name and tool.name and name != tool.name:
        return True
    if call_id and tool.id:
        return bool(name) and call_id != tool.id
    # A call's name may come in a delta of its own, just before its arguments.
    previous = obj(tool.nodes[-1].get("function"))
    is_named = name or (previous.get("name") and not previous.get("arguments"))
    opens_arguments = obj(arguments) or string(arguments).lstrip().startswith("{")
    if not (is_named and opens_arguments):
        return False
    so_far = tool.arguments.get()
    return type(load(so_far)) is dict if type(so_far) is str else bool(so_far)


def _read_usage(call: Call, usage: Json, tier: str) -> None:
    call.input_tokens = count(usage.get("prompt_tokens"))
    call.output_tokens = count(usage.get("completion_tokens"))
    if call.input_tokens is not None and call.output_tokens is not None:
        # xAI and Gemini leave reasoning out of completion_tokens, but not out of the total.
        beyond_input = (count(usage.get("total_tokens")) or 0) - call.input_tokens
        call.output_tokens = max(call.output_tokens, beyond_input)
    details = obj(usage.get("prompt_tokens_details"))
    call.cache_read_tokens = count(details.get("cached_tokens")) or 0
    call.cache_write_tokens = count(details.get("cache_write_tokens")) or 0
    counts = {"output_tokens": call.output_tokens or 0}
    if written := usage.get("completion_tokens_details"):
        counts["output_image_tokens"] = count(obj(written).get("image_tokens")) or 0
    call.usage = [Usage("openai", "chat", {"usage": usage}, counts, {"service_tier": tier})]


READER = ApiReader(_read_request, _read_reply, _set_finish)
