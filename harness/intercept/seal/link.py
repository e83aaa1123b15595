"""What a pytest process and its supervisor share: messages, and a board that is read without asking."""

import marshal
import mmap
import socket
from typing import Any, Literal

# What pytest tells its supervisor. expect: divert it even if nothing listens, since it may be recorded.
# carry: join the diverted connection that comes with the message to where it was bound. A POST
# may be for a model, so at one the connection can be handed back.
Order = Literal["let go", "refuse", "divert", "expect", "carry", "carry until a POST"]
Mode = Literal["idle", "live", "replay"]
_MODES: tuple[Mode, ...] = ("idle", "live", "replay")
_SLOTS = 4096


class Link:
    """Whole messages of plain values, each with a descriptor if need be. Any thread may send."""

    def __init__(self, end: socket.socket) -> None:
        self.end = end

    def send(self, *message: Any, fd: int | None = None) -> None:
        """Send a message. The caller keeps its own copy of the descriptor."""
        plain = [tuple(part) if isinstance(part, tuple) else part for part in message]
        socket.send_fds(self.end, [marshal.dumps(plain)], [] if fd is None else [fd])

    def receive(self) -> tuple[list[Any], int | None]:
        """Wait for a message and its descriptor. The message is empty once the other side has gone."""
        rights = socket.CMSG_SPACE(4)
        try:
            data, passed, _, _ = self.end.recvmsg(4096, rights, socket.MSG_CMSG_CLOEXEC)
        except ConnectionError:
            return [], None
        return marshal.loads(data) if data else [], memoryview(passed[0][2]).cast("i")[0] if passed else None


class Board:
    """Shared memory. Native code may connect while it holds the GIL, and then pytest cannot be asked."""

    SIZE = 4 * (1 + _SLOTS)

    def __init__(self, fd: int) -> None:
        self._slots = memoryview(mmap.mmap(fd, self.SIZE)).cast("I")

    @property
    def mode(self) -> Mode:
        """`idle` while the pytest process's own connections are no case's."""
        return _MODES[self._slots[0]]

    @mode.setter
    def mode(self, mode: Mode) -> None:
        self._slots[0] = _MODES.index(mode)

    def vouch(self, thread: int, fd: int) -> None:
        """Note that the socket guard has passed the connection that this thread is about to make."""
        self._slots[1 + fd % _SLOTS] = thread

    def take_voucher(self, thread: int, fd: int) -> bool:
        """Return whether a connection was vouched for. That counts once."""
        is_vouched = self._slots[1 + fd % _SLOTS] == thread
        self.vouch(0, fd)
        return is_vouched
