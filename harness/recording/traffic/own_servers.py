"""The servers that this run or a child has started. They are code under test, unless named as models."""

import contextlib
import functools
import os
import socket
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from harness.host.listeners import SocketId, sockets_listening_on
from harness.host.off_loop import off_loop
from harness.host.sending import is_sending, sending
from harness.models import Request
from harness.recording.traffic.destinations import is_this_machine

RUN_VARIABLE = "HARNESS_CONTROLLER"  # holds the id of the pytest process, and all that it starts inherit it
_ANY_ADDRESS = ("", "0.0.0.0", "::")
_FIRST_CHOSEN_PORT = 32768  # from here up, the system picks one


@functools.lru_cache(1024)
def address_of(url: str) -> tuple[str, int]:
    """Return a URL's host and port."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    return "", 0


def steadied(request: Request) -> Request:
    """Return a request to an own server without a port that will differ on the next run."""
    if address_of(request.url)[1] < _FIRST_CHOSEN_PORT:
        return request
    url = urlsplit(request.url)._replace(netloc="own-server").geturl()
    return replace(request, url=url, headers=request.headers | {"host": "own-server"})


class OwnServers:
    """`controller` is the process that started this one, when it is one of several workers."""

    def __init__(self, controller: int | None = None) -> None:
        self._controller = controller
        # By port. It stays once closed: that is how a free one is found.
        self._bound: dict[int, set[str]] = {}
        self._own: set[int] = set()  # ports on which another process of the run listens
        self._checked: set[int] = set()  # ports on which the controller and the other workers do not
        # By port: the sockets there that no process of the run held, and the number of spawns by then.
        self._strangers: dict[int, tuple[set[SocketId], int]] = {}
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
        if not is_this_machine(host):
            return False
        if bound and (host in ("localhost", *_ANY_ADDRESS) or any(each in _ANY_ADDRESS for each in bound)):
            return True
        return self._child_listens(port)

    def _child_listens(self, port: int) -> bool:
        if port not in self._own and self._find_listener(port):
            self._own.add(port)
        return port in self._own

    @off_loop
    def _find_listener(self, port: int) -> bool:
        root, spawns = os.getpid(), self.spawns
        if self._controller and port not in self._checked:
            self._checked.add(port)
            root = self._controller
        elif spawns == self._childless_at:
            return False
        # Asking each process costs ten times as much as the call, and a program may send thousands.
        sockets = sockets_listening_on(port)
        if sockets == set() or self._strangers.get(port) == (sockets, spawns):
            return False
        import psutil

        with unreadable_process():
            family = [each for each in family_of(psutil.Process(root)) if each.pid != os.getpid()]
            if not family:
                self._childless_at = spawns
            for process in family:
                with unreadable_process():
                    listeners = (c for c in process.net_connections("tcp") if c.status == psutil.CONN_LISTEN)
                    if any(listener.laddr and listener.laddr.port == port for listener in listeners):
                        return True
            if sockets:
                self._strangers[port] = sockets, spawns
        return False


def unreadable_process() -> contextlib.AbstractContextManager[None]:
    """Pass over a process that has ended, or that the system will not show.

    On macOS, psutil lets some failures of `sysctl` out as they are, or as a `SystemError`.
    """
    import psutil

    return contextlib.suppress(psutil.Error, OSError, SystemError)


def family_of(top: Any) -> set[Any]:
    """Return a process and its descendants, with those whose parent has gone, as after `sh -c "server &"`."""
    import psutil

    family = {top, *top.children(recursive=True)}
    ids = {str(each.pid) for each in family}
    for process in set(psutil.process_iter()) - family:
        with unreadable_process():
            if process.create_time() >= top.create_time() and process.environ().get(RUN_VARIABLE) in ids:
                family.add(process)
    return family


def is_closed(host: str, port: int) -> bool:
    """Return whether nothing listens at a loopback address."""
    try:
        with sending():
            socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return True
    return False
