"""The proxy's server: whose a child's request is, where it was bound, and whether it may go on."""

import asyncio
import contextlib
import functools
import socket
from typing import NoReturn
from urllib.parse import urlsplit

import httpx2
import uvicorn
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from harness.capture.destinations import is_telemetry, is_telemetry_host
from harness.capture.ledger import Ledger
from harness.capture.live import LiveCall
from harness.capture.problem import Problem
from harness.capture.proxy import Proxy
from harness.capture.relay import Relay
from harness.capture.upstreams import ANTHROPIC, origin_of
from harness.errors import CallRefused, Halt
from harness.tape.request import Request

_LIMITS = httpx2.Limits(max_connections=None)
_TIMEOUT = httpx2.Timeout(600, connect=30)  # the SDKs' own default. A child with less patience hangs up.
_KEEP_ALIVE_SECONDS = 3600  # closing a connection just as a child reuses it would cost the child a call


class _Protocol(H11Protocol):
    """ASGI has no way to drop a connection, which a cut reply needs."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"transport": transport}


async def serve(proxy: Proxy, listener: socket.socket) -> None:
    door = _Door(proxy)
    config = uvicorn.Config(
        door.handle,
        interface="asgi3",
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_config=None,  # logging is the app's to set up
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    server = uvicorn.Server(config)
    try:
        await server.serve([listener])
    finally:
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        if "client" in vars(door):
            await door.client.aclose()


class _Door:
    def __init__(self, proxy: Proxy) -> None:
        self._proxy, self._recorder = proxy, proxy.recorder

    @functools.cached_property
    def client(self) -> httpx2.AsyncClient:
        """Replay needs none, and is spared loading the certificates."""
        return httpx2.AsyncClient(limits=_LIMITS, timeout=_TIMEOUT)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        ledger = self._recorder.ownership.current()
        relay = Relay(scope, receive, send, self._proxy, lambda: self.client)
        try:
            await self._route(scope, relay, ledger)
        except (CallRefused, Halt) as refusal:
            await relay.refuse(str(refusal))
        except (ClientDisconnect, asyncio.CancelledError):
            await relay.cut()
        except Exception as error:  # the child may swallow a 500, so the ledger must hear of it
            message = f"A child process sent a request that could not be handled: {error!r}."
            with contextlib.suppress(CallRefused, Halt):
                self._block(ledger, message)
            await relay.refuse(self._recorder.library.scrubber.text(message))

    async def _route(self, scope: Scope, relay: Relay, ledger: Ledger | None) -> None:
        recorder, method = self._recorder, scope["method"]
        url, is_upstream = self._destination(scope)
        parts = urlsplit(url)
        address = parts.netloc.rpartition("@")[2]
        if method == "CONNECT" and is_telemetry_host(parts.hostname or ""):
            return await relay.refuse("harness does not let telemetry out of a case.")
        request = Request(method, url, relay.headers, b"" if method == "CONNECT" else await relay.body())
        if method != "CONNECT" and not is_upstream and recorder.passthrough.covers_url(url):
            return await relay.forward(request, None)
        if method != "CONNECT" and is_telemetry(method, url):
            return await relay.respond(JSONResponse({}))
        if method == "CONNECT" or not is_upstream:
            self._block(
                ledger,
                f"Blocked a child process's connection to {address}, which harness cannot record. Have the "
                "child take its model's address from a base-URL variable, such as OPENAI_BASE_URL, or, if "
                f'the service is the test\'s own, add passthrough = ["{address}"] to [tool.harness].',
            )
        if ledger is None:
            self._block(
                ledger,
                f"A child process called {address} while no case was running. Wait for the child before "
                "the case returns, and mark each test that uses it with @pytest.mark.replay.",
            )
        if reason := _unrelayable(request, recorder.live):
            self._block(ledger, f"Blocked a child process's call to {address}: {reason}.")
        answer = await recorder.answer_async(ledger, request)
        if isinstance(answer, LiveCall):
            return await relay.forward(request, answer)
        return await relay.play(answer, lambda: recorder.ownership.current() is ledger)

    def _destination(self, scope: Scope) -> tuple[str, bool]:
        """The URL that an in-process client would have asked for, and whether the run was given its host."""
        target, port = scope["raw_path"].decode("ascii"), scope["server"][1]
        query = f"?{scope['query_string'].decode('ascii')}" if scope["query_string"] else ""
        if scope["method"] == "CONNECT":
            return f"https://{target}", False
        if origin_of(target):
            # A client that matches no port in NO_PROXY asks one of our ports for another.
            parts = urlsplit(target)
            if parts.hostname != "127.0.0.1" or not self._proxy.origins.get(parts.port or 80):
                return target + query, False
            target, port = parts.path or "/", parts.port
        origin = self._proxy.origins[port]
        if origin is None or not target.startswith("/"):
            return f"http://127.0.0.1:{port}/", False
        if origin == ANTHROPIC and target.startswith("/messages"):
            target = f"/v1{target}"  # some clients take the version to be part of ANTHROPIC_BASE_URL
        return origin + target + query, True

    def _block(self, ledger: Ledger | None, message: str) -> NoReturn:
        recorder = self._recorder
        problem = Problem(kind="blocked", message=recorder.library.scrubber.text(message))
        if ledger is not None and ledger is recorder.ownership.current():
            recorder.refuse(ledger, problem)
        if recorder.ownership.strays:
            recorder.ownership.strays.note(problem)
        raise CallRefused(problem.message)


def _unrelayable(request: Request, live: bool) -> str | None:
    if request.headers.get("upgrade", "").lower() == "websocket":
        return "a WebSocket cannot be recorded"
    to_aws = (urlsplit(request.url).hostname or "").endswith((".amazonaws.com", ".api.aws"))
    if live and to_aws and request.headers.get("authorization", "").startswith("AWS4-"):
        return "its AWS signature does not hold through a proxy. Give the child AWS_BEARER_TOKEN_BEDROCK"
    return None
