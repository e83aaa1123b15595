"""A request and its response, decoded as a `Call`."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.models import Call, Request, Response
from harness.providers import bedrock, framing
from harness.providers.base import Reply, tool_call
from harness.providers.failures import error_in, find_error, set_failure
from harness.providers.framing import Body
from harness.providers.jobs import set_pending
from harness.providers.routes import Route, Target, find_target
from harness.providers.values import obj

_OUTAGE_STATUSES = (401, 402, 429)  # and 5xx
_BROKEN_ENDINGS = {
    "connect": ("connect", "The connection could not be made."),
    "timeout": ("timeout", "The reply did not come in time."),
    "cut": ("cut_stream", "The connection broke before the reply was whole."),
}


@dataclass(slots=True)
class Reading:
    """A model call, with the parsed reply that it was read from."""

    call: Call
    route: Route
    body: Body
    reply: Reply


def decode(request: Request, response: Response) -> Call:
    """Never raises. Traffic that is not a model call has no provider, and fails only by an outage."""
    reading = read(request, response)
    return reading.call if reading else _other_traffic(request, response)


def read(request: Request, response: Response) -> Reading | None:
    target = find_target(request.method, request.url, request.body)
    try:
        return _read(request, response, target) if target else None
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


def _read(request: Request, response: Response, target: Target) -> Reading | None:
    route, status = target.route, response.status
    call = Call(request, response, target.provider, route.operation, target.model)
    route.format.read_request(call, target.request)
    if len(call.messages) > 1:
        _name_tool_results(call)
    body, reply = _body(response), Reply()
    if status is not None and status >= 400:
        set_failure(call, error_in(body, response.body))
    elif status is None or status < 300:
        call.streamed = body.framing != "whole"
        reply = route.format.read_reply(call, body.events)
        if route.maker == "aws.bedrock":
            bedrock.read_meter(call, reply, body.events)
        _read_answer(call, reply)
        if error := find_error(body) or reply.error:
            set_failure(call, error)
        elif reply.recognised:
            _read_ending(call, target, reply)
        elif not target.certain and _is_another_service(response, body):
            return None
        else:
            _read_unknown_shape(call, route, body, reply)
    if route.method == "GET" and not _brings_a_job(call, body, reply):
        return None
    return Reading(call, route, body, reply)


def _brings_a_job(call: Call, body: Body, reply: Reply) -> bool:
    """Other services have such paths too, and an answer made in the foreground was counted then."""
    if not reply.recognised or reply.foreground:
        return False
    named = call.model or obj(body.events[0].value).get("object") in ("response", "interaction")
    return call.streamed or bool(named and (call.finish or reply.unfinished))


def _read_answer(call: Call, reply: Reply) -> None:
    call.model = call.model or call.reply_model
    call.text = "".join([text.get() for text in reply.texts])
    call.tool_calls = [tool_call(tool.name, tool.arguments.get(), tool.id) for tool in reply.tools]
    if call.tool_calls and call.finish == "stop":
        call.finish = "tool_calls"


def _read_ending(call: Call, target: Target, reply: Reply) -> None:
    if call.finish == "error":
        call.failure = "server_error"
        return
    call.failure = _transport_failure(call.response, reply.ended or not call.streamed)
    if reply.unfinished and not call.failure:
        # The app may close a job's stream, and fetch the rest later.
        is_job = target.request.get("background") or target.route.method == "GET"
        if not call.streamed or (is_job and not reply.ended):
            set_pending(call)


def _read_unknown_shape(call: Call, route: Route, body: Body, reply: Reply) -> None:
    """Tell an answer that we cannot read from an error that came with HTTP 200."""
    events = [event for event in body.events if event.is_json and not _is_heartbeat(event.value)]
    if route.maker == "aws.bedrock" and not route.fields:  # invoke passes on whatever the vendor made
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


def _name_tool_results(call: Call) -> None:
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
