"""The hook in httpx and httpx2. It sits in their network transports, so an app's mock is left alone."""

import asyncio
import functools
from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any, NoReturn

from harness.capture.live import LiveCall
from harness.capture.recorder import Recorder
from harness.capture.sending import sending
from harness.capture.unmarked import skip_if_placeholder
from harness.models import Ending, Request, Response

_DEFAULT_ERRORS = {"timeout": "ReadTimeout", "connect": "ConnectError", "cut": "RemoteProtocolError"}


def patch(httpx: ModuleType, recorder: Recorder) -> list[tuple[type, str, Any]]:
    """Return the attributes to set on one of the two libraries."""
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    bases = (httpx.SyncByteStream, httpx.AsyncByteStream)
    played, teed = type("Played", (_Played, *bases), {}), type("Teed", (_Teed, *bases), {})

    def replayed(reply: Response) -> Any:
        if reply.status is None:
            _fail(httpx, reply)
        headers = dict(reply.headers)
        if reply.ending == "complete" and len(reply.chunks) == 1:
            headers["content-length"] = str(len(reply.chunks[0]))
        raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        extensions = {"http_version": reply.http_version.encode()}
        return httpx.Response(
            reply.status, headers=raw_headers, stream=played(httpx, reply), extensions=extensions
        )

    def tee(call: LiveCall, response: Any) -> Any:
        call.begin(response.status_code, response.headers.multi_items(), response.http_version)
        # The app gets the body decompressed, as it will in replay.
        dropped = (b"content-encoding", b"content-length") if "content-encoding" in response.headers else ()
        headers = [pair for pair in response.headers.raw if pair[0].lower() not in dropped]
        stream = teed(httpx, call, response)
        return httpx.Response(
            response.status_code, headers=headers, stream=stream, extensions=response.extensions
        )

    @functools.wraps(send)
    def handle_request(transport: Any, request: Any) -> Any:
        url = str(request.url)
        if (context := recorder.context_for(url)) is None:
            skip_if_placeholder(recorder, url, *request.headers.values())
            return send(transport, request)
        answer = recorder.answer(context, _request(request, url, request.read()))
        if isinstance(answer, Response):
            return replayed(answer)
        try:
            with sending():
                return tee(answer, send(transport, request))
        except BaseException as error:
            _end_with(httpx, answer, error)
            raise

    @functools.wraps(send_async)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        url = str(request.url)
        if (context := recorder.context_for(url)) is None:
            skip_if_placeholder(recorder, url, *request.headers.values())
            return await send_async(transport, request)
        answer = await recorder.answer_async(context, _request(request, url, await request.aread()))
        if isinstance(answer, Response):
            await _yield_to_loop()
            if answer.status is None:
                await _await_cancel(answer)
            return replayed(answer)
        try:
            with sending():
                return tee(answer, await send_async(transport, request))
        except BaseException as error:
            _end_with(httpx, answer, error)
            raise

    return [
        (httpx.HTTPTransport, "handle_request", handle_request),
        (httpx.AsyncHTTPTransport, "handle_async_request", handle_async_request),
    ]


def _request(request: Any, url: str, body: bytes) -> Request:
    headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in request.headers.raw}
    return Request(request.method, url, headers, body)


def _end_with(httpx: ModuleType, call: LiveCall, error: BaseException) -> None:
    ending: Ending
    if isinstance(error, asyncio.CancelledError) or type(error).__name__ == "Cancelled":  # trio's
        return call.end("cancelled")
    if isinstance(error, httpx.TimeoutException):
        ending = "timeout"
    elif isinstance(error, httpx.ConnectError | httpx.ProxyError):
        ending = "connect"
    elif isinstance(error, httpx.RequestError):
        ending = "cut" if call.begun else "connect"
    else:
        return call.discard()
    return call.end(ending, error)


def _fail(httpx: ModuleType, reply: Response) -> NoReturn:
    """Raise what the client raised then, or its nearest kin when another client made the recording."""
    ending, error = reply.ending, reply.error
    if ending not in _DEFAULT_ERRORS:
        reply.overrun()
    kind = getattr(httpx, error.type, None) if error else None
    if not (isinstance(kind, type) and issubclass(kind, httpx.RequestError)):
        kind = getattr(httpx, _DEFAULT_ERRORS[ending])
    raise kind(error.message if error else ending)


async def _yield_to_loop() -> None:
    """As a real call does, so that an app's other tasks run and its timeouts can fire."""
    import anyio.lowlevel

    await anyio.lowlevel.checkpoint()


async def _await_cancel(reply: Response) -> None:
    import anyio

    if reply.ending == "cancelled":
        with anyio.move_on_after(reply.patience):
            await anyio.Event().wait()


class _Played:
    def __init__(self, httpx: ModuleType, reply: Response) -> None:
        self._httpx, self._reply = httpx, reply

    def __iter__(self) -> Iterator[bytes]:
        yield from self._reply.chunks
        if self._reply.ending != "complete":
            _fail(self._httpx, self._reply)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._reply.chunks:
            yield chunk
        if self._reply.ending != "complete":
            await _await_cancel(self._reply)
            _fail(self._httpx, self._reply)


class _Teed:
    def __init__(self, httpx: ModuleType, call: LiveCall, response: Any) -> None:
        self._call, self._response = call, response
        self._on_error = functools.partial(_end_with, httpx, call)
        self._source: Any = None

    def __iter__(self) -> Iterator[bytes]:
        self._source = self._source or self._response.iter_bytes()
        while chunk := self._call.read(lambda: next(self._source, b""), self._on_error):
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._source = self._source or self._response.aiter_bytes()
        while chunk := await self._call.read_async(lambda: anext(self._source, b""), self._on_error):
            yield chunk

    def close(self) -> None:
        try:
            if self._call.drain and not self._response.is_closed:
                for _ in self:
                    pass
        finally:
            self._call.end("abandoned")
            self._response.close()

    async def aclose(self) -> None:
        try:
            if self._call.drain and not self._response.is_closed:
                async for _ in self:
                    pass
        finally:
            self._call.end("abandoned")
            await self._response.aclose()
