"""The proxy's server: whose a child's request is, where it was bound, and whether it may go on."""

import asyncio
import contextlib
import functools
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx

from harness.errors import CallRefused, Halt
from harness.intercept.network.refusals import refuse_elsewhere
from harness.intercept.proxy.authority import Authority
from harness.intercept.proxy.connection import Connection, HungUp
from harness.intercept.proxy.ports import ProxyPorts
from harness.intercept.proxy.relay import Relay, refuse, respond
from harness.intercept.proxy.senders import Senders
from harness.intercept.proxy.tunnels import Tunnel, Tunnels
from harness.intercept.seal.diverted import Diverted
from harness.models import Request
from harness.providers.routes import is_model_url
from harness.recording.live import LiveCall
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.recording.traffic.advice import shown
from harness.recording.traffic.destinations import is_loopback
from harness.recording.traffic.own_servers import address_of
from harness.recording.traffic.telemetry import is_telemetry
from harness.recording.traffic.upstreams import ANTHROPIC, moved_to, origin_of


class Destination(NamedTuple):
    """Where a child's request was bound."""

    url: str  # as a client in our own process would have asked for it
    server: str = ""  # what a live call connects to. Empty: the URL's host, as through a company's proxy
    is_moved: bool = False  # a base-URL variable led the child here, so it takes the proxy for the host
    is_proxied: bool = False  # HTTP_PROXY led it here, and it would else have connected there itself


