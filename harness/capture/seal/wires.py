"""The supervisor's sockets: connecting a held caller to us, and joining two connections."""

import _thread
import contextlib
import errno
import os
import socket
from collections import deque

from harness.capture.seal import caller, kernel
from harness.capture.seal.caller import Address
from harness.capture.seal.kernel import Held

_CONNECT_SECONDS = 30
_READ_BYTES = 2**18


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


def connect(address: Address) -> socket.socket:
    """Return a connection to an address."""
    with contextlib.ExitStack() as on_error:
        sock = on_error.enter_context(socket.socket(socket.AF_INET6 if ":" in address.ip else socket.AF_INET))
        sock.settimeout(_CONNECT_SECONDS)
        sock.connect(address)
        on_error.pop_all()
    return sock


def carry(one: socket.socket, other: socket.socket) -> None:
    """Pass bytes both ways until both sides have finished, and close them."""
    with one, other:
        for sock in (one, other):
            sock.setblocking(True)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (busy := _thread.allocate_lock()).acquire()

        def pour_out() -> None:
            _pour(one, other)
            busy.release()

        _thread.start_new_thread(pour_out, ())
        _pour(other, one)
        busy.acquire()


def _pour(source: socket.socket, sink: socket.socket) -> None:
    how = socket.SHUT_RDWR
    with contextlib.suppress(OSError):
        while data := source.recv(_READ_BYTES):
            sink.sendall(data)
        how = socket.SHUT_WR  # the other way may go on
    with contextlib.suppress(OSError):
        sink.shutdown(how)
