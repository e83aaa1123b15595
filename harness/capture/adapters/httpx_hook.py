"""The hook in httpx and httpx2. It sits in their network transports, beneath most of an app's mocks."""

import functools
from types import ModuleType
from typing import Any

from harness.capture.adapters import httpcore_hook, streams
from harness.capture.live import LiveCall
from harness.capture.recorder import Recorder
from harness.capture.sending import sending
from harness.models import Request, Response


def patch(httpx: ModuleType, recorder: Recorder) -> list[tuple[type, str, Any]]:
    """Return the attributes to set on one of the two libraries."""
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    bases = (httpx.SyncByteStream, httpx.AsyncByteStream)
    played, teed = type("Played", (streams.Played, *bases), {}), type("Teed", (streams.Teed, *bases), {})
    errors = streams.Errors(httpx, httpx.RequestError, (httpx.TimeoutException,), httpx.RemoteProtocolError)

    def replayed(reply: Response) -> Any:
        if reply.status is None:
            errors.fail(reply)
        headers = dict(reply.headers)
        if reply.ending == "complete" and len(reply.chunks) == 1:
            headers["content-length"] = str(len(reply.chunks[0]))
        raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        extensions = {"http_version": reply.http_version.encode()}
        return httpx.Response(
            reply.status, headers=raw_headers, stream=played(reply, errors), extensions=extensions
        )

    def tee(call: LiveCall, response: Any, chunks: Any) -> Any:
        call.begin(response.status_code, response.headers.multi_items(), response.http_version)
        # The app gets the body decompressed, as it will in replay.
        dropped = (b"content-encoding", b"content-length") if "content-encoding" in response.headers else ()
        headers = [pair for pair in response.headers.raw if pair[0].lower() not in dropped]
        stream = teed(call, response, chunks, errors)
        return httpx.Response(
            response.status_code, headers=headers, stream=stream, extensions=response.extensions
        )

    @functools.wraps(send)
    def handle_request(transport: Any, request: Any, *, offered: bool = False) -> Any:
        url = str(request.url)
        if (context := recorder.context_for(url)) is None:
            return send(transport, request)
        if not offered and httpcore_hook.is_layered(transport._pool.handle_request):
            with httpcore_hook.offering((httpx, request, handle_request)):
                return send(transport, request)
        answer = recorder.answer(context, _request(request, url, request.read()))
        if isinstance(answer, Response):
            return replayed(answer)
        try:
            with sending():
                response = send(transport, request)
            return tee(answer, response, response.iter_bytes())
        except BaseException as error:
            errors.end(answer, error)
            raise

    @functools.wraps(send_async)
    async def handle_async_request(transport: Any, request: Any, *, offered: bool = False) -> Any:
        url = str(request.url)
        if (context := recorder.context_for(url)) is None:
            return await send_async(transport, request)
        if not offered and httpcore_hook.is_layered(transport._pool.handle_async_request):
            with httpcore_hook.offering((httpx, request, handle_async_request)):
                return await send_async(transport, request)
        answer = await recorder.answer_async(context, _request(request, url, await request.aread()))
        if isinstance(answer, Response):
            await streams.await_head(answer)
            return replayed(answer)
        try:
            with sending():
                response = await send_async(transport, _closing(request))
            return tee(answer, response, response.aiter_bytes())
        except BaseException as error:
            errors.end(answer, error)
            raise

    return [
        (httpx.HTTPTransport, "handle_request", handle_request),
        (httpx.AsyncHTTPTransport, "handle_async_request", handle_async_request),
    ]


def _request(request: Any, url: str, body: bytes) -> Request:
    return Request(request.method, url, dict(map(_decoded, request.headers.raw)), body)


@functools.lru_cache(1024)
def _decoded(header: tuple[bytes, bytes]) -> tuple[str, str]:
    return header[0].decode("latin-1").lower(), header[1].decode("latin-1")


def _closing(request: Any) -> Any:
    """Leave no connection in the pool, as replay leaves none: the next case may have another event loop."""
    headers = request.headers.copy()
    if headers.get("connection", "keep-alive") == "keep-alive":
        headers["connection"] = "close"
    method, url = request.method, request.url
    return type(request)(method, url, headers=headers, stream=request.stream, extensions=request.extensions)
