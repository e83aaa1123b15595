"""A live or a recorded reply, as aiohttp's own response."""

import asyncio
import contextlib
import inspect
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import aiohttp
from aiohttp.http import HttpProcessingError, HttpResponseParser, RawResponseMessage
from aiohttp.http_parser import DeflateBuffer, RawResponseMessagePy
from multidict import CIMultiDict, CIMultiDictProxy

from harness.host.sending import sending
from harness.intercept.clients import aiohttp_errors, replies
from harness.models import Request, Response
from harness.recording.live import LiveCall
from harness.wire import on_wire
from harness.wire.on_wire import Head

Pull = Callable[[], Awaitable[bytes]]  # the next piece of a body, and no bytes at the end

# A response asks how much was written, since aiohttp 3.14.
_ASKS_FOR_WRITER = "stream_writer" in inspect.signature(aiohttp.ClientResponse.__init__).parameters
_WRITER = {"stream_writer": SimpleNamespace(output_size=0)} if _ASKS_FOR_WRITER else {}


async def played(connection: "Connection", asked: Request, reply: Response) -> Any:
    """Return a recorded response as aiohttp's."""
    request = connection.request
    if reply.status is None:
        await aiohttp_errors.fail(request, reply)
    head, pieces = replies.framed(asked, reply)
    left = iter(pieces)

    async def pull() -> bytes:
        piece = next(left, b"")
        if not piece and reply.ending != "complete":
            with request._timer:
                await aiohttp_errors.fail(request, reply)
        return piece

    is_whole = reply.ending == "complete" and replies.is_taken_whole(request.method, head)
    return await connection.respond(head, pull, is_whole=is_whole, is_made_up=reply.reason is None)


async def live(connection: "Connection", handler: Any, call: LiveCall) -> Any:
    """Send the request, and return a response that reports to `call` as it is read."""
    request = connection.request
    try:
        with sending():
            response = await handler(request)
    except BaseException as error:
        aiohttp_errors.end_with(call, error)
        raise
    version = f"HTTP/{response.version.major}.{response.version.minor}"
    reason = (response.reason or "").encode(errors="surrogateescape")
    head = Head(version, response.status, reason, list(response.raw_headers))
    body, is_whole = _LiveBody(call, response), False
    if replies.is_taken_whole(request.method, head):
        is_whole = await body.take_whole(head)
    else:
        call.begin_http(head)
        if call.drain:  # a response is closed by a plain call, which could not wait for the rest
            await body.read_ahead()
    connection.add_callback(body.close)
    return await connection.respond(head, body.pull, is_whole=is_whole)


class _LiveBody:
    """The pieces of a reply's body, each reported to the call before the app has it."""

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

    async def take_whole(self, head: Head) -> bool:
        """Return False when the body broke off. An app that gives up meanwhile has seen no reply begin."""
        self._call.note_arrival()
        try:
            while piece := await self._read():
                self._call.add(piece)
                self._ahead.append(piece)
        except (aiohttp.ClientError, OSError) as error:
            self._error = error
        except BaseException as error:
            self._end(error)
            raise
        self._call.begin_http(head)
        self._end(self._error)
        if head.length is not None and self._ahead:
            self._ahead = deque([b"".join(self._ahead)])
        return self._error is None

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
    """Takes a piece only when the app has used up the last, so that it is known how far an app read."""

    pull: Pull
    is_chunked: bool
    unpacker: DeflateBuffer | None = None

    async def _wait(self, func_name: str) -> None:
        await self.take_piece()
        if error := self.exception():
            raise error

    async def take_piece(self) -> bool:
        """Feed the reader the body's next piece, and return whether there may be another."""
        piece = await self.pull()
        try:
            self._feed(piece)
        except HttpProcessingError as damage:
            self.set_exception(aiohttp.ClientPayloadError(str(damage)), damage)
            return False
        return bool(piece)

    def _feed(self, piece: bytes) -> None:
        if not piece:
            (self.unpacker or self).feed_eof()
            return
        if self.is_chunked:
            self.begin_http_chunk_receiving()
        if self.unpacker is None:
            self.feed_data(piece)
        else:
            while self.unpacker.feed_data(piece, len(piece)):  # it gives a large piece bit by bit
                piece = b""
        if self.is_chunked:
            self.end_http_chunk_receiving()


class Connection:
    """All that a response and its content ask of a connection and of its protocol."""

    transport = None
    upgraded = _reading_paused = False

    def __init__(self, request: Any, limit: int, *, unpacks: bool) -> None:
        self.request, self._unpacks = request, unpacks
        self._on_close: list[Callable[[], None]] = []
        self.protocol = self
        self._content = _Content(cast(Any, self), limit, loop=request.loop)

    async def respond(self, head: Head, pull: Pull, *, is_whole: bool, is_made_up: bool = False) -> Any:
        """Return aiohttp's response. A body that `is_whole` is there to be read from the start."""
        request = self.request
        self._head, self._is_made_up = head, is_made_up
        self._content.pull, self._content.is_chunked = pull, head.is_chunked
        self._is_whole = is_whole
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
        try:
            return await response.start(self)
        except BaseException:
            self.close()
            raise

    async def read(self) -> tuple[RawResponseMessage, _Content]:
        """Return the head and the body. What this raises, aiohttp takes for its parser's error."""
        content, message = self._content, self._parsed_head()
        if message.compression and self._unpacks:
            content.unpacker = DeflateBuffer(content, message.compression)
        while self._is_whole and await content.take_piece():
            pass
        return message, content

    def _parsed_head(self) -> RawResponseMessage:
        """aiohttp's own parser has a spelling for each header that it knows."""
        written = self._head.written()
        size = len(written)
        parser = HttpResponseParser(
            cast(Any, self),
            self.request.loop,
            size,
            max_line_size=size,
            max_headers=size,
            max_field_size=size,
            response_with_body=False,
            auto_decompress=False,
        )
        [(message, _)], _, _ = parser.feed_data(written)
        if not self._is_made_up:
            return message
        # An older recording's names stay in lower case.
        fields = {name: getattr(message, name) for name in RawResponseMessagePy._fields}
        fields["headers"] = CIMultiDictProxy(CIMultiDict(on_wire.decoded(self._head.lines, "utf-8")))
        return RawResponseMessage(**fields)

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