class ProxyServer:
    """Reads each request of a child's, and has the recorder answer it."""

    def __init__(self, recorder: Recorder, authority: Authority, ports: ProxyPorts, tunnels: Tunnels) -> None:
        self._recorder, self._authority, self._ports, self._tunnels = recorder, authority, ports, tunnels
        self._senders = Senders(authority)

    async def run(self) -> None:
        """Wait until cancelled, and then close what live calls have left open."""
        try:
            await asyncio.Event().wait()
        finally:
            await self._senders.close()

    async def serve(self, listener: socket.socket) -> None:
        """Answer the requests to one of the proxy's ports, until cancelled."""
        server = await asyncio.start_server(self._serve_child, sock=listener, backlog=socket.SOMAXCONN)
        with contextlib.closing(server):
            await asyncio.Event().wait()

    async def serve_diverted(self, diverted: Diverted) -> None:
        """Answer the requests on a connection that was meant for another server."""
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        try:
            tls = self._authority.posing_as(diverted.host) if diverted.is_tls else None
            transport, protocol = await loop.connect_accepted_socket(
                lambda: asyncio.StreamReaderProtocol(reader), diverted.sock, ssl=tls
            )
        except (OSError, ValueError):  # it does not trust us, or no certificate can hold the name
            diverted.sock.close()
        else:
            await self._serve_child(reader, asyncio.StreamWriter(transport, protocol, reader, loop), diverted)
        diverted.on_settled(False)

    async def _serve_child(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, diverted: Diverted | None = None
    ) -> None:
        # asyncio would log a handler that ends cancelled.
        with (
            contextlib.closing(Connection(reader, writer)) as child,
            contextlib.suppress(HungUp, asyncio.CancelledError),
        ):
            await self._serve_request(child, diverted)
            while child.try_reuse():
                await self._serve_request(child, diverted)

    async def _serve_request(self, child: Connection, diverted: Diverted | None) -> None:
        scope = None
        try:
            try:
                await child.read_head()
            finally:
                scope = self._recorder.scope()  # a connection may outlast many cases
            if child.method == "CONNECT" and not diverted and self._ports.is_general(child.port):
                return self._open_tunnel(child, scope)
            await self._route(child, scope, diverted)
        except HungUp:
            raise
        except (CallRefused, Halt) as refusal:
            await refuse(child, str(refusal))
        except Exception as error:  # the child may swallow a 500, so the ledger must hear of it
            message = f"A child process sent a request that could not be handled: {error!r}."
            with contextlib.suppress(CallRefused, Halt):
                refuse_elsewhere(self._recorder, scope, message)
            await refuse(child, self._recorder.cassettes.scrubber.text(message))
        if diverted:
            diverted.on_settled(True)
        return None

    def _open_tunnel(self, child: Connection, scope: Scope | None) -> None:
        headers = httpx.Headers(child.headers, encoding="latin-1")
        host, port = address_of(f"https://{child.target}")
        asker = headers.get("harness-port-for", "")
        program = asker or headers.get("user-agent", "").partition("/")[0] or "that asked the proxy for it"
        is_ours = host == "127.0.0.1" and self._ports.has(port)
        is_left_alone = is_ours or self._is_for_unmarked_test(child, scope)
        self._tunnels.open(Tunnel(host, port, program, bool(asker), is_left_alone), child.detach())

    def _is_for_unmarked_test(self, child: Connection, scope: Scope | None) -> bool:
        return scope is None and self._ports.may_serve_unmarked_test(child.port)

    async def _route(self, child: Connection, scope: Scope | None, diverted: Diverted | None) -> None:
        recorder = self._recorder
        headers = dict(httpx.Headers(child.headers, encoding="latin-1"))
        destination = self._destination(child, headers.pop("host", ""), diverted)
        if destination is None:
            message = f"Blocked a child process's {child.method} request, which took a base URL for a proxy."
            refuse_elsewhere(recorder, scope, message)
        url = destination.url
        (host, port), address = address_of(url), urlsplit(url).netloc.rpartition("@")[2]
        send = functools.partial(self._senders.send, server=destination.server)
        relay = Relay(child, send, self._redirected if destination.is_moved else None)
        is_left_alone = destination.is_proxied and self._is_for_unmarked_test(child, scope)
        if recorder.traffic.blocked.covers_url(url) and not is_left_alone:
            return child.close()
        request = Request(child.method, url, headers, await child.read_body())
        if is_left_alone or recorder.traffic.passthrough.covers_url(url):
            return await relay.forward(request, None)
        if is_telemetry(request):
            return await respond(child, 200, {})
        if destination.is_proxied:
            if not self._tunnels.would_connect(host, port):
                return child.close()
            may_be_model = recorder.traffic.is_for_model_server(request) or (scope and is_model_url(url))
            if recorder.traffic.own_servers.has(host, port) and not may_be_model:
                return await relay.forward(request, None)
        if recorder.live and destination.is_moved and _is_signed_for_aws(request):
            refuse_elsewhere(
                recorder,
                scope,
                f"Blocked a child process's call to {address}: its AWS signature does not hold through a "
                "base-URL variable. Leave that unset, or give the child AWS_BEARER_TOKEN_BEDROCK.",
            )
        if scope is None:
            refuse_elsewhere(
                recorder,
                scope,
                f"A child process called {address} while no case was running. Wait for the child before "
                "the case returns, and mark each test that uses it with @pytest.mark.replay.",
            )
        answer = await recorder.answer_async(scope, request)
        if diverted:
            diverted.on_settled(True)
        if isinstance(answer, LiveCall):
            return await relay.forward(request, answer)
        return await relay.play(request, answer, lambda: recorder.scope() is scope, live=recorder.live)

    def _destination(self, child: Connection, named: str, diverted: Diverted | None) -> Destination | None:
        """`named` is the request's Host. None: a port that stands for one upstream is asked for another."""
        if child.method == "CONNECT":
            return None
        if diverted:
            return Destination(_diverted_url(diverted, child.target, named), diverted.server)
        target, port = child.target, child.port
        if origin := origin_of(target):
            host, asked_port = address_of(origin)
            target = _after_origin(target)
            if host == "127.0.0.1" and asked_port in self._ports.origins:
                port = asked_port  # the client matches no port in NO_PROXY
            elif self._ports.is_general(port):
                return Destination(origin + target, host if is_loopback(host) else "", is_proxied=True)
            else:
                return None
        origin = self._ports.origins.get(port)
        if origin is None or not target.startswith("/"):
            return None
        if origin == ANTHROPIC and target.startswith("/messages"):
            target = f"/v1{target}"  # some clients take the version to be part of ANTHROPIC_BASE_URL
        return Destination(origin + target, is_moved=True)

    def _redirected(self, location: str) -> str:
        """Return the proxy's address for an upstream's, so that a redirect cannot lead a child around us."""
        origin = origin_of(location)
        if origin and origin in self._ports.origins.values():
            return moved_to(location, self._ports.for_origin(origin))
        return location


def _after_origin(url: str) -> str:
    """Return a URL's path and query, as a client sends them when it has no proxy."""
    rest = url.partition("://")[2].removeprefix(urlsplit(url).netloc)
    return rest if rest.startswith("/") else f"/{rest}"


def _diverted_url(diverted: Diverted, target: str, named: str) -> str:
    """The request names the host. The port is the connection's, since two servers may share a name."""
    if origin_of(target):  # the child takes us for its proxy
        return target
    scheme = "https" if diverted.is_tls else "http"
    host, port = address_of(f"{scheme}://{named}")
    return f"{origin_of(f'{scheme}://{shown(host or diverted.host, diverted.port or port)}')}{target}"


def _is_signed_for_aws(request: Request) -> bool:
    to_aws = (urlsplit(request.url).hostname or "").endswith((".amazonaws.com", ".api.aws"))
    return to_aws and request.headers.get("authorization", "").startswith("AWS4-")
