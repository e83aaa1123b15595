"""A child process's connection to the proxy: HTTP/1.1 over asyncio's streams."""

import asyncio
import contextlib
import socket
from collections.abc import Sequence
from http.client import responses

import h11

from harness.capture.live import MOST_BODY_BYTES

_MOST_HEAD_BYTES = 2**20
_READ_BYTES = 2**16


class HungUp(Exception):
    """The child left before it had sent a whole request."""


class Connection:
    """It never times out: closing a connection just as a child reuses it would cost the child a call."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=_MOST_HEAD_BYTES)
        self.port: int = writer.get_extra_info("sockname")[1]
        self.method, self.target = "", ""
        self.headers: list[tuple[bytes, bytes]] = []
        with contextlib.suppress(OSError):  # each chunk is to arrive as it is sent
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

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
            await self._send(h11.InformationalResponse(status_code=100, headers=[], reason=b"Continue"))
        body = bytearray()
        while isinstance(event := await self._next_event(), h11.Data):
            if len(body) <= MOST_BODY_BYTES:
                body += event.data
        return bytes(body)

    async def wait_for_hang_up(self) -> None:
        """Return once the child has closed its end."""
        while await self._receive():
            pass

    @property
    def begun(self) -> bool:
        """Whether it is too late to choose another reply."""
        return self._http.our_state not in (h11.IDLE, h11.SEND_RESPONSE)

    async def send_head(self, status: int, headers: Sequence[tuple[str, str]]) -> None:
        """Send a reply's status and headers."""
        raw = [(name.encode(), value.encode()) for name, value in headers]
        await self._send(h11.Response(status_code=status, headers=raw, reason=responses.get(status, "")))

    async def send_chunk(self, chunk: bytes) -> None:
        """Send a piece of a reply's body."""
        if chunk and self.method != "HEAD":
            await self._send(h11.Data(data=chunk))

    async def send_end(self) -> None:
        """End the reply."""
        await self._send(h11.EndOfMessage())

    def try_reuse(self) -> bool:
        """Get ready for another request, if both sides finished this one and neither wants to close."""
        if self._writer.is_closing() or set(self._http.states.values()) != {h11.DONE}:
            return False
        self._http.start_next_cycle()
        return True

    def close(self) -> None:
        """Send what was written, and then hang up."""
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

    async def _send(self, event: h11.Event) -> None:
        """A child that has left is no error: the reply may still be wanted for the recording."""
        data = self._http.send(event)
        if data and not self._writer.is_closing():
            with contextlib.suppress(OSError):
                self._writer.write(data)
                await self._writer.drain()
