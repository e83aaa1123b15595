"""The hook in lm15, which speaks HTTP over its own sockets. DSPy's default client is a copy of it."""

import functools
from types import ModuleType
from typing import Any

from harness.capture.adapters import replies, streams
from harness.capture.recorder import Recorder
from harness.capture.sending import sending
from harness.models import Request, Response


def patch(lm15: ModuleType, recorder: Recorder) -> list[tuple[type, str, Any]]:
    """Return the attributes to set on lm15's transports."""
    send, send_async = lm15.StdlibTransport.stream, lm15.StdlibAsyncTransport._do_stream
    timeouts = (lm15.ConnectTimeout, lm15.ReadTimeout, lm15.WriteTimeout)
    errors = streams.Errors(lm15, lm15.TransportError, timeouts, lm15.ProtocolError)

    def head(request: Any, status: int, headers: Any, version: str) -> dict[str, Any]:
        shown = replies.framed(request.method, status, headers, None)
        return {"status": status, "reason": replies.reason(status), "headers": shown, "http_version": version}

    def replayed_head(request: Any, reply: Response) -> dict[str, Any]:
        if reply.status is None:
            errors.fail(reply)
        return head(request, reply.status, reply.headers.items(), reply.http_version)

    @functools.wraps(send)
    def stream(transport: Any, request: Any) -> Any:
        if (context := recorder.context_for(request.url)) is None:
            return send(transport, request)
        answer = recorder.answer(context, _request(request))
        if isinstance(answer, Response):
            chunks = iter(streams.Played(answer, errors))
            return lm15.TransportResponse(
                **replayed_head(request, answer), chunks=chunks, release=_release_nothing
            )
        try:
            with sending():
                live = send(transport, request)
            answer.begin(live.status, live.headers, live.http_version)
        except BaseException as error:
            errors.end(answer, error)
            raise
        body = streams.Teed(answer, live, iter(live), errors)
        fields = head(request, live.status, live.headers, live.http_version)
        return lm15.TransportResponse(**fields, chunks=iter(body), release=lambda _: body.close())

    @functools.wraps(send_async)
    async def stream_async(transport: Any, request: Any) -> Any:
        if (context := recorder.context_for(request.url)) is None:
            return await send_async(transport, request)
        answer = await recorder.answer_async(context, _request(request))
        if isinstance(answer, Response):
            await streams.await_head(answer)
            fields, chunks = replayed_head(request, answer), aiter(streams.Played(answer, errors))
            return lm15.AsyncTransportResponse(**fields, chunks=chunks, release=_release_nothing_async)
        try:
            with sending():
                live = await send_async(transport, request)
            answer.begin(live.status, live.headers, live.http_version)
        except BaseException as error:
            errors.end(answer, error)
            raise
        body = streams.Teed(answer, live, aiter(live), errors)
        fields = head(request, live.status, live.headers, live.http_version)
        return lm15.AsyncTransportResponse(**fields, chunks=aiter(body), release=lambda _: body.aclose())

    return [(lm15.StdlibTransport, "stream", stream), (lm15.StdlibAsyncTransport, "_do_stream", stream_async)]


def _request(request: Any) -> Request:
    headers = {name.lower(): value for name, value in request.headers}
    return Request(request.method, request.url, headers, request.body or b"")


def _release_nothing(_consumed: bool) -> None:
    """A recorded reply holds no connection."""


async def _release_nothing_async(_consumed: bool) -> None:
    """A recorded reply holds no connection."""
