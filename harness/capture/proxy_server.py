"""The proxy's server: whose a child's request is, where it was bound, and whether it may go on."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import Callable, Mapping
from typing import NoReturn
from urllib.parse import urlsplit

import httpx

from harness.capture.connection import Connection, HungUp
from harness.capture.context import CaseContext
from harness.capture.live import LiveCall
from harness.capture.own_servers import address_of
from harness.capture.problem import Problem
from harness.capture.recorder import Recorder
from harness.capture.relay import Relay
from harness.capture.telemetry import is_telemetry, is_telemetry_host
from harness.capture.upstreams import ANTHROPIC, moved_to, origin_of
from harness.errors import CallRefused, Halt
from harness.models import Request


class ProxyServer:
    """Serves one of the proxy's ports. `origins` holds each port's upstream, and `port_for` the reverse."""

    def __init__(
        self, recorder: Recorder, origins: Mapping[int, str | None], port_for: Callable[[str], int]
    ) -> None:
        self._recorder, self._origins, self._port_for = recorder, origins, port_for

    async def serve(self, listener: socket.socket) -> None:
        """Answer requests until cancelled."""
        server = await asyncio.start_server(self._serve_child, sock=listener, backlog=socket.SOMAXCONN)
        try:
            await asyncio.Event().wait()
        finally:
            server.close()
            if "_client" in vars(self):
                await self._client.aclose()

    @functools.cached_property
    def _client(self) -> httpx.AsyncClient:
        """Replay needs none, and is spared loading the certificates."""
        trusted = httpx.create_ssl_context()
        trusted.load_default_certs()  # the child may rely on an authority that only the system knows
        return httpx.AsyncClient(verify=trusted, limits=httpx.Limits(max_connections=None))

    async def _serve_child(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio would log a handler that ends cancelled.
        with (
            contextlib.closing(Connection(reader, writer)) as child,
            contextlib.suppress(HungUp, asyncio.CancelledError),
        ):
            await self._serve_request(child)
            while child.try_reuse():
                await self._serve_request(child)

    async def _serve_request(self, child: Connection) -> None:
        relay, context = Relay(child, self._redirected), None
        try:
            try:
                await child.read_head()
            finally:
                context = self._recorder.context()  # a connection may outlast many cases
            await self._route(child, relay, context)
        except HungUp:
            raise
        except (CallRefused, Halt) as refusal:
            await relay.refuse(str(refusal))
        except Exception as error:  # the child may swallow a 500, so the ledger must hear of it
            message = f"A child process sent a request that could not be handled: {error!r}."
            with contextlib.suppress(CallRefused, Halt):
                self._block(context, message)
            await relay.refuse(self._recorder.cassettes.scrubber.text(message))

    async def _route(self, child: Connection, relay: Relay, context: CaseContext | None) -> None:
        recorder, method = self._recorder, child.method
        url, is_upstream = self._destination(child)
        parts = urlsplit(url)
        address = parts.netloc.rpartition("@")[2]
        if method == "CONNECT" and is_telemetry_host(parts.hostname or ""):
            return await relay.refuse("harness does not let telemetry out of a case.")
        body = b"" if method == "CONNECT" else await child.read_body()
        headers = dict(httpx.Headers(child.headers, encoding="latin-1"))
        headers.pop("host", None)  # it names the proxy
        request = Request(method, url, headers, body)
        is_own = recorder.own_servers.has(*address_of(url))
        if method != "CONNECT" and not is_upstream and (is_own or recorder.passthrough.covers_url(url)):
            return await relay.forward(self._client, request, None)
        if method != "CONNECT" and is_telemetry(request):
            return await relay.respond(200, {})
        if method == "CONNECT" or not is_upstream:
            self._block(
                context,
                f"Blocked a child process's connection to {address}, which harness cannot record. Have the "
                "child take its model's address from a base-URL variable, such as OPENAI_BASE_URL, or, if "
                f'the service is the test\'s own, add passthrough = ["{address}"] to [tool.harness].',
            )
        if context is None:
            self._block(
                context,
                f"A child process called {address} while no case was running. Wait for the child before "
                "the case returns, and mark each test that uses it with @pytest.mark.replay.",
            )
        if reason := _unrelayable(request, recorder.live):
            self._block(context, f"Blocked a child process's call to {address}: {reason}.")
        answer = await recorder.answer_async(context, request)
        if isinstance(answer, LiveCall):
            return await relay.forward(self._client, request, answer)
        return await relay.play(answer, lambda: recorder.context() is context, live=recorder.live)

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

    def _block(self, context: CaseContext | None, message: str) -> NoReturn:
        recorder = self._recorder
        problem = Problem(kind="blocked", message=recorder.cassettes.scrubber.text(message))
        if context is not None and context is recorder.context():
            recorder.refuse(context, problem)
        recorder.strays.ledger.note(problem)
        raise CallRefused(problem.message)


def _unrelayable(request: Request, live: bool) -> str | None:
    if request.headers.get("upgrade", "").lower() == "websocket":
        return "a WebSocket cannot be recorded"
    to_aws = (urlsplit(request.url).hostname or "").endswith((".amazonaws.com", ".api.aws"))
    if live and to_aws and request.headers.get("authorization", "").startswith("AWS4-"):
        return "its AWS signature does not hold through a proxy. Give the child AWS_BEARER_TOKEN_BEDROCK"
    return None
