"""Answers a replay's DNS queries. Offline, a child would else fail at the lookup, and never connect."""

import socket
import struct
import threading
from typing import NamedTuple

from harness.intercept.seal.address import Address

# Routed nowhere since RFC 7526, and yet public to an app that refuses to fetch from private addresses.
_NETWORK, _HOSTS = "192.88.99.", 254
_A, _AAAA = 1, 28
_HEAD = 12  # bytes
_ANSWERED, _NO_SUCH_NAME = 0x8180, 0x8183
_FORWARD_SECONDS = 5


class Query(NamedTuple):
    """A DNS query for one name (RFC 1035, section 4.1)."""

    name: str
    type: int
    head: bytes  # up to the end of its question

    @classmethod
    def read(cls, message: bytes) -> "Query":
        """Return the query in a message."""
        labels, at = [], _HEAD
        while size := int.from_bytes(message[at : at + 1]):
            labels.append(message[at + 1 : at + 1 + size].decode("latin-1").lower())
            at += 1 + size
        return cls(".".join(labels), int.from_bytes(message[at + 1 : at + 3]), message[: at + 5])

    @property
    def is_for_address(self) -> bool:
        return self.type in (_A, _AAAA)

    def answer(self, ip: str | None) -> bytes:
        """Return a reply that gives the name one IPv4 address or, with None, says that it is unknown."""
        records = []
        if ip and self.type == _A:
            records.append(struct.pack("!HHHIH", 0xC000 + _HEAD, _A, 1, 0, 4) + socket.inet_aton(ip))
        counts = struct.pack("!5H", _ANSWERED if ip else _NO_SUCH_NAME, 1, len(records), 0, 0)
        return b"".join([self.head[:2], counts, self.head[_HEAD:], *records])


class Names:
    """Gives each name an address by which the seal will know it again."""

    def __init__(self) -> None:
        self._ips: dict[str, str] = {}  # by name, the least recently asked for first
        self._lock = threading.Lock()

    def ip_for(self, name: str) -> str:
        """Return a name's address. When all are taken, the oldest is used again."""
        with self._lock:
            ips = self._ips
            if name not in ips:
                ips[name] = f"{_NETWORK}{len(ips) + 1}" if len(ips) < _HOSTS else ips.pop(next(iter(ips)))
            ips[name] = ips.pop(name)
            return ips[name]

    def name_at(self, ip: str) -> str | None:
        """Return the name that was given this address, if any was."""
        with self._lock:
            return next((name for name, given in self._ips.items() if given == ip), None)


def forward(message: bytes, name_server: Address) -> bytes:
    """Return the real name server's reply. Raises `OSError`."""
    with socket.socket(
        socket.AF_INET6 if ":" in name_server.ip else socket.AF_INET, socket.SOCK_DGRAM
    ) as sock:
        sock.settimeout(_FORWARD_SECONDS)
        sock.connect(name_server)
        sock.send(message)
        return sock.recv(2**16)
