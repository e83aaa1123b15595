"""A live or a recorded reply, as the bytes that http.client reads from a socket."""

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import Any

from harness.host import clock
from harness.intercept.clients import replies
from harness.intercept.clients.http_client import socket_errors
from harness.models import Request, Response
from harness.recording.live import LiveCall
from harness.wire import on_wire
from harness.wire.on_wire import Head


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


def played(request: Request, reply: Response) -> Reader:
    """Return a reader of a recorded response."""
    head, pieces = replies.framed(request, reply)
    if reply.reason is None:
        # Where the server's own bytes are not known, the client is to read the text that the take has.
        lines = on_wire.encoded(on_wire.decoded(head.lines, "utf-8"), "latin-1")
        head = head._replace(lines=lines).with_line(b"connection", b"close")

    def failure() -> socket_errors.Failure | None:
        return None if reply.ending == "complete" else socket_errors.recorded(reply)

    return Reader(_written(request.method, head, pieces, failure))


def live(method: str, call: LiveCall, sock: Any) -> Reader:
    """Wait for a live reply to begin, and return a reader that reports to `call`."""
    response = HTTPResponse(sock, method=method)
    try:
        response.begin()
    except BaseException:
        response.close()
        raise
    head = Head(
        "HTTP/1.0" if response.version == 10 else "HTTP/1.1",
        response.status,
        response.reason.encode("latin-1"),
        on_wire.encoded(response.getheaders(), "latin-1"),
    )
    call.begin_http(head)
    body = _LiveBody(call, response, sock)
    if replies.is_taken_whole(method, head):
        pieces = list(body)
        if head.length is not None and pieces:
            pieces = [b"".join(pieces)]
        return Reader(_written(method, head, pieces, lambda: body.failure))
    reader = Reader(_written(method, head, body, lambda: body.failure), body.close)
    reader._sock = sock
    return reader


def _written(
    method: str, head: Head, pieces: Iterable[bytes], failure: Callable[[], socket_errors.Failure | None]
) -> Iterator[bytes]:
    """Yield a reply's bytes. `failure` is asked how it ended, once the client wants more than the pieces."""
    is_chunked = head.has_body(method) and head.is_chunked
    yield head.written()
    yield from map(on_wire.chunk, pieces) if is_chunked else pieces
    failed = failure()
    if failed is None and is_chunked:
        yield on_wire.chunk(b"")
    elif failed and (error := failed.system_error()):
        raise error


class _LiveBody:
    """The pieces of a reply's body, each reported to the call before the app has it."""

    def __init__(self, call: LiveCall, response: HTTPResponse, sock: Any) -> None:
        self._call, self._response, self._sock = call, response, sock
        self._source = self._arriving()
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
