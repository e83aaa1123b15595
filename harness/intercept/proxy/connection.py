"""A child process's connection to the proxy: HTTP/1.1 over asyncio's streams."""

import asyncio
import contextlib
import socket
import struct

import h11

from harness.recording.live import MOST_BODY_BYTES
from harness.wire.on_wire import Head, chunk

_MOST_HEAD_BYTES = 2**20
_READ_BYTES = 2**16
_RESET = struct.pack("ii", 1, 0)  # linger, for no time


class HungUp(Exception):
    """The child left before it had sent a whole request."""


class Connection:
    """It never times out: closing a connection just as a child reuses it would cost the child a call.

    h11 only reads the requests. It would change a reply's version, and the order and case of its headers.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._start_exchange()
        self.port: int = writer.get_extra_info("sockname")[1]
        self.method, self.target = "", ""
        self.headers: list[tuple[bytes, bytes]] = []
        with contextlib.suppress(OSError):  # each chunk is to arrive as it is sent
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _start_exchange(self) -> None:
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=_MOST_HEAD_BYTES)
        self.begun = False  # it is too late to choose another reply
        self._has_body = self._is_chunked = self._ends_by_closing = self._may_stay_open = False
        self._has_ended = False

    async def read_head(self) -> None:
        """Wait for the next request, and set `method`, `target` and `headers`."""
        self.method = ""
        head = await self._next_event()
        assert isinstance(head, h11.Request)
        self.method, self.target = head.method.decode(), head.target.decode("ascii")
        self.headers = list(head.headers)

    async def read_body(self) -> bytes:
        """Return the body, cut short once it is too large for the recorder to accept."""
        if self._http.they_are_waiting_for_100_continue:
            await self._send(Head("HTTP/1.1", 100, b"Continue", []).written())
        body = bytearray()
        while isinstance(event := await self._next_event(), h11.Data):
            if len(body) <= MOST_BODY_BYTES:
                body += event.data
        return bytes(body)

    async def wait_for_hang_up(self) -> None:
        """Return once the child has closed its end."""
        while await self._receive():
            pass

    async def send_head(self, head: Head) -> None:
        """Send a reply's status line and headers."""
        head = head.as_http_1(self.method)
        if self._http.their_http_version == b"1.0":  # it knows no chunks
            head = head.without(b"transfer-encoding")
        self.begun, self._has_body = True, head.has_body(self.method)
        self._is_chunked = self._has_body and head.is_chunked
        self._ends_by_closing = self._has_body and not head.is_chunked and head.length is None
        if head.version == "HTTP/1.0":
            self._may_stay_open = b"keep-alive" in head.get(b"connection")
        else:
            self._may_stay_open = b"close" not in head.get(b"connection")
        await self._send(head.written())

    async def send_piece(self, piece: bytes) -> None:
        """Send a piece of a reply's body."""
        if piece and self._has_body:
            await self._send(chunk(piece) if self._is_chunked else piece)

    async def send_end(self) -> None:
        """End the reply."""
        self._has_ended = True
        if self._is_chunked:
            await self._send(chunk(b""))

    def try_reuse(self) -> bool:
        """Get ready for another request, if both sides finished this one and neither wants to close."""
        if self._writer.is_closing() or not self._has_ended or self._ends_by_closing:
            return False
        if not self._may_stay_open or self._http.their_state in (h11.SEND_BODY, h11.MUST_CLOSE, h11.ERROR):
            return False
        unread, _ = self._http.trailing_data
        self._start_exchange()
        if unread:
            self._http.receive_data(unread)
        return True

    def detach(self) -> socket.socket:
        """Give the connection up, still open, as a blocking socket."""
        sock: socket.socket = self._writer.get_extra_info("socket").dup()
        self._writer.transport.abort()
        sock.setblocking(True)
        return sock

    def close(self) -> None:
        """Send what was written, and then hang up."""
        if self._ends_by_closing and not self._has_ended and not self._writer.is_closing():
            with contextlib.suppress(OSError):  # only a reset tells such a body from a whole one
                self._writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
        self._writer.close()

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            if not await self._receive():
                raise HungUp
        return event

    async def _receive(self) -> bool:
        try:
            data = await self._reader.read(_READ_BYTES)
        except OSError:
            return False
        if data:
            self._http.receive_data(data)
        return bool(data)

    async def _send(self, data: bytes) -> None:
        """A child that has left is no error: the reply may still be wanted for the recording."""
        if not self._writer.is_closing():
            with contextlib.suppress(OSError):
                self._writer.write(data)
                await self._writer.drain()
