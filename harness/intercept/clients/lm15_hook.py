"""The hook in lm15, which speaks HTTP over its own sockets. DSPy's default client is a copy of it."""

import functools
from types import ModuleType
from typing import Any

from harness.host.sending import sending
from harness.intercept.clients import streams
from harness.models import Request, Response, Timeouts
from harness.recording.live import LiveCall
from harness.recording.recorder import Recorder
from harness.wire import on_wire


def patch(lm15: ModuleType, recorder: Recorder) -> list[tuple[type, str, Any]]:
    """Return the attributes to set on lm15's transports."""
    send, send_async = lm15.StdlibTransport.stream, lm15.StdlibAsyncTransport._do_stream
    timeouts = (lm15.ConnectTimeout, lm15.ReadTimeout, lm15.WriteTimeout)
    errors = streams.Errors(lm15, lm15.TransportError, timeouts, lm15.ProtocolError)

    def replayed(request: Request, reply: Response) -> tuple[dict[str, Any], streams.Played]:
        if reply.status is None:
            errors.fail(reply)
        head, pieces = on_wire.served(request, reply, unpacked=True)
        if reply.reason is None and head.has_body(request.method):
            head = head.with_line(b"transfer-encoding", b"chunked")
        encoding = "utf-8" if reply.reason is None else "latin-1"
        return _fields(head, encoding), streams.Played(reply, pieces, errors)

    @functools.wraps(send)
    def stream(transport: Any, request: Any) -> Any:
        if (scope := recorder.scope_for(request.url)) is None:
            return send(transport, request)
        asked = _request(transport, request)
        answer = recorder.answer(scope, asked)
        if isinstance(answer, Response):
            fields, played = replayed(asked, answer)
            return lm15.TransportResponse(**fields, chunks=iter(played), release=_release_nothing)
        try:
            with sending():
                live = send(transport, request)
            fields = _begun(answer, live)
        except BaseException as error:
            errors.end(answer, error)
            raise
        body = streams.Teed(answer, iter(live), live.close, errors)
        return lm15.TransportResponse(**fields, chunks=iter(body), release=lambda _: body.close())

    @functools.wraps(send_async)
    async def stream_async(transport: Any, request: Any) -> Any:
        if (scope := recorder.scope_for(request.url)) is None:
            return await send_async(transport, request)
        asked = _request(transport, request)
        answer = await recorder.answer_async(scope, asked)
        if isinstance(answer, Response):
            await streams.await_head(answer)
            fields, played = replayed(asked, answer)
            return lm15.AsyncTransportResponse(**fields, chunks=aiter(played), release=_release_nothing_async)
        try:
            with sending():
                live = await send_async(transport, request)
            fields = _begun(answer, live)
        except BaseException as error:
            errors.end(answer, error)
            raise
        body = streams.Teed(answer, aiter(live), live.aclose, errors)
        return lm15.AsyncTransportResponse(**fields, chunks=aiter(body), release=lambda _: body.aclose())

    return [(lm15.StdlibTransport, "stream", stream), (lm15.StdlibAsyncTransport, "_do_stream", stream_async)]


def _request(transport: Any, request: Any) -> Request:
    headers = {name.lower(): value for name, value in request.headers}
    timeouts = Timeouts(read=request.read_timeout or transport._read_timeout)
    return Request(request.method, request.url, headers, request.body or b"", timeouts)


def _begun(call: LiveCall, live: Any) -> dict[str, Any]:
    """Report a live reply's head, and return its fields."""
    lines = on_wire.encoded(live.headers, "latin-1")
    head = on_wire.Head(live.http_version, live.status, live.reason.encode("latin-1"), lines)
    call.begin_http(head, is_unpacked=True)
    return _fields(head, "latin-1")


def _fields(head: on_wire.Head, encoding: str) -> dict[str, Any]:
    return {
        "status": head.status,
        "reason": head.reason.decode(encoding),
        "headers": on_wire.decoded(head.lines, encoding),
        "http_version": head.version,
    }


def _release_nothing(_consumed: bool) -> None:
    """A recorded reply holds no connection."""


async def _release_nothing_async(_consumed: bool) -> None:
    """A recorded reply holds no connection."""
