"""An exchange's bytes as a `Call`."""

from dataclasses import dataclass

from harness.wire import framing
from harness.wire.call import Call, Exchange
from harness.wire.failures import find_error, set_failure
from harness.wire.formats import embeddings
from harness.wire.formats.base import Reply, tool_call
from harness.wire.framing import Body
from harness.wire.routes import Route, Target, find_target
from harness.wire.values import obj


@dataclass(slots=True)
class Reading:
    """A model call, with the parsed reply that it was read from."""

    call: Call
    route: Route
    body: Body
    reply: Reply


def decode(exchange: Exchange) -> Call:
    """Never raises. Traffic that is not a model call has no provider and no failure."""
    reading = read(exchange)
    if reading:
        return reading.call
    call, status = Call(exchange), exchange.status or 0
    if status in (401, 402, 429) or status >= 500:
        set_failure(call, exchange.body.decode(errors="replace").strip())
    elif exchange.ending in ("connect", "timeout", "cut"):
        call.failure = "cut_stream" if exchange.ending == "cut" else exchange.ending
    return call


def read(exchange: Exchange) -> Reading | None:
    target = find_target(exchange.method, exchange.url, exchange.request_body)
    try:
        return _read(exchange, target) if target else None
    except RecursionError:  # JSON nested almost as deep as the parser allows
        return None


def _read(exchange: Exchange, target: Target) -> Reading | None:
    reader, status = target.route.format, exchange.status
    call = Call(exchange, target.provider, "embeddings" if reader is embeddings else "chat", target.model)
    reader.read_request(call, target.request)
    if len(call.messages) > 1:
        _name_tool_results(call)
    data = exchange.body
    body = framing.read(exchange.headers.get("content-type", "").lower(), data)
    reply = Reply()
    if status is not None and status >= 400:
        first = obj(body.events[0].value) if body.events else None
        set_failure(call, find_error(body) or first or data.decode(errors="replace").strip())
    elif status is None or status < 300:
        call.streamed = body.framing != "whole"
        reply = reader.read_reply(call, body.events)
        _read_answer(call, reply)
        if error := find_error(body) or reply.error:
            set_failure(call, error)
        elif not reply.recognised and not target.certain and _is_another_service(exchange, body):
            return None
        elif not reply.recognised and body.events and not call.streamed:
            set_failure(call, body.events[0].value or "The reply is an empty object.")
        else:
            call.failure = _transport_failure(exchange, reply.ended if call.streamed else bool(body.events))
    return Reading(call, target.route, body, reply)


def _read_answer(call: Call, reply: Reply) -> None:
    call.model = call.model or call.reply_model
    call.text = "".join([text.get() for text in reply.texts])
    call.tool_calls = [tool_call(tool.name, tool.arguments.get(), tool.id) for tool in reply.tools]
    if call.tool_calls and call.finish == "stop":
        call.finish = "tool_calls"


def _name_tool_results(call: Call) -> None:
    names: dict[str | None, str] = {}
    for message in call.messages:
        for made in message.tool_calls:
            names[made.id] = made.name
        if message.tool_call_id and not message.tool_name:
            message.tool_name = names.get(message.tool_call_id)


def _is_another_service(exchange: Exchange, body: Body) -> bool:
    """It answered in full and in a shape of its own, which broken JSON and error pages are not."""
    if exchange.ending != "complete":
        return False
    return bool(body.events) or body.tail.lstrip()[:1] not in (b"", b"{", b"<")


def _transport_failure(exchange: Exchange, finished: bool) -> str | None:
    if exchange.ending in ("connect", "timeout"):
        return exchange.ending
    if finished or exchange.ending == "abandoned":
        return None
    return "timeout" if exchange.ending == "cancelled" else "cut_stream"
