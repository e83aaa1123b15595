"""A live or a recorded reply, as aiohttp's own response."""

import asyncio
import contextlib
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import aiohttp
from aiohttp.http import HttpVersion10, HttpVersion11, RawResponseMessage
from multidict import CIMultiDict, CIMultiDictProxy

from harness.capture.adapters import aiohttp_errors, replies
from harness.capture.live import LiveCall
from harness.capture.sending import sending
from harness.models import Response

Pull = Callable[[], Awaitable[bytes]]  # the next chunk, and no bytes at the end

# A response asks how much was written, since aiohttp 3.14.
_ASKS_FOR_WRITER = "stream_writer" in inspect.signature(aiohttp.ClientResponse.__init__).parameters
_WRITER = {"stream_writer": SimpleNamespace(output_size=0)} if _ASKS_FOR_WRITER else {}


async def played(request: Any, reply: Response, limit: int) -> Any:
    """Return a recorded response as aiohttp's."""
    if reply.status is None:
        await aiohttp_errors.fail(request, reply)
    chunks = filter(None, reply.chunks)

    async def pull() -> bytes:
        chunk = next(chunks, b"")
        if not chunk and reply.ending != "complete":
            with request._timer:
                await aiohttp_errors.fail(request, reply)
        return chunk

    connection = _Connection(request, pull, limit)
    return await connection.respond(
        reply.status, reply.headers.items(), replies.whole_body(reply), reply.http_version
    )


async def live(request: Any, handler: Any, call: LiveCall, limit: int) -> Any:
    """Send the request, and return a response that reports to `call` as it is read."""
    try:
        with sending():
            response = await handler(request)
    except BaseException as error:
        aiohttp_errors.end_with(call, error)
        raise
    headers = list(response.headers.items())
    body, whole = _LiveBody(call, response), None
    if replies.is_taken_whole(request.method, response.status, headers):
        whole = await body.take_whole()
    else:
        call.begin(response.status, headers, _version(response))
        if call.drain:  # a response is closed by a plain call, which could not wait for the rest
            await body.read_ahead()
    connection = _Connection(request, body.pull, limit, body.close)
    return await connection.respond(response.status, headers, whole, _version(response))


def _version(response: Any) -> str:
    return f"HTTP/{response.version.major}.{response.version.minor}"


class _LiveBody:
    """The decompressed chunks of a reply, each reported to the call before the app has it."""

    def __init__(self, call: LiveCall, response: Any) -> None:
        self._call, self._response = call, response
        self._ahead: deque[bytes] = deque()
        self._error: Exception | None = None  # raised once the app has what came before it

    async def _read(self) -> bytes:
        content, chunk = self._response.content, b""
        while not chunk and not content.at_eof():
            chunk, _ = await content.readchunk()
        return chunk

    def _end(self, error: BaseException | None = None) -> None:
        if error is None:
            self._call.end()
        else:
            self._response.close()
            aiohttp_errors.end_with(self._call, error)

    async def take_whole(self) -> bytes | None:
        """None when the body broke off. An app that gives up meanwhile has seen no reply begin."""
        chunks = []
        try:
            while chunk := await self._read():
                self._call.add(chunk)
                chunks.append(chunk)
        except (aiohttp.ClientError, OSError) as error:
            self._error = error
        except BaseException as error:
            self._end(error)
            raise
        self._call.begin(self._response.status, self._response.headers.items(), _version(self._response))
        self._end(self._error)
        if self._error is None:
            return b"".join(chunks)
        self._ahead.extend([b"".join(chunks)] if chunks else ())
        return None

    async def read_ahead(self) -> None:
        with contextlib.suppress(aiohttp.ClientError, OSError):  # the next `pull` meets it again
            async with asyncio.timeout(replies.DRAIN_SECONDS):
                while chunk := await asyncio.wait_for(self._read(), replies.DRAIN_SILENCE_SECONDS):
                    self._call.add(chunk)
                    self._ahead.append(chunk)
            self._end()

    async def pull(self) -> bytes:
        if self._ahead:
            return self._ahead.popleft()
        if self._error is not None:
            raise self._error
        return await self._call.read_async(self._read, partial(aiohttp_errors.end_with, self._call))

    def close(self) -> None:
        self._response.release()
        self._call.end("abandoned")


class _Content(aiohttp.StreamReader):
    """Takes a chunk only when the app has used up the last, so that it is known how far an app read."""

    pull: Pull

    async def _wait(self, func_name: str) -> None:
        if chunk := await self.pull():
            self.begin_http_chunk_receiving()
            self.feed_data(chunk)
            self.end_http_chunk_receiving()
        else:
            self.feed_eof()


class _Connection:
    """All that a response and its content ask of a connection and of its protocol."""

    transport = None
    upgraded = _reading_paused = False

    def __init__(self, request: Any, pull: Pull, limit: int, on_close: Callable[[], None] | None = None):
        self._request = request
        self._on_close = [on_close] if on_close else []
        self.protocol = self
        self._content = _Content(cast(Any, self), limit, loop=request.loop)
        self._content.pull = pull

    async def respond(
        self, status: int, headers: Iterable[tuple[str, str]], whole: bytes | None, version: str
    ) -> Any:
        request = self._request
        fields = replies.framed(request.method, status, headers, whole)
        raw = tuple((name.encode(), value.encode(errors="surrogateescape")) for name, value in fields)
        self._message = RawResponseMessage(
            version=HttpVersion10 if version == "HTTP/1.0" else HttpVersion11,
            code=status,
            reason=replies.reason(status),
            headers=CIMultiDictProxy(CIMultiDict(fields)),
            raw_headers=raw,
            should_close=True,
            compression=None,
            upgrade=False,
            chunked=whole is None,
        )
        if whole is not None:
            self._content.feed_data(whole)
            self._content.feed_eof()
        response = request.response_class(
            request.method,
            request.original_url,
            writer=None,
            continue100=None,
            timer=None,
            request_info=request.request_info,
            traces=request._traces,
            loop=request.loop,
            session=request.session,
            **_WRITER,
        )
        return await response.start(self)

    async def read(self) -> tuple[RawResponseMessage, _Content]:
        return self._message, self._content

    def pause_reading(self) -> None:
        """Nothing is read ahead of the app."""

    def resume_reading(self, resume_parser: bool = True) -> None:
        """Nothing was paused."""

    def add_callback(self, callback: Callable[[], None]) -> None:
        self._on_close.append(callback)

    def close(self) -> None:
        while self._on_close:
            self._on_close.pop()()

    release = close
