"""The proxy's server: whose a child's request is, where it was bound, and whether it may go on."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import httpx

from harness.capture.authority import Authority
from harness.capture.connection import Connection, HungUp
from harness.capture.context import CaseContext
from harness.capture.diverted import Diverted
from harness.capture.live import LiveCall
from harness.capture.own_servers import address_of
from harness.capture.recorder import Recorder
from harness.capture.refusals import refuse_elsewhere, shown, way_round
from harness.capture.relay import Relay
from harness.capture.senders import Senders
from harness.capture.telemetry import is_telemetry, is_telemetry_address
from harness.capture.upstreams import ANTHROPIC, moved_to, origin_of
from harness.errors import CallRefused, Halt
from harness.models import Request


class ProxyServer:
    """`origins` holds the upstream of each of the proxy's ports, and `port_for` the reverse."""

    def __init__(
        self,
        recorder: Recorder,
        authority: Authority,
        origins: Mapping[int, str | None],
        port_for: Callable[[str], int],
    ) -> None:
        self._recorder, self._authority = recorder, authority
        self._origins, self._port_for = origins, port_for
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
        send = functools.partial(self._senders.send, server=diverted.server if diverted else "")
        relay, context = Relay(child, send, None if diverted else self._redirected), None
        try:
            try:
                await child.read_head()
            finally:
                context = self._recorder.context()  # a connection may outlast many cases
            await self._route(child, relay, context, diverted)
        except HungUp:
            raise
        except (CallRefused, Halt) as refusal:
            await relay.refuse(str(refusal))
        except Exception as error:  # the child may swallow a 500, so the ledger must hear of it
            message = f"A child process sent a request that could not be handled: {error!r}."
            with contextlib.suppress(CallRefused, Halt):
                refuse_elsewhere(self._recorder, context, message)
            await relay.refuse(self._recorder.cassettes.scrubber.text(message))
        if diverted:
            diverted.on_settled(True)

    async def _route(
        self, child: Connection, relay: Relay, context: CaseContext | None, diverted: Diverted | None
    ) -> None:
        recorder, is_tunnel = self._recorder, child.method == "CONNECT"
        headers = dict(httpx.Headers(child.headers, encoding="latin-1"))
        named = headers.pop("host", "")
        if diverted and not is_tunnel:
            url, is_recordable = _diverted_url(diverted, child.target, named), True
        else:
            url, is_recordable = self._destination(child)
        (host, port), address = address_of(url), urlsplit(url).netloc.rpartition("@")[2]
        if recorder.blocked.covers_url(url) or (is_tunnel and is_telemetry_address(host, port)):
            return child.close()
        request = Request(child.method, url, headers, b"" if is_tunnel else await child.read_body())
        if not is_tunnel:
            is_own = not is_recordable and recorder.own_servers.has(host, port)
            if is_own or recorder.passthrough.covers_url(url):
                return await relay.forward(request, None)
            if is_telemetry(request):
                return await relay.respond(200, {})
        if reason := _unrelayable(request, is_recordable, is_moved=recorder.live and not diverted):
            message = f"Blocked a child process's call to {address}: {reason}."
            refuse_elsewhere(recorder, context, message + way_round(host, port, urlsplit(url).path))
        if context is None:
            refuse_elsewhere(
                recorder,
                context,
                f"A child process called {address} while no case was running. Wait for the child before "
                "the case returns, and mark each test that uses it with @pytest.mark.replay.",
            )
        answer = await recorder.answer_async(context, request)
        if diverted:
            diverted.on_settled(True)
        if isinstance(answer, LiveCall):
            return await relay.forward(request, answer)
        return await relay.play(request, answer, lambda: recorder.context() is context, live=recorder.live)

    def _destination(self, child: Connection) -> tuple[str, bool]:
        """The URL that an in-process client would have asked for, and whether the run was given its host."""
        target, _, query = child.target.partition("?")
        port, query = child.port, f"?{query}" if query else ""
        if child.method == "CONNECT":
            return f"https://{target}", False
        if origin_of(target):
            # A client that matches no port in NO_PROXY asks one of our ports for another.
            parts = urlsplit(target)
            if parts.hostname != "127.0.0.1" or not self._origins.get(parts.port or 80):
                return target + query, False
            target, port = parts.path or "/", parts.port or 80
        origin = self._origins[port]
        if origin is None or not target.startswith("/"):
            return f"http://127.0.0.1:{port}/", False
        if origin == ANTHROPIC and target.startswith("/messages"):
            target = f"/v1{target}"  # some clients take the version to be part of ANTHROPIC_BASE_URL
        return origin + target + query, True

    def _redirected(self, location: str) -> str:
        """Return the proxy's address for an upstream's, so that a redirect cannot lead a child around us."""
        origin = origin_of(location)
        if origin and origin in self._origins.values():
            return moved_to(location, self._port_for(origin))
        return location


def _diverted_url(diverted: Diverted, target: str, named: str) -> str:
    """The request names the host. The port is the connection's, since two servers may share a name."""
    if origin_of(target):  # the child takes us for its proxy
        return target
    scheme = "https" if diverted.is_tls else "http"
    host, port = address_of(f"{scheme}://{named}")
    return f"{origin_of(f'{scheme}://{shown(host or diverted.host, diverted.port or port)}')}{target}"


def _unrelayable(request: Request, is_recordable: bool, *, is_moved: bool) -> str | None:
    """`is_moved`: it is to be sent, and the child took the proxy for its host."""
    if not is_recordable:
        return "with no seal, only an address from a base-URL variable, such as OPENAI_BASE_URL, is recorded"
    if request.headers.get("upgrade", "").lower() == "websocket":
        return "a WebSocket cannot be recorded"
    to_aws = (urlsplit(request.url).hostname or "").endswith((".amazonaws.com", ".api.aws"))
    if is_moved and to_aws and request.headers.get("authorization", "").startswith("AWS4-"):
        return "its AWS signature does not hold through a proxy. Give the child AWS_BEARER_TOKEN_BEDROCK"
    return None
