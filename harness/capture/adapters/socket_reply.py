"""A live or a recorded reply, as the bytes that http.client reads from a socket."""

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import Any

from harness.capture import clock
from harness.capture.adapters import replies, socket_errors
from harness.capture.live import LiveCall
from harness.models import Response


class Reader(io.RawIOBase):
    """Takes a piece only when the client has used up the last, so that it is known how far an app read."""

    def __init__(self, pieces: Iterator[bytes], on_close: Callable[[], None] | None = None) -> None:
        self._pieces, self._on_close = pieces, on_close
        self._piece = io.BytesIO()
        self._error: BaseException | None = None
        self._sock: Any = self  # where botocore looks for a socket to set a body's timeout on

    def settimeout(self, seconds: float | None) -> None:
        """A recorded reply never keeps its reader waiting."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._piece.readinto(buffer):
            return size
        if self._error is not None:
            raise self._error
        try:
            self._piece = io.BytesIO(next(self._pieces, b""))
        except BaseException as error:
            self._error = error
            raise
        return self._piece.readinto(buffer)

    def close(self) -> None:
        on_close, self._on_close = self._on_close, None
        super().close()
        if on_close:
            on_close()


def failing(error: Exception) -> Reader:
    """Return a reader that raises at once."""
    reader = Reader(iter(()))
    reader._error = error
    return reader


def played(method: str, reply: Response) -> Reader:
    """Return a reader of a recorded response."""
    assert reply.status is not None
    whole = replies.whole_body(reply)
    head = _head(method, reply.status, reply.headers.items(), whole, reply.http_version)

    def pieces() -> Iterator[bytes]:
        yield head
        yield from (_chunk(chunk) for chunk in reply.chunks if chunk)
        yield from _end(None if reply.ending == "complete" else socket_errors.recorded(reply))

    return Reader(pieces() if whole is None else iter([head + whole]))


def live(method: str, call: LiveCall, sock: Any) -> Reader:
    """Wait for a live reply to begin, and return a reader that reports to `call`."""
    response = HTTPResponse(sock, method=method)
    try:
        response.begin()
    except BaseException:
        response.close()
        raise
    headers, version = response.getheaders(), "HTTP/1.0" if response.version == 10 else "HTTP/1.1"
    call.begin(response.status, headers, version)
    body = _LiveBody(call, response, sock)
    chunks: Iterable[bytes] = body
    if replies.is_taken_whole(method, response.status, headers):
        content = b"".join(body)
        if body.failure is None:
            return Reader(iter([_head(method, response.status, headers, content, version) + content]))
        chunks = [content] if content else []

    def pieces() -> Iterator[bytes]:
        yield _head(method, response.status, headers, None, version)
        yield from map(_chunk, chunks)
        yield from _end(body.failure)

    reader = Reader(pieces(), body.close)
    reader._sock = sock
    return reader


def _head(
    method: str, status: int, headers: Iterable[tuple[str, str]], whole: bytes | None, version: str
) -> bytes:
    fields = [*replies.framed(method, status, headers, whole), ("connection", "close")]
    version = version if version == "HTTP/1.0" else "HTTP/1.1"  # another client may have recorded HTTP/2
    lines = [f"{version} {status} {replies.reason(status)}", *(f"{name}: {value}" for name, value in fields)]
    return "\r\n".join([*lines, "", ""]).encode("latin-1", errors="replace")


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _end(failure: socket_errors.Failure | None) -> Iterator[bytes]:
    if failure is None:
        yield _chunk(b"")
    elif error := failure.system_error():
        raise error


class _LiveBody:
    """The decompressed chunks of a reply, each reported to the call before the app has it."""

    def __init__(self, call: LiveCall, response: HTTPResponse, sock: Any) -> None:
        self._call, self._response, self._sock = call, response, sock
        encoding = response.getheader("content-encoding")
        self._source = _decompressed(self._arriving(), encoding) if encoding else self._arriving()
        self.failure: socket_errors.Failure | None = None

    def _arriving(self) -> Iterator[bytes]:
        while chunk := self._response.read1(2**16):
            yield chunk
        if self._response.length:
            raise IncompleteRead(b"", self._response.length)

    def __iter__(self) -> Iterator[bytes]:
        try:
            while chunk := self._call.read(lambda: next(self._source, b""), self._fail):
                yield chunk
        except Exception:
            if self.failure is None:  # the network's errors are raised from their record instead
                raise
        finally:
            self._response.close()

    def _fail(self, error: BaseException) -> None:
        self._response.close()
        self.failure = socket_errors.end_with(self._call, error)

    def close(self) -> None:
        try:
            if self._call.drain and not self._response.closed:
                self._drain()
        finally:
            self._response.close()
            self._call.end("abandoned")

    def _drain(self) -> None:
        deadline = clock.elapsed() + replies.DRAIN_SECONDS
        with contextlib.suppress(OSError, HTTPException):
            self._sock.settimeout(replies.DRAIN_SILENCE_SECONDS)
            for chunk in self._source:
                self._call.add(chunk)
                if clock.elapsed() > deadline:
                    return
            self._call.end()


def _decompressed(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    import httpx

    try:
        yield from httpx.Response(200, headers={"content-encoding": encoding}, content=chunks).iter_bytes()
    except httpx.DecodingError as error:
        raise HTTPException(str(error)) from error
