"""The socket guard: it stops whatever no hook caught, so that nothing goes live in silence."""

import contextlib
import errno
import re
import socket
import ssl
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn
from urllib.parse import urlsplit

from harness.host.audit import listening_to
from harness.host.sending import is_sending
from harness.models import Request
from harness.recording.problem import Problem
from harness.recording.recorder import Recorder
from harness.recording.traffic.advice import shown, way_round
from harness.recording.traffic.classify import is_websocket
from harness.recording.traffic.destinations import is_loopback
from harness.recording.traffic.telemetry import is_telemetry, is_telemetry_address
from harness.recording.unrecorded.websocket import blocked_websocket

_REQUEST_LINE = re.compile(rb"(GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS|CONNECT|PRI) (\S+) HTTP/\d")
_TLS_OFFERING_HTTP = re.compile(rb"\x16\x03.*?(\x08http/1\.1|\x00\x03\x02h2)", re.DOTALL)
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname")
# Some versions of these look a host up, to set it against the system's exceptions to its proxy.
_PROXY_CHECKS = {
    ("urllib.request", "_proxy_bypass_macosx_sysconf"),
    ("urllib.request", "proxy_bypass_registry"),
}
_WEBSOCKET_PACKAGES = ("websockets", "websocket")


class Guard:
    """Refuses a case's connections and HTTP requests that did not come through a hook."""

    def __init__(self, recorder: Recorder, on_passed: Callable[[int], None] = lambda fd: None) -> None:
        """`on_passed` hears of each socket that is about to connect."""
        self._recorder, self.on_passed = recorder, on_passed

    def auditing(self) -> contextlib.AbstractContextManager[None]:
        """Check each connection and each lookup of a host."""
        return listening_to(["socket.connect", *_LOOKUPS], self.audit)

    def patches(self) -> list[tuple[type, str, Any]]:
        """Return the attributes to set, so that the first bytes of each send are checked."""
        senders = [(socket.socket, "send"), (socket.socket, "sendall"), (ssl.SSLSocket, "send")]
        if hasattr(socket.socket, "sendmsg"):  # asyncio's `writelines`, since Python 3.12
            senders.append((socket.socket, "sendmsg"))
        return [(kind, name, self._checked(getattr(kind, name), name == "sendmsg")) for kind, name in senders]

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Check one of Python's audit events."""
        if event == "socket.connect":
            sock, address = arguments
            if sock.family in _INTERNET and sock.type == socket.SOCK_STREAM:
                self.check_host(_text(address[0]), address[1])
            self.on_passed(sock.fileno())
        # Offline, a lookup fails before any connection is tried, and the app could swallow that.
        # Our own lookups, for a recording or a download, run on threads that do not carry our mark.
        elif event in _LOOKUPS and arguments[0] and _text(arguments[0]) != socket.gethostname():
            host, port = _text(arguments[0]), arguments[1] if len(arguments) > 1 else None
            recorder, port = self._recorder, port if isinstance(port, int) and port else None
            if recorder.traffic.blocked.covers(host, port) or not (
                recorder.live or host in recorder.traffic.hosts_let_out
            ):
                self.check_host(host, port)

    def check_host(self, host: str, port: int | None) -> None:
        """Refuse a connection to this host, unless it is on loopback or let through."""
        recorder = self._recorder
        if is_sending() or recorder.scope() is None:
            return
        if recorder.traffic.blocked.covers(host, port):
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"{host} is under `block` in [tool.harness]")
        if is_loopback(host) or recorder.traffic.passthrough.covers_ip(host, port):
            return
        if port and recorder.traffic.own_servers.has(host, port):
            return
        if is_telemetry_address(host, port):
            raise ConnectionRefusedError("harness does not let telemetry out of a case")
        callers = _callers()
        if not _PROXY_CHECKS.isdisjoint(callers):  # it connects to nothing, and goes on as it does offline
            raise socket.gaierror(socket.EAI_NONAME, "harness looks no host up in replay")
        if any(module.partition(".")[0] in _WEBSOCKET_PACKAGES for module, _ in callers):
            self._refuse(blocked_websocket(host, port, ""))
        self._refuse(self._unrecordable("a connection", host, port))

    def _checked(self, send: Callable[..., Any], takes_many: bool) -> Callable[..., Any]:
        def checked_send(sock: socket.socket, data: Any, *flags: Any) -> Any:
            if sock.family in _INTERNET and not is_sending():
                if takes_many:
                    data = list(data)  # it may be an iterator
                self._check_bytes(sock, next(filter(len, data), b"") if takes_many else data)
            return send(sock, data, *flags)

        return checked_send

    def _check_bytes(self, sock: socket.socket, data: Any) -> None:
        """Catches HTTP on loopback, and on a connection that was open before the case began."""
        head = bytes(data[:8192]) if isinstance(data, bytes | bytearray | memoryview) else b""
        line = _REQUEST_LINE.match(head)
        if line is None and not _TLS_OFFERING_HTTP.match(head):
            return
        if self._recorder.scope() is None:
            self._recorder.unowned_sends += 1
            return
        host, port = sock.getpeername()[:2]
        if self._recorder.traffic.passthrough.covers_ip(host, port):
            return
        request = _request(line, head, host, port) if line else None
        if self._recorder.traffic.own_servers.has(host, port):
            is_for_model = request is not None and self._recorder.traffic.is_for_model_server(request)
            if not is_for_model:
                return
        if request and is_telemetry(request):
            raise ConnectionRefusedError("harness does not let telemetry out of a case")
        path = urlsplit(request.url).path if request else ""
        if request and is_websocket(request):
            self._refuse(blocked_websocket(host, port, path))
        self._refuse(self._unrecordable("an HTTP request", host, port, path))

    def _unrecordable(self, what: str, host: str, port: int | None, path: str = "") -> str:
        message = (
            f"Blocked {what} to {shown(host, port)}, made by a client that harness cannot record. "
            f"Send it through httpx, requests, urllib, aiohttp or boto3.{way_round(host, port, path)}"
        )
        return " ".join([message, *self._recorder.unhooked.values()])

    def _refuse(self, message: str) -> NoReturn:
        scope = self._recorder.scope()
        assert scope is not None
        self._recorder.refuse(scope, Problem(kind="blocked", message=message))


def _callers() -> list[tuple[str, str]]:
    """Return the module and the function of each frame of the calling thread."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return [(frame.f_globals.get("__name__", ""), frame.f_code.co_name) for frame in frames]


def _request(line: re.Match[bytes], head: bytes, host: str, port: int) -> Request:
    fields = (
        field.partition(": ") for field in head.partition(b"\r\n\r\n")[0].decode("latin-1").split("\r\n")
    )
    headers = {name.lower(): value for name, _, value in fields}
    url = f"http://{headers.get('host') or f'{host}:{port}'}{line[2].decode('latin-1')}"
    return Request(line[1].decode(), url, headers, b"")


def _text(host: str | bytes) -> str:
    return host.decode("latin-1") if isinstance(host, bytes) else str(host)
