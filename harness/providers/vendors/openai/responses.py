"""OpenAI Responses. A stream sends each text several times: as deltas, then whole at each level."""

from collections import defaultdict
from collections.abc import Sequence

from harness.models import Call, Message, Usage
from harness.providers.finishes import read_finish
from harness.providers.framing import Event
from harness.providers.messages import add_system, add_tool_call, digest, message, role_of, tool_call
from harness.providers.provider import ApiReader, NewFinish
from harness.providers.reply import UNFINISHED, ParsedReply, ToolPlaces, ValuePlaces
from harness.providers.values import Json, count, obj, objects, string
from harness.providers.vendors.openai.responses_items import (
    client_call,
    client_result,
    declare,
    provider_tool,
)

_TERMINAL = ("response.completed", "response.incomplete", "response.failed")
_NO_OUTPUT = (
    "",
    "reasoning",
    "reasoning_deadline",
    "current_time_reminder",
    "configuration_update",
    "additional_tools",
    "mcp_list_tools",
)
_USUAL_IMAGE_MODEL = "gpt-image-1"


def read_request(call: Call, request: Json) -> None:
    """Read a request's input, tools and JSON mode."""
    add_system(call, request.get("instructions"))
    if template := request.get("prompt"):
        call.messages.append(Message("user", attachments=digest([template])))
    if text := string(request.get("input")):
        call.messages.append(Message("user", text))
    hosted = set()  # the ids of calls that the provider ran
    for item in objects(request.get("input")):
        if "tools" in item and item.get("type") != "mcp_list_tools":
            declare(call, item["tools"])
        if "role" in item:
            if "tools" not in item:
                call.messages.append(message(role_of(item["role"]), item.get("content")))
        elif found := client_call(item):
            name, call_id, (node, key) = found
            add_tool_call(call, tool_call(name, node.get(key), call_id))
        elif result := client_result(item):
            if result.tool_call_id not in hosted:
                call.messages.append(result)
        else:
            hosted.add(string(item.get("call_id")))
    declare(call, request.get("tools"))
    wanted = obj(obj(request.get("text")).get("format"))
    call.json_mode = wanted.get("type") in ("json_object", "json_schema")
    call.reply_schema = wanted.get("schema")
    call.previous_id = string(request.get("previous_response_id")) or None


