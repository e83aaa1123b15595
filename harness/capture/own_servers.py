"""The servers that this run has started, here or in a child. They are code under test, and never recorded."""

import contextlib
import functools
import os
import socket
from typing import Any
from urllib.parse import urlsplit

from harness.capture.destinations import is_loopback
from harness.capture.sending import is_sending

_ANY_ADDRESS = ("", "0.0.0.0", "::")
_FIRST_CHOSEN_PORT = 32768  # from here up, the system picks one


@functools.lru_cache(1024)
def address_of(url: str) -> tuple[str, int]:
    """Return a URL's host and port."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    return "", 0


def steady_url(url: str) -> str:
    """Return an own server's URL without a port that will differ on the next run."""
    parts = urlsplit(url)
    return parts._replace(netloc="own-server").geturl() if address_of(url)[1] >= _FIRST_CHOSEN_PORT else url


class OwnServers:
    """`controller` is the process that started this one, when it is one of several workers."""

    def __init__(self, controller: int | None = None) -> None:
        self._controller = controller
        self._bound: dict[
            int, set[str]
        ] = {}  # by port. It stays once closed: that is how a free one is found
        self._own: set[int] = set()  # ports on which another process of the run listens
        self._checked: set[int] = set()  # ports on which the controller and the other workers do not
        self.spawns = 0
        self._childless_at = 0  # the number of spawns when no child was left

    def patches(self) -> list[tuple[type, str, Any]]:
        """Return the attributes to set, so that this process's own ports are seen."""
        bind = socket.socket.bind

        def noted_bind(sock: socket.socket, address: Any) -> None:
            bind(sock, address)
            is_tcp = sock.type == socket.SOCK_STREAM and sock.family in (socket.AF_INET, socket.AF_INET6)
            if is_tcp and not is_sending():
                host, port = sock.getsockname()[:2]
                self._bound.setdefault(port, set()).add(host)

        return [(socket.socket, "bind", noted_bind)]

    def has(self, host: str, port: int) -> bool:
        """Return whether the run itself listens at this address."""
        if not (self._bound or self.spawns or self._controller):
            return False
        bound = self._bound.get(port, ())
        if host in bound:
            return True
        if not is_loopback(host):
            return False
        if bound and (host in ("localhost", *_ANY_ADDRESS) or any(each in _ANY_ADDRESS for each in bound)):
            return True
        if port not in self._own and self._child_listens(port):
            self._own.add(port)
        return port in self._own

    def _child_listens(self, port: int) -> bool:
        root, spawns = os.getpid(), self.spawns
        if self._controller and port not in self._checked:
            self._checked.add(port)
            root = self._controller
        elif spawns == self._childless_at:
            return False
        import psutil

        with contextlib.suppress(psutil.Error):
            top = psutil.Process(root)
            family = [each for each in (top, *top.children(recursive=True)) if each.pid != os.getpid()]
            if not family:
                self._childless_at = spawns
            for process in family:
                with contextlib.suppress(psutil.Error):  # it has ended, or belongs to another user
                    listeners = (c for c in process.net_connections("tcp") if c.status == psutil.CONN_LISTEN)
                    if any(listener.laddr and listener.laddr.port == port for listener in listeners):
                        return True
        return False
