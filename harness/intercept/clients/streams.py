"""A live or a recorded body, for the clients that take one as an iterator: httpx and lm15."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NoReturn

from harness.models import Response
from harness.recording.live import LiveCall


@dataclass(frozen=True)
class Errors:
    """A client's exceptions for a failed call."""

    module: ModuleType
    base: type[Exception]
    timeouts: tuple[type[Exception], ...]
    cut: type[Exception]

    def end(self, call: LiveCall, error: BaseException) -> None:
        """End a live call as the client's error says."""
        if isinstance(error, asyncio.CancelledError) or type(error).__name__ == "Cancelled":  # trio's
            call.end("cancelled")
        elif isinstance(error, self.timeouts):
            call.end("timeout", error)
        elif isinstance(error, self.base):
            call.end("cut" if call.begun else "connect", error)
        else:
            call.discard()

    def fail(self, reply: Response) -> NoReturn:
        """Raise what the client raised then, or its nearest kin when another client made the recording."""
        ending, error = reply.ending, reply.error
        kin = {"timeout": self.module.ReadTimeout, "connect": self.module.ConnectError, "cut": self.cut}
        if ending not in kin:
            reply.overrun()
        kind = getattr(self.module, error.type, None) if error else None
        if not (isinstance(kind, type) and issubclass(kind, self.base)):
            kind = kin[ending]
        raise kind(error.message if error else ending)


async def await_head(reply: Response) -> None:
    """Yield as a real call does, so that an app's other tasks run and its timeouts can fire."""
    import anyio.lowlevel

    await anyio.lowlevel.checkpoint()
    if reply.status is None:
        await _await_cancel(reply)


async def _await_cancel(reply: Response) -> None:
    import anyio

    if reply.ending == "cancelled":
        with anyio.move_on_after(reply.patience):
            await anyio.Event().wait()


class Played:
    """A recorded body, which ends as it did then."""

    def __init__(self, reply: Response, pieces: Sequence[bytes], errors: Errors) -> None:
        self._reply, self._pieces, self._errors = reply, pieces, errors

    def __iter__(self) -> Iterator[bytes]:
        yield from self._pieces
        if self._reply.ending != "complete":
            self._errors.fail(self._reply)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._pieces:
            yield piece
        if self._reply.ending != "complete":
            await _await_cancel(self._reply)
            self._errors.fail(self._reply)


class Teed:
    """A live body. `pieces` is the client's own iterator of it, and `close` closes it. Both may be async."""

    def __init__(self, call: LiveCall, pieces: Any, close: Callable[[], Any], errors: Errors) -> None:
        self._call, self._pieces, self._close = call, pieces, close
        self._on_error: Callable[[BaseException], None] = lambda error: errors.end(call, error)

    def __iter__(self) -> Iterator[bytes]:
        while piece := self._call.read(self._next, self._on_error):
            yield piece

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while piece := await self._call.read_async(self._next_async, self._on_error):
            yield piece

    def _next(self) -> bytes:
        return next(filter(None, self._pieces), b"")  # HTTP/2 has empty frames

    async def _next_async(self) -> bytes:
        async for piece in self._pieces:
            if piece:
                return bytes(piece)
        return b""

    def close(self) -> None:
        try:
            if self._call.drain and not self._call.is_over:
                for _ in self:
                    pass
        finally:
            self._call.end("abandoned")
            self._close()

    async def aclose(self) -> None:
        try:
            if self._call.drain and not self._call.is_over:
                async for _ in self:
                    pass
        finally:
            self._call.end("abandoned")
            await self._close()
