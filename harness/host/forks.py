"""Carries a forked process's refusals to its parent, since nobody reads the fork's copy of the ledger."""

import contextlib
import os
import socket
from collections.abc import Iterator


class Forks:
    """A socket pair that a fork inherits."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._ends: tuple[socket.socket, ...] = ()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Keep the sockets open, where the system can fork at all."""
        if hasattr(os, "fork"):
            self._ends = socket.socketpair(type=socket.SOCK_DGRAM)
        for end in self._ends:
            end.setblocking(False)
        try:
            yield
        finally:
            ends, self._ends = self._ends, ()
            for end in ends:
                end.close()

    def is_fork(self) -> bool:
        """Return whether the calling process was forked from the run's."""
        return os.getpid() != self._pid

    def tell_parent(self, message: str) -> None:
        """Send a refusal's message from a fork."""
        if self._ends:
            with contextlib.suppress(OSError):  # full: the parent has plenty to hear already
                os.write(self._ends[1].fileno(), message[:1000].encode())

    def messages(self) -> Iterator[str]:
        """Yield what forks have sent since the last look."""
        with contextlib.suppress(BlockingIOError):
            while self._ends:
                yield self._ends[0].recv(4096).decode()
