"""Cohere's chat, version 2. Its messages are OpenAI's, and its replies are its own."""

from collections.abc import Sequence

from harness.models import Call, Usage
from harness.providers.finishes import read_finish
from harness.providers.framing import Event
from harness.providers.messages import read_chat_messages
from harness.providers.provider import ApiReader, NewFinish
from harness.providers.reply import ParsedReply, ToolPlaces
from harness.providers.values import Json, count, dump, float_count, listed, obj, objects, string


def _read_request(call: Call, request: Json) -> None:
    for item in objects(request.get("messages")):
        for part in objects(item.get("content")):
            if (data := obj(part.get("document")).get("data")) is not None:  # a tool's result
                part["text"] = string(data) or dump(data)
    read_chat_messages(call, request)
    read_response_format(call, request)


def _read_reply(reply: ParsedReply) -> None:
    call, text = reply.call, reply.add_text()
    open_tools: dict[int | None, ToolPlaces] = {}
    for event in reply.body.events:
        data = obj(event.value)
        kind, index = string(data.get("type")), count(data.get("index"))
        news = obj(data.get("delta")) or data
        said = obj(news.get("message"))
        reply.recognised |= kind == "message-start" or (
            "finish_reason" in news and (bool(said) or kind == "message-end")
        )
        call.id = call.id or string(data.get("id")) or None
        for part in listed(said.get("content")):
            text.add_piece(part, "text")
        for node in listed(said.get("tool_calls")):
            function = obj(node.get("function"))
            if not call.streamed or kind == "tool-call-start" or index not in open_tools:
                open_tools[index] = ToolPlaces(string(function.get("name")), string(node.get("id")))
                reply.tools.append(open_tools[index])
            open_tools[index].arguments.add_piece(function, "arguments")
            open_tools[index].nodes.append(node)
        if kind.startswith("tool-call") and index in open_tools:
            open_tools[index].nodes.append(data)
        if reason := string(news.get("finish_reason")):
            reply.ended = True
            read_finish(call, reason, string(news.get("error")))
            read_usage(call, obj(news.get("usage")))


def set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    """Rewrite the finish reason of either version."""
    for event in events:
        data = obj(event.value)
        for node in (data, obj(data.get("delta")), obj(data.get("response"))):
            if node.get("finish_reason"):
                node["finish_reason"] = "MAX_TOKENS" if finish == "length" else "COMPLETE"


def read_response_format(call: Call, request: Json) -> None:
    """Read the JSON mode of either version."""
    wanted = obj(request.get("response_format"))
    call.json_mode = wanted.get("type") == "json_object"
    call.reply_schema = wanted.get("json_schema") or wanted.get("schema")


def read_usage(call: Call, usage: Json) -> None:
    """Count what the model read and wrote. The bill is for less: Cohere's own preamble is free."""
    billed = obj(usage.get("billed_units"))
    tokens = obj(usage.get("tokens")) or billed
    call.input_tokens = float_count(tokens.get("input_tokens"))
    call.output_tokens = float_count(tokens.get("output_tokens"))
    call.cache_read_tokens = float_count(usage.get("cached_tokens")) or 0
    call.usage = [Usage("cohere", "default", {"usage": usage})] if billed else []


READER = ApiReader(_read_request, _read_reply, set_finish)
