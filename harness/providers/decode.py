"""A request and its response, decoded as a `Call`."""

from contextlib import suppress
from typing import Any

from harness.models import Call, Request, Response
from harness.providers import framing
from harness.providers.failures import error_in, find_error, set_failure
from harness.providers.framing import Body
from harness.providers.jobs import set_pending
from harness.providers.messages import digest, tool_call
from harness.providers.provider import Route
from harness.providers.reply import ParsedReply
from harness.providers.routes import Endpoint, find_endpoint
from harness.providers.values import Json, obj, objects

_OUTAGE_STATUSES = (401, 402, 429)  # and 5xx
# The fields by which a request has the model read more than its messages.
_SOURCES = frozenset(
    {"documents", "prediction", "cachedContent", "cached_content", "conversation", "conversation_id"}
)
# The same in a tool that the provider runs: OpenAI's, then Google's.
_TOOL_SOURCES = frozenset(
    {"vector_store_ids", "container", "file_search_store_names", "fileSearch", "file_search", "retrieval"}
)
_BROKEN_ENDINGS = {
    "connect": ("connect", "The connection could not be made."),
    "timeout": ("timeout", "The reply did not come in time."),
    "cut": ("cut_stream", "The connection broke before the reply was whole."),
}


def decode(request: Request, response: Response) -> Call:
    """Return the call that a request and its response make. Never raises.

    Traffic that is not a model call has no provider, and fails only by an outage.
    """
    endpoint = find_endpoint(request.method, request.url, request.body)
    reply = parse_reply(request, response, endpoint) if endpoint else None
    return reply.call if reply else _other_traffic(request, response)


def parse_reply(request: Request, response: Response, endpoint: Endpoint) -> ParsedReply | None:
    """Return the reply with its decoded call, or None when the reply shows that it was no model call."""
    try:
        return _parse_reply(request, response, endpoint)
    except RecursionError:  # JSON nested almost as deep as the parser allows
        return None


def _other_traffic(request: Request, response: Response) -> Call:
    """It may be a model that we do not know, so an outage is named. Any other status is data."""
    call, status = Call(request, response), response.status or 0
    if status >= 500 or status in _OUTAGE_STATUSES:
        with suppress(RecursionError):
            set_failure(call, error_in(_body(response), response.body))
        call.finish, call.failure = None, call.failure or "server_error"
    elif response.ending in _BROKEN_ENDINGS:
        listening = request.method == "GET" and "event-stream" in response.headers.get("content-type", "")
        if not (listening and response.ending == "cut"):  # such a stream has no other way to end
            call.failure, call.error = _BROKEN_ENDINGS[response.ending]
    return call


def _body(response: Response) -> Body:
    return framing.read(response.headers.get("content-type", "").lower(), response.body)


def _parse_reply(request: Request, response: Response, endpoint: Endpoint) -> ParsedReply | None:
    route, status, body = endpoint.route, response.status, _body(response)
    call = Call(request, response, endpoint.provider.name, route.reader.operation, endpoint.model)
    route.reader.read_request(call, endpoint.request)
    if call.is_turn:
        call.sources = _sources(endpoint.request)
    if len(call.messages) > 1:
        name_tool_results(call)
    reply = ParsedReply(call, body)
    if status is not None and status >= 400:
        set_failure(call, error_in(body, response.body))
    elif status is None or status < 300:
        call.streamed = body.framing != "whole"
        route.reader.read_reply(reply)
        _read_answer(reply)
        if error := find_error(body) or reply.error:
            set_failure(call, error)
        elif reply.recognised:
            _read_ending(reply, endpoint)
        elif not endpoint.certain and _is_another_service(response, body):
            return None
        else:
            _read_unknown_shape(reply, route)
    if route.method == "GET" and not _brings_a_job(reply):
        return None
    return reply


def _sources(request: Json) -> str:
    fields = [value for field, value in request.items() if field in _SOURCES and value]
    tools = [tool for tool in objects(request.get("tools")) if any(map(tool.get, _TOOL_SOURCES))]
    return digest(fields + tools)


def _brings_a_job(reply: ParsedReply) -> bool:
    """Other services have such paths too, and an answer made in the foreground was counted then."""
    if not reply.recognised or reply.foreground:
        return False
    call = reply.call
    named = call.model or obj(reply.body.events[0].value).get("object") in ("response", "interaction")
    return call.streamed or bool(named and (call.finish or reply.unfinished))


def _read_answer(reply: ParsedReply) -> None:
    call = reply.call
    call.model = call.model or call.reply_model
    if reply.texts:
        call.text = "".join([text.get() for text in reply.texts])
    call.tool_calls = [tool_call(tool.name, tool.arguments.get(), tool.id) for tool in reply.tools]
    if call.tool_calls and call.finish == "stop":
        call.finish = "tool_calls"


def _read_ending(reply: ParsedReply, endpoint: Endpoint) -> None:
    call = reply.call
    if call.finish == "error":
        call.failure = "server_error"
        return
    call.failure = _transport_failure(call.response, reply.ended or not call.streamed)
    if reply.unfinished and not call.failure:
        # The app may close a job's stream, and fetch the rest later.
        is_job = endpoint.request.get("background") or endpoint.route.method == "GET"
        if not call.streamed or (is_job and not reply.ended):
            set_pending(call)


def _read_unknown_shape(reply: ParsedReply, route: Route) -> None:
    """Tell an answer that we cannot read from an error that came with HTTP 200."""
    call, body = reply.call, reply.body
    events = [event for event in body.events if event.is_json and not _is_heartbeat(event.value)]
    if route.any_shape:
        answered = any(event.value for event in events) or (not call.streamed and _is_foreign(body.tail))
    else:
        answered = call.streamed and (len(events) > 1 or bool(call.text))
    finished = reply.ended
    if answered:
        reply.recognised, call.has_media = True, not call.text
        intact = not call.streamed or (body.closed and body.tail.strip() in (b"", b"]"))
        finished |= (intact and call.response.ending == "complete") or (bool(events) and not call.streamed)
    elif body.events and not call.streamed:
        set_failure(call, body.events[0].value or "The reply is an empty object.")
        return
    call.failure = _transport_failure(call.response, finished)


def _is_heartbeat(value: Any) -> bool:
    return obj(value).get("type") in ("ping", "keepalive")


def name_tool_results(call: Call) -> None:
    """Give each tool result that has only its call's id the name of that call."""
    names: dict[str | None, str] = {}
    for message in call.messages:
        for made in message.tool_calls:
            names[made.id] = made.name
        if message.tool_call_id and not message.tool_name:
            message.tool_name = names.get(message.tool_call_id)


def _is_another_service(response: Response, body: Body) -> bool:
    """It answered in full and in a shape of its own, which broken JSON and error pages are not."""
    if response.ending != "complete":
        return False
    return bool(body.events) or _is_foreign(body.tail)


def _is_foreign(data: bytes) -> bool:
    return data.lstrip()[:1] not in (b"", b"{", b"<")


def _transport_failure(response: Response, finished: bool) -> str | None:
    if response.ending in ("connect", "timeout"):
        return response.ending
    if finished or response.ending == "abandoned":
        return None
    return "timeout" if response.ending == "cancelled" else "cut_stream"
