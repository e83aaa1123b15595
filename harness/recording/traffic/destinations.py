"""This machine's addresses, and those that a setting lists."""

import contextlib
import ipaddress
import socket
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import urlsplit

from harness.host.sending import sending


@lru_cache(256)
def is_loopback(host: str) -> bool:
    """Return whether a host is this machine."""
    if host == "localhost" or host.endswith(".localhost") or not host:
        return True
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback or address.is_unspecified


@lru_cache(256)
def is_this_machine(host: str) -> bool:
    """Return whether a host is this machine, by loopback, by its name or by an address that it has."""
    if is_loopback(host) or host == socket.gethostname().lower():
        return True
    try:
        family = socket.AF_INET6 if ipaddress.ip_address(host).version == 6 else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as sock:
            sock.bind((host, 0))
    except (OSError, ValueError):
        return False
    return True


class Addresses:
    """`host:port`, or `host` for every port. The names of loopback stand for one another."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._allowed: set[tuple[str, int | None]] = set()
        for address in addresses:
            parts = urlsplit(f"//{address.removesuffix(':*')}")
            self._allowed.add((_canonical(parts.hostname or ""), parts.port))

    def __bool__(self) -> bool:
        return bool(self._allowed)

    def hosts(self, port: int | None) -> list[str]:
        """Return the hosts that are listed on this port, or on any when it is None."""
        return [host for host, allowed in self._allowed if port is None or allowed in (None, port)]

    def covers(self, host: str, port: int | None) -> bool:
        """Return whether a host and port are listed."""
        return _canonical(host) in self.hosts(port)

    def names_port(self, host: str, port: int) -> bool:
        """Return whether a host is listed with this very port."""
        return (_canonical(host), port) in self._allowed

    def covers_ip(self, ip: str, port: int | None) -> bool:
        """Do as `covers` does for a connection, which is made to the address that a name was looked up as."""
        if self.covers(ip, port):
            return True
        for name in self.hosts(port):
            with sending(), contextlib.suppress(OSError, UnicodeError):
                if any(found[4][0] == ip for found in socket.getaddrinfo(name, port)):
                    return True
        return False

    def covers_url(self, url: str) -> bool:
        """Return whether a URL is listed."""
        parts = urlsplit(url)
        return self.covers(parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))


def _canonical(host: str) -> str:
    return "localhost" if host in ("127.0.0.1", "::1") else host.lower()
