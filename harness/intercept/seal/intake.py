"""Decides of a diverted connection, by its first bytes: record it, carry it on, or refuse it by name."""

import contextlib
import functools
import ipaddress
import socket
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, NoReturn

from harness.errors import CallRefused, Halt
from harness.intercept.network.refusals import refuse_elsewhere
from harness.intercept.seal.address import Address
from harness.intercept.seal.diverted import Diverted
from harness.intercept.seal.greeting import Greeting, greeting_of
from harness.intercept.seal.names import Names
from harness.intercept.seal.watch import Watch
from harness.providers.routes import is_model_url
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.recording.traffic.advice import KEEP_OUT, shown, way_round
from harness.recording.traffic.own_servers import address_of
from harness.recording.traffic.telemetry import is_telemetry_address
from harness.recording.traffic.upstreams import origin_of

TUNNEL_IS_OPEN = b"HTTP/1.1 200 Connection established\r\n\r\n"
_WEB_PORTS = (80, 443)  # where a client may connect long before it speaks
_SILENCE_SECONDS = 2.0
_GRPC = f"it is gRPC or HTTP/2, which cannot be recorded. Use the client's REST transport. {KEEP_OUT}"
_UNTRUSTED = (
    "it did not accept the run's certificate. It must be passed SSL_CERT_FILE or NODE_EXTRA_CA_CERTS, and "
    "use no trust store of its own. Or give it its model's address in a base-URL variable."
)


class Asker(NamedTuple):
    """Who made a connection."""

    call: int
    watch: Watch | None
    pid: int
    program: str  # empty for native code in the pytest process

    @property
    def scope(self) -> Scope | None:
        return self.watch.scope if self.watch else None

    def settle(self) -> None:
        """Let its case end."""
        if self.watch:
            self.watch.settled(self.call)


@contextlib.contextmanager
def refusing(recorder: Recorder, watch: Watch | None) -> Iterator[None]:
    """End the work on a connection at a refusal, which is in the ledger. Put a fault of ours there too."""
    with contextlib.suppress(CallRefused, Halt):
        try:
            yield
        except CallRefused:
            raise
        except Exception as error:
            message = f"harness itself failed on a connection ({error!r}). Please report it."
            refuse_elsewhere(recorder, watch.scope if watch else None, message)


class Intake:
    """Reads how each connection begins, on a thread of its own. `serve` gives one to the proxy."""

    def __init__(self, recorder: Recorder, serve: Callable[[Diverted], None], names: Names) -> None:
        self._recorder, self._serve, self._names = recorder, serve, names
        self._trusting: set[int] = set()  # the processes that have sent us a request over TLS

    def admit(
        self, asker: Asker, address: Address, sock: socket.socket, *, is_proxied: bool = False
    ) -> Literal["carry", "carry until a POST"] | None:
        """Hand a connection to the proxy, have it carried on, or drop it. Raises to refuse.

        `is_proxied`: its client follows the proxy variables, so a live call goes through a company's proxy.
        """
        recorder, (ip, port) = self._recorder, address
        if not asker.program and recorder.traffic.passthrough.covers_ip(ip, port):
            return "carry"
        # An own server may be reached by this machine's public address.
        is_own = not address.is_local and bool(ip) and recorder.traffic.own_servers.has(ip, port)
        if (looked_up := self._names.name_at(ip)) and asker.watch:
            asker.watch.reached(looked_up)
        is_patient = address.is_local or port in _WEB_PORTS
        greeting = greeting_of(sock, None if is_patient else _SILENCE_SECONDS)
        if greeting.kind == "nothing" and is_patient:
            return asker.settle()
        host = server = looked_up or ip
        if is_proxied and not address.is_local:
            server = ""
        if greeting.method == "CONNECT" or origin_of(greeting.target):  # it is bound for a company's proxy
            url = f"https://{greeting.target}" if greeting.method == "CONNECT" else greeting.target
            (host, port), server = address_of(url), ""
        host = greeting.server_name or host
        if recorder.traffic.blocked.covers(host, port):
            return asker.settle()
        # An address that we answered a lookup with is made up, so nothing can be carried to it.
        is_passed = recorder.traffic.passthrough.covers(host, port) and not looked_up
        if is_passed or (address.is_local and _is_for_database(asker, greeting)):
            return "carry"
        if is_own or (address.is_local and recorder.traffic.own_servers.has(*address)):
            if not (asker.program and greeting.kind == "http"):
                return "carry"
            if not is_model_url(greeting.target):  # or the server may be a model that the run has started
                return "carry until a POST"
        if asker.program and greeting.method == "CONNECT":
            greeting = _inside_tunnel(sock)
        if reason := _why_unrecordable(asker, greeting):
            self._refuse(asker, host, port, reason, greeting.target)
        if greeting.server_name and _is_public(server):  # a name has other addresses to fall back on
            server = host
        is_tls = greeting.kind == "tls"
        on_settled = functools.partial(self._settle, asker, host, port, is_tls)
        self._serve(Diverted(sock.dup(), host, port, server, is_tls, on_settled))
        return None

    def _settle(self, asker: Asker, host: str, port: int, is_tls: bool, has_asked: bool) -> None:
        if is_tls and has_asked:
            self._trusting.add(asker.pid)
        elif is_tls and asker.pid not in self._trusting:  # Node ends the handshake, and only then leaves
            with contextlib.suppress(CallRefused, Halt):
                self._refuse(asker, host, port, _UNTRUSTED)
        asker.settle()

    def _refuse(self, asker: Asker, host: str, port: int, reason: str, path: str = "") -> NoReturn:
        if is_telemetry_address(host, port):
            raise CallRefused("harness does not let telemetry out of a case")
        who = f"the child process {asker.program}" if asker.program else "native code"
        where = shown(host, port) if host else "an address that the kernel does not show us"
        message = f"Blocked a connection to {where} by {who}: {reason}"
        refuse_elsewhere(self._recorder, asker.scope, message + (host and way_round(host, port, path)))


def _is_for_database(asker: Asker, greeting: Greeting) -> bool:
    """Some children offer no protocol for HTTPS, so their TLS is opened to see."""
    if greeting.kind != "tls":
        return greeting.kind == "other"
    return not (
        {"http/1.1", "http/1.0", "h2"}.intersection(greeting.offers) if greeting.offers else asker.program
    )


def _why_unrecordable(asker: Asker, greeting: Greeting) -> str | None:
    offers_http_1 = not greeting.offers or any(each.startswith("http/1.") for each in greeting.offers)
    if greeting.kind == "http2" or ("h2" in greeting.offers and not offers_http_1):
        return _GRPC
    if greeting.kind == "socks":
        return "what goes through a SOCKS proxy cannot be recorded. Give it an HTTP proxy, or none."
    if greeting.kind != "http" and not (greeting.kind == "tls" and offers_http_1):
        return f"it is not HTTP, so it cannot be recorded. {KEEP_OUT}"
    if not asker.program:
        return "that client cannot be recorded. Send it through httpx, requests, urllib, aiohttp or boto3."
    return None


def _inside_tunnel(sock: socket.socket) -> Greeting:
    """Answer a CONNECT as the proxy would have, and return what follows it."""
    with sock.makefile("rb", buffering=0) as head:
        while head.readline().strip():
            pass
    sock.sendall(TUNNEL_IS_OPEN)
    return greeting_of(sock, None)


def _is_public(server: str) -> bool:
    try:
        return ipaddress.ip_address(server).is_global
    except ValueError:
        return False
