"""Asks Linux what listens on a port. Its tables in /proc take far longer to read."""

import contextlib
import socket
import struct
import sys
from collections.abc import Iterator

# From the kernel's netlink.h, sock_diag.h and inet_diag.h.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST_FOR_ALL, _DONE = 4, 20, 0x301, 3
_LISTENING = 1 << 10
_HEAD = struct.Struct("=IHH8x")  # length, type and flags
_REQUEST = struct.Struct("=BB2xI48x")  # family, protocol and states
# Its port, and then the cookie and the inode. The kernel never gives another socket the same cookie.
_SOCKET = struct.Struct("!4xH38xQ16xI")

SocketId = tuple[int, int]


def is_surely_closed(port: int) -> bool:
    """Return whether the system says that no TCP socket listens on a port. It does not try to connect."""
    return sockets_listening_on(port) == set()


def sockets_listening_on(port: int) -> set[SocketId] | None:
    """Return the TCP sockets that listen on a port, or None if the system does not say."""
    if sys.platform != "linux":
        return None
    try:
        listening = [*_listening(socket.AF_INET), *_listening(socket.AF_INET6)]
    except (OSError, struct.error):
        return None
    return {(cookie, inode) for its_port, cookie, inode in listening if its_port == port}


def _listening(family: int) -> Iterator[tuple[int, int, int]]:
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, _LISTENING)
    # The built-in class, since a plugin such as pytest-socket replaces `socket.socket`.
    kernel = socket.SocketType(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)
    with contextlib.closing(kernel):
        kernel.send(_HEAD.pack(_HEAD.size + len(request), _BY_FAMILY, _REQUEST_FOR_ALL) + request)
        while True:
            messages, start = kernel.recv(2**16), 0
            while start < len(messages):
                length, kind, _ = _HEAD.unpack_from(messages, start)
                if kind != _BY_FAMILY:
                    # The end carries an error's number, as when the kernel was built without this.
                    if kind != _DONE or any(messages[start + _HEAD.size : start + length]):
                        raise OSError("the kernel does not list its sockets")
                    return
                yield _SOCKET.unpack_from(messages, start + _HEAD.size)
                start += length
