"""The hook in httpx and httpx2. It sits in their network transports, beneath most of an app's mocks."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from harness.host.sending import sending
from harness.intercept.clients import httpcore_hook, streams
from harness.models import Request, Response, Timeouts
from harness.recording.live import LiveCall
from harness.recording.recorder import Recorder
from harness.wire import on_wire


def patch(httpx: ModuleType, recorder: Recorder) -> list[tuple[type, str, Any]]:
    """Return the attributes to set on one of the two libraries."""
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    bases = (httpx.SyncByteStream, httpx.AsyncByteStream)
    played, teed = type("Played", (streams.Played, *bases), {}), type("Teed", (streams.Teed, *bases), {})
    errors = streams.Errors(httpx, httpx.RequestError, (httpx.TimeoutException,), httpx.RemoteProtocolError)

    def replayed(request: Request, reply: Response) -> Any:
        if reply.status is None:
            errors.fail(reply)
        head, pieces = on_wire.served(request, reply)
        extensions = {"http_version": head.version.encode()}
        if reply.reason is None:
            if reply.ending == "complete" and len(pieces) == 1:
                head.lines.append((b"content-length", b"%d" % len(pieces[0])))
        elif head.version.startswith("HTTP/1"):  # later versions have no phrase
            extensions["reason_phrase"] = head.reason
        stream = played(reply, pieces, errors)
        return httpx.Response(head.status, headers=head.lines, stream=stream, extensions=extensions)

    def tee(call: LiveCall, response: Any, pieces: Any, close: Callable[[], Any]) -> Any:
        call.begin_http(head_of(response))
        response.stream = teed(call, pieces, close, errors)
        return response

    @functools.wraps(send)
    def handle_request(transport: Any, request: Any, *, offered: bool = False) -> Any:
        url = str(request.url)
        if (scope := recorder.scope_for(url)) is None:
            return send(transport, request)
        if not offered and httpcore_hook.is_layered(transport._pool.handle_request):
            with httpcore_hook.offering((httpx, request, handle_request)):
                return send(transport, request)
        asked = _request(request, url, request.read())
        answer = recorder.answer(scope, asked)
        if isinstance(answer, Response):
            return replayed(asked, answer)
        try:
            with sending():
                response = send(transport, request)
            return tee(answer, response, iter(response.stream), response.stream.close)
        except BaseException as error:
            errors.end(answer, error)
            raise

    @functools.wraps(send_async)
    async def handle_async_request(transport: Any, request: Any, *, offered: bool = False) -> Any:
        url = str(request.url)
        if (scope := recorder.scope_for(url)) is None:
            return await send_async(transport, request)
        if not offered and httpcore_hook.is_layered(transport._pool.handle_async_request):
            with httpcore_hook.offering((httpx, request, handle_async_request)):
                return await send_async(transport, request)
        asked = _request(request, url, await request.aread())
        answer = await recorder.answer_async(scope, asked)
        if isinstance(answer, Response):
            await streams.await_head(answer)
            return replayed(asked, answer)
        try:
            with sending():
                response = await send_async(transport, request)
            return tee(answer, response, aiter(response.stream), _closing(response))
        except BaseException as error:
            errors.end(answer, error)
            raise

    return [
        (httpx.HTTPTransport, "handle_request", handle_request),
        (httpx.AsyncHTTPTransport, "handle_async_request", handle_async_request),
    ]


def head_of(response: Any) -> on_wire.Head:
    """Return the head of one of httpx's responses."""
    reason = response.extensions.get("reason_phrase", on_wire.usual_reason(response.status_code))
    return on_wire.Head(response.http_version, response.status_code, reason, response.headers.raw)


def _request(request: Any, url: str, body: bytes) -> Request:
    timeouts = Timeouts(read=request.extensions.get("timeout", {}).get("read"))
    return Request(request.method, url, dict(map(_decoded, request.headers.raw)), body, timeouts)


@functools.lru_cache(1024)
def _decoded(header: tuple[bytes, bytes]) -> tuple[str, str]:
    return header[0].decode("latin-1").lower(), header[1].decode("latin-1")


def _closing(response: Any) -> Callable[[], Any]:
    """Leave no connection in the pool, as replay leaves none: the next case may have another event loop."""
    body, connection = response.stream, response.extensions.get("network_stream")

    async def close() -> None:
        try:
            # First, or the pool would hand it to another request. Under HTTP/2 others may be using it.
            if connection is not None and response.http_version.startswith("HTTP/1"):
                await connection.aclose()
        finally:
            await body.aclose()

    return close
