"""Keeps an audited test off the network, and away from any model, where vcrpy would let it through."""

import contextlib
import errno
import functools
import os
import re
import socket
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

from harness.host.audit import listening_to
from harness.host.patches import Patches
from harness.providers.routes import is_model_url
from harness.recording.traffic.destinations import is_this_machine
from harness.recording.traffic.own_servers import OwnServers

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_REQUEST_LINE = re.compile(rb"(GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS|CONNECT) (\S+) HTTP/\d")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_NO_PROXY = "http://127.0.0.1:0"  # nothing can listen there
_ENV_POSITION = 10  # among the arguments of `Popen`


class Offline:
    """Local services, such as a database, stay in reach: the project's tests need them as they are."""

    def __init__(self, controller: int | None) -> None:
        """`controller` is the process that started this one, when it is one of several workers."""
        self.blocked: list[str] = []  # the hosts that were refused
        self.is_in_test = False  # or a child may be one of xdist's workers
        self._own_servers = OwnServers(controller)

    @contextlib.contextmanager
    def guarding(self) -> Iterator[None]:
        """Refuse what would leave the machine, or reach a model on it."""
        events = ["socket.connect", "socket.getaddrinfo", "socket.gethostbyname"]
        with Patches() as patches, listening_to(events, self.check_event):
            patches.set(self._own_servers.patches())
            for name in ("send", "sendall"):
                patches.set([(socket.socket, name, self._checked(getattr(socket.socket, name)))])
            patches.set([(subprocess.Popen, "__init__", self._without_network(subprocess.Popen.__init__))])
            yield

    def check_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Refuse a connection to another machine, and a lookup of one."""
        host = arguments[0]
        if event == "socket.connect":
            sock, address = arguments
            if sock.family not in _INTERNET or sock.type != socket.SOCK_STREAM:
                return
            host = address[0]
        if host and not is_this_machine(os.fsdecode(host).lower()):
            self._refuse(os.fsdecode(host))

    def _checked(self, send: Callable[..., Any]) -> Callable[..., Any]:
        def checked_send(sock: socket.socket, data: Any, *flags: Any) -> Any:
            if sock.family in _INTERNET and isinstance(data, bytes | bytearray | memoryview):
                line = _REQUEST_LINE.match(bytes(data[:8192]))
                if line:
                    self._check_request(sock, line[1].decode(), line[2].decode("latin-1"))
            return send(sock, data, *flags)

        return checked_send

    def _check_request(self, sock: socket.socket, method: str, target: str) -> None:
        """A local model is live too, and a local gateway or proxy leads to a paid one."""
        host, port = sock.getpeername()[:2]
        is_for_proxy = method == "CONNECT" or "://" in target.partition("?")[0]
        is_for_model = method == "POST" and is_model_url(f"http://localhost{target}")
        if (is_for_proxy or is_for_model) and not self._own_servers.has(host, port):
            self._refuse(f"{host}:{port}")

    def _refuse(self, host: str) -> None:
        self.blocked.append(host)
        raise ConnectionRefusedError(errno.ECONNREFUSED, f"harness audit is offline, and refused {host}")

    def _without_network(self, start: Callable[..., None]) -> Callable[..., None]:
        """Give each child a proxy that refuses everything."""

        @functools.wraps(start)
        def start_offline(process: Any, *arguments: Any, **options: Any) -> None:
            self._own_servers.spawns += 1
            if self.is_in_test and len(arguments) <= _ENV_POSITION:
                proxies = dict.fromkeys(_PROXY_VARIABLES, _NO_PROXY)
                proxies["no_proxy"] = "localhost,127.0.0.1,::1"
                given = options.get("env")
                environment = dict(os.environ if given is None else given)
                environment |= proxies | {name.upper(): value for name, value in proxies.items()}
                options["env"] = environment | {"NODE_USE_ENV_PROXY": "1"}
            start(process, *arguments, **options)

        return start_offline
