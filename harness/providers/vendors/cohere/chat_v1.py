"""Cohere's chat, version 1, which Command R also speaks on Bedrock."""

from typing import Any

from harness.models import Call, Message
from harness.providers.finishes import read_finish
from harness.providers.messages import add_system, role_of, tool_call, tool_result
from harness.providers.provider import ApiReader
from harness.providers.reply import ParsedReply, ToolPlaces
from harness.providers.values import Json, dump, obj, objects, string
from harness.providers.vendors.cohere.chat_v2 import read_response_format, read_usage, set_finish

_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


def _read_request(call: Call, request: Json) -> None:
    add_system(call, request.get("preamble"))
    for item in [*objects(request.get("chat_history")), request]:
        made = [
            tool_call(each.get("name"), each.get("parameters")) for each in objects(item.get("tool_calls"))
        ]
        if (text := string(item.get("message"))) or made:
            role = string(item.get("role")).lower().replace("chatbot", "assistant")
            call.messages.append(Message(role_of(role), text, made))
        for result in objects(item.get("tool_results")):
            outputs = objects(result.get("outputs"))  # always a list, and most often of one
            spelled = dump(outputs[0] if len(outputs) == 1 else outputs)
            call.messages.append(tool_result(spelled, None, obj(result.get("call")).get("name")))
    for tool in objects(request.get("tools")):
        call.tools[string(tool.get("name"))] = _json_schema(obj(tool.get("parameter_definitions")))
    read_response_format(call, request)


def _read_reply(reply: ParsedReply) -> None:
    call, events = reply.call, reply.body.events
    text = reply.add_text()
    tool_events = []
    for event in events:
        data = obj(event.value)
        kind = string(data.get("event_type"))
        whole = obj(data.get("response")) if kind else data
        reply.recognised |= kind in ("stream-start", "text-generation", "stream-end") or (
            "text" in whole and not whole.keys().isdisjoint(("generation_id", "response_id", "finish_reason"))
        )
        if kind == "text-generation":
            text.add_piece(data, "text")
        elif kind.startswith("tool-calls"):
            tool_events.append(data)
        if string(whole.get("text")):
            text.add_copy(whole, "text")
        _read_tools(reply, (whole or data).get("tool_calls"))
        call.id = string(whole.get("response_id") or whole.get("generation_id")) or call.id
        call.has_media |= bool(whole.get("search_queries"))
        for search in objects(whole.get("search_results")):
            reply.note_provider_tool(string(obj(search.get("connector")).get("id")))
        if reason := string(data.get("finish_reason")):
            reply.ended = True
            read_finish(call, reason)
        if meta := obj(whole.get("meta")):
            read_usage(call, meta)
    for tool in reply.tools:
        tool.nodes += tool_events


def _read_tools(reply: ParsedReply, calls: Any) -> None:
    """A stream lists them twice."""
    for position, made in enumerate(objects(calls)):
        if position == len(reply.tools):
            reply.tools.append(ToolPlaces(string(made.get("name"))))
        reply.tools[position].arguments.add_copy(made, "parameters")
        reply.tools[position].nodes.append(made)


def _json_schema(definitions: Json) -> Json:
    """Its parameters have Python's types, such as `List[str]`."""
    properties: Json = {}
    for name, definition in definitions.items():
        kind = _TYPES.get(string(obj(definition).get("type")).lower().partition("[")[0])
        properties[name] = {"type": kind} if kind else {}
    required = [name for name, definition in definitions.items() if obj(definition).get("required")]
    return {"type": "object", "properties": properties, "required": required}


READER = ApiReader(_read_request, _read_reply, set_finish)
