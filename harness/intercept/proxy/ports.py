"""The proxy's ports on loopback, and what each stands for."""

import os
import socket
import threading
from collections.abc import Callable

from harness.host.sending import sending


class ProxyPorts:
    """Opens each when it is first asked for, and passes its listener to `on_opened`."""

    def __init__(self, on_opened: Callable[[socket.socket], None]) -> None:
        self._on_opened = on_opened
        self.origins: dict[int, str] = {}  # the upstream of each port that a base-URL variable names
        self.stand_ins: set[int] = set()  # those that a tunnel has opened for one connection
        self._general: dict[bool, int] = {}  # those that HTTP_PROXY names, by whether a case's child has it
        self._listeners: list[socket.socket] = []
        self._lock = threading.Lock()

    def for_origin(self, origin: str) -> int:
        """Return the port that stands for an upstream."""
        with self._lock:
            for port, known in self.origins.items():
                if known == origin:
                    return port
            port = self._open()
            self.origins[port] = origin
            return port

    def general(self, *, is_a_cases: bool) -> int:
        """Return the port for HTTP_PROXY. The children of imports and shared fixtures have their own."""
        with self._lock:
            if is_a_cases not in self._general:
                self._general[is_a_cases] = self._open()
            return self._general[is_a_cases]

    def is_general(self, port: int) -> bool:
        """Return whether a port is one that HTTP_PROXY names."""
        return port in self._general.values()

    def may_serve_unmarked_test(self, port: int) -> bool:
        """Return whether a test is running, and the port is that of children which any test may use."""
        return port == self._general.get(False) and "PYTEST_CURRENT_TEST" in os.environ

    def has(self, port: int) -> bool:
        """Return whether the proxy listens on a port of 127.0.0.1."""
        return port in self.origins or self.is_general(port)

    def _open(self) -> int:
        with sending():  # or it would count as a server of the app's
            listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._listeners.append(listener)
        self._on_opened(listener)
        port: int = listener.getsockname()[1]
        return port

    def close(self) -> None:
        """Close them all."""
        for listener in self._listeners:
            listener.close()
