"""Tells from a client's first bytes, without taking them, what it speaks."""

import re
import selectors
import socket
import time
from typing import Literal, NamedTuple

_REQUEST_LINE = re.compile(rb"([A-Z-]+) (\S+) HTTP/(\d)\.\d\r?\n")
_UNFINISHED_LINE = re.compile(rb"[A-Z-]{1,20}( \S*( [HTP/\d.]*\r?)?)?")
_TLS_HANDSHAKE = b"\x16\x03"
_SERVER_NAME, _ALPN = 0, 16
_MOST_BYTES = 2**16
_PAUSE, _MOST_PAUSES = 0.005, 400
# Windows has neither `poll` nor MSG_DONTWAIT.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_PEEK_NOW = socket.MSG_PEEK | getattr(socket, "MSG_DONTWAIT", 0)


class Greeting(NamedTuple):
    """How a connection begins. `nothing`: the client left, or kept silent."""

    kind: Literal["http", "http2", "tls", "socks", "other", "nothing"]
    method: str = ""
    target: str = ""
    server_name: str = ""
    offers: tuple[str, ...] = ()  # the protocols that it would speak inside TLS, if it says


def readable(sockets: list[socket.socket], seconds: float | None) -> list[object]:
    """Wait until some of the sockets have bytes to read, or have ended, and return those."""
    with _Selector() as waiting:
        for sock in sockets:
            waiting.register(sock, selectors.EVENT_READ)
        return [key.fileobj for key, _ in waiting.select(seconds)]


def greeting_of(client: socket.socket, seconds: float | None) -> Greeting:
    """Wait for the client to speak."""
    if not readable([client], seconds):
        return Greeting("nothing")
    for _ in range(_MOST_PAUSES):
        if not _is_unfinished(head := _peek(client)):
            break
        time.sleep(_PAUSE)
    return read_greeting(head)


def _peek(sock: socket.socket) -> bytes:
    try:
        return sock.recv(_MOST_BYTES, _PEEK_NOW)
    except OSError:
        return b""


def _is_unfinished(head: bytes) -> bool:
    if head and _TLS_HANDSHAKE.startswith(head[:2]):
        return len(head) < 5 + int.from_bytes(head[3:5])
    return len(head) < _MOST_BYTES and bool(_UNFINISHED_LINE.fullmatch(head))


def read_greeting(head: bytes) -> Greeting:
    """Return what these first bytes are."""
    if line := _REQUEST_LINE.match(head):
        return Greeting("http" if line[3] == b"1" else "http2", line[1].decode(), line[2].decode("latin-1"))
    if head.startswith(_TLS_HANDSHAKE):
        extensions = _extensions(head)
        names, offers = extensions.get(_SERVER_NAME, b"")[5:], []
        rest = extensions.get(_ALPN, b"")[2:]
        while rest:
            offer, rest = _counted(rest, 1)
            offers.append(offer.decode("latin-1"))
        return Greeting("tls", server_name=names.decode("latin-1").lower(), offers=tuple(offers))
    if head.startswith(b"\x05") and len(head) > 2 and len(head) == 2 + head[1]:  # RFC 1928, section 3
        return Greeting("socks")
    if len(head) == _MOST_BYTES and _UNFINISHED_LINE.fullmatch(head):  # a very long URL
        return Greeting("http")
    return Greeting("other" if head else "nothing")


def _extensions(hello: bytes) -> dict[int, bytes]:
    """Those of a ClientHello (RFC 8446, section 4.1.2), by number."""
    rest, found = hello[43:], {}
    for width in (1, 2, 1):  # the session, the ciphers and the compressions
        _, rest = _counted(rest, width)
    rest, _ = _counted(rest, 2)
    while rest:
        number = int.from_bytes(rest[:2])
        found[number], rest = _counted(rest[2:], 2)
    return found


def _counted(data: bytes, width: int) -> tuple[bytes, bytes]:
    """Split off a field that begins with its length."""
    end = width + int.from_bytes(data[:width])
    return data[width:end], data[end:]