class _Output:
    """A response's texts, refusals and tool calls, each under its position."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.texts: dict[tuple[int, int], ValuePlaces] = defaultdict(ValuePlaces)
        self.tools: dict[int, ToolPlaces] = defaultdict(ToolPlaces)
        self.provider_tools: dict[tuple[str, str | int], str] = {}  # a stream sends each item three times
        self.refusal: str | None = None

    def read_item(self, index: int, item: Json, node: Json) -> None:
        kind = string(item.get("type"))
        if name := provider_tool(item):
            self.provider_tools[name, string(item.get("id")) or index] = name
        if kind == "message":
            for position, part in enumerate(objects(item.get("content"))):
                self.read_part((index, position), part)
        elif found := client_call(item):
            tool = self.tools[index]
            tool.name, tool.id, place = found
            tool.arguments.add_copy(*place)
            tool.nodes.append(node)
        else:
            self.call.has_media |= kind not in _NO_OUTPUT
            if kind != "mcp_list_tools":
                declare(self.call, item.get("tools"))

    def read_part(self, place: tuple[int, int], part: Json) -> None:
        if part.get("type") == "refusal":
            self.refusal = string(part.get("refusal"))
        elif part.get("type") == "output_text" and string(part.get("text")):
            self.texts[place].add_copy(part, "text")
        elif part.get("type") in ("output_audio", "output_image"):
            self.call.has_media = True

    def read_event(self, kind: str, event: Json) -> None:
        index = count(event.get("output_index")) or 0
        place = (index, count(event.get("content_index")) or 0)
        if kind == "response.output_text.delta":
            self.texts[place].add_piece(event, "delta")
        elif kind == "response.output_text.done" and string(event.get("text")):
            self.texts[place].add_copy(event, "text")
        elif kind.startswith("response.content_part."):
            self.read_part(place, obj(event.get("part")))
        elif kind.startswith("response.output_item."):
            self.read_item(index, obj(event.get("item")), event)
        elif kind.startswith(("response.function_call_arguments.", "response.custom_tool_call_input.")):
            tool = self.tools[index]
            tool.arguments.add_piece(event, "delta")
            tool.arguments.add_copy(event, "arguments" if "arguments" in event else "input")
            tool.nodes.append(event)
        elif kind.startswith("response.shell_call_command.") and index in self.tools:
            self.tools[index].nodes.append(event)
        elif kind == "response.audio.delta":
            self.call.has_media = True


def _read_reply(reply: ParsedReply) -> None:
    call = reply.call
    output = _Output(call)
    response: Json = {}
    for event in reply.body.events:
        data = obj(event.value)
        kind = string(data.get("type"))
        whole = "output" in data or data.get("object") == "response"
        reply.recognised = reply.recognised or whole or kind.startswith("response.")
        reply.ended = reply.ended or kind in _TERMINAL
        if kind:
            output.read_event(kind, data)
        response = obj(data.get("response")) or (data if whole else response)
    items = objects(response.get("output"))
    if items and call.request.method == "GET":  # a stream taken up in the middle lacks its first pieces
        output = _Output(call)
    # Gateways may leave items out of the final list, so its positions are matched by order.
    texts_at = iter(sorted({index for index, _ in output.texts}) if output.texts else ())
    tools_at = iter(sorted(output.tools))
    for position, item in enumerate(items):
        if item.get("type") == "message":
            position = next(texts_at, position)
        elif client_call(item):
            position = next(tools_at, position)
        output.read_item(position, item, item)
    reply.texts, reply.tools = list(output.texts.values()), list(output.tools.values())
    call.provider_tools = list(output.provider_tools.values())
    if call.has_media:  # a call whose output is in the same reply was run by the provider
        ran = [item.get("call_id") for item in items if client_result(item)]
        call.provider_tools += [tool.name for tool in reply.tools if tool.id in ran]
        reply.tools = [tool for tool in reply.tools if tool.id not in ran]
    _read_outcome(reply, response)
    read_usage(call, response, items)
    if call.finish == "refusal" or (output.refusal is not None and call.finish != "error"):
        call.finish, call.error = "refusal", output.refusal


def _set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    status = "incomplete" if finish == "length" else "completed"
    for event in events:
        data = obj(event.value)
        if data.get("type") in _TERMINAL:
            data["type"] = f"response.{status}"
            event.name = event.name and data["type"]
        elif "output" not in data:
            continue
        response = obj(data.get("response")) or data
        response["status"] = status
        response["incomplete_details"] = {"reason": "max_output_tokens"} if finish == "length" else None


def _read_outcome(reply: ParsedReply, response: Json) -> None:
    call = reply.call
    call.id = string(response.get("id")) or None
    call.reply_model = string(response.get("model")) or None
    status = string(response.get("status"))
    reply.unfinished, reply.foreground = status in UNFINISHED, response.get("background") is False
    if status == "incomplete":
        reason = string(obj(response.get("incomplete_details")).get("reason")) or "length"
        read_finish(call, reason, default="stop" if reason == "steered" else "error")
    elif not reply.unfinished:
        read_finish(call, status)
        reply.error = response.get("error") if call.finish == "error" else None


def read_usage(call: Call, response: Json, items: list[Json]) -> None:
    """Read a response's tokens, and the fees for its items."""
    usage = obj(response.get("usage"))
    call.input_tokens = count(usage.get("input_tokens"))
    call.output_tokens = count(usage.get("output_tokens"))
    details = obj(usage.get("input_tokens_details"))
    call.cache_read_tokens = count(details.get("cached_tokens")) or 0
    call.cache_write_tokens = count(details.get("cache_write_tokens")) or 0
    tier = {"service_tier": string(response.get("service_tier"))}
    call.usage = [Usage("openai", "responses", {"usage": usage}, tier=tier)]
    if call.has_media:
        _read_fees(call, response, items)


def _read_fees(call: Call, response: Json, items: list[Json]) -> None:
    """Add what the provider's own tools cost."""
    used, kinds = obj(response.get("tool_usage")), [item.get("type") for item in items]
    searches = count(obj(used.get("web_search")).get("num_requests"))
    if searches is None:  # to open a page is no search
        actions = [obj(item.get("action")) for item in items if item.get("type") == "web_search_call"]
        searches = sum(action.get("type", "search") == "search" for action in actions)
    call.usage[0].counts = {"web_searches": searches, "storage_searches": kinds.count("file_search_call")}
    if "image_generation_call" in kinds:
        painters = [tool for tool in objects(response.get("tools")) if tool.get("type") == "image_generation"]
        model = next((string(tool.get("model")) for tool in painters), "") or _USUAL_IMAGE_MODEL
        call.usage.append(Usage("openai", "images", {"usage": used.get("image_gen")}, model=model))


READER = ApiReader(read_request, _read_reply, _set_finish)
