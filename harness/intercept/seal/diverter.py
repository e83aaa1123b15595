"""Connects a held caller to the supervisor, in place of where it was bound."""

import contextlib
import errno
import os
import socket
from collections import deque

from harness.intercept.seal import caller, kernel
from harness.intercept.seal.address import Address
from harness.intercept.seal.kernel import Held

_CONNECT_SECONDS = 30


class Diverter:
    """Connects the caller's own socket where that could be borrowed, and else puts one in its place."""

    def __init__(self, listener: int) -> None:
        self._listener = listener
        self._inodes: deque[int] = deque(maxlen=1024)

    def has_diverted(self, held: Held) -> bool:
        """Return whether the socket is connected to us. Some clients ask again to learn how it went."""
        return caller.inode_of(held) in self._inodes.copy()

    def point(self, held: Held, theirs: socket.socket | None, address: Address) -> None:
        """Point a datagram socket at an address of ours, and end the call."""
        self._connect(held, theirs, address, caller.flags_of(held))
        kernel.answer(self._listener, held, 0)

    def accept(self, held: Held, theirs: socket.socket | None) -> socket.socket:
        """Connect a stream socket to us, end the call, and return our end."""
        flags = caller.flags_of(held)
        with socket.socket() as door:
            door.bind(("127.0.0.1", 0))
            door.listen()
            door.settimeout(_CONNECT_SECONDS)
            port = self._connect(held, theirs, Address(*door.getsockname()), flags)
            while (accepted := door.accept())[1][1] != port:
                accepted[0].close()
        self._inodes.append(caller.inode_of(held))
        kernel.answer(self._listener, held, errno.EINPROGRESS if flags & os.O_NONBLOCK else 0)
        return accepted[0]

    def _connect(self, held: Held, theirs: socket.socket | None, address: Address, flags: int) -> int:
        """Return the caller's port. Our copy of its socket is closed, or we would never see it hang up."""
        with theirs or socket.socket(*caller.protocol_of(held) or ()) as sock:
            ip = address.ip
            if sock.family == socket.AF_INET6:
                with contextlib.suppress(OSError):  # too late for a socket that is bound
                    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
                ip = f"::ffff:{ip}"
            if (error := sock.connect_ex((ip, address.port))) not in (0, errno.EINPROGRESS):
                raise OSError(error, os.strerror(error))
            if theirs is None:
                kernel.put_socket(self._listener, held, sock, flags)
            port: int = sock.getsockname()[1]
            return port
