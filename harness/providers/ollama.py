"""Ollama's own /api/chat and /api/generate."""

from collections.abc import Sequence

from harness.models import Call, Message
from harness.providers.base import (
    NewFinish,
    Reply,
    Spelling,
    Tool,
    add_system,
    chat_tool_calls,
    digest,
    read_chat_messages,
)
from harness.providers.finishes import read_finish
from harness.providers.framing import Event
from harness.providers.values import Json, array, count, obj, string


def read_request(call: Call, request: Json) -> None:
    add_system(call, request.get("system"))
    read_chat_messages(call, request)
    if "prompt" in request:
        images = digest(array(request.get("images")))
        call.messages.append(Message("user", string(request["prompt"]), attachments=images))
    call.json_mode = bool(request.get("format"))
    call.reply_schema = obj(request.get("format")) or None


def read_reply(call: Call, events: Sequence[Event]) -> Reply:
    text = Spelling()
    reply = Reply(texts=[text])
    for event in events:
        chunk = obj(event.value)
        said = obj(chunk.get("message"))
        reply.recognised |= "done" in chunk or ("content" in said and "model" in chunk)
        call.reply_model = string(chunk.get("model")) or call.reply_model
        text.add_piece(said, "content")
        text.add_piece(chunk, "response")
        call.has_media |= bool(chunk.get("image") or said.get("images"))
        for node, function, key, call_id in chat_tool_calls(said):
            tool = Tool(string(function.get("name")), call_id, nodes=[node])
            tool.arguments.add_copy(function, key)
            reply.tools.append(tool)
        if chunk.get("done"):
            reply.ended = True
            read_finish(call, string(chunk.get("done_reason")) or "stop")
            call.input_tokens = count(chunk.get("prompt_eval_count"))
            call.output_tokens = count(chunk.get("eval_count"))
            if chunk.get("done_reason") in ("load", "unload"):  # nothing was asked, so no answer is owed
                call.operation, call.input_tokens = None, 0
        elif chunk.get("done") is False and not call.streamed and call.response.ending == "complete":
            reply.error = "The model stopped before it was done."
    return reply


def set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    for event in events:
        if obj(event.value).get("done"):
            event.value["done_reason"] = finish
