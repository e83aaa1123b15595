"""One exchange with a child process: a live reply or a recorded one, as nearly as HTTP can carry it."""

import asyncio
from collections.abc import Callable, Iterable

import httpx2
from starlette.requests import Request as Incoming
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from harness.capture.live import MOST_BODY_BYTES, LiveCall
from harness.capture.playback import Playback
from harness.capture.proxy import Proxy
from harness.capture.upstreams import moved_to, origin_of
from harness.tape.request import Request

_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length"}
_NOT_SENT_ON = _HOP_BY_HOP | {"host", "expect", "accept-encoding", "proxy-authorization", "proxy-connection"}
_NOT_SENT_BACK = _HOP_BY_HOP | {"content-encoding", "alt-svc"}


class Relay:
    def __init__(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        proxy: Proxy,
        client: Callable[[], httpx2.AsyncClient],
    ) -> None:
        self._scope, self._receive, self._send, self._client = scope, receive, send, client
        self._incoming = Incoming(scope, receive)
        self._proxy, self._begun = proxy, False
        given = self._incoming.headers
        self.headers = {name: ", ".join(given.getlist(name)) for name in given}

    async def body(self) -> bytes:
        """Cut short once it is too large for the recorder to accept."""
        body = bytearray()
        async for chunk in self._incoming.stream():
            if len(body) <= MOST_BODY_BYTES:
                body += chunk
        return bytes(body)

    async def respond(self, response: Response) -> None:
        self._begun = True
        await response(self._scope, self._receive, self._send)

    async def refuse(self, message: str) -> None:
        """In a form that each SDK shows, and that none retries."""
        if self._begun:
            return await self.cut()
        error = {"type": "harness_refused", "message": f"harness: {message}"}
        body = {"type": "error", "error": error, "message": error["message"]}
        return await self.respond(JSONResponse(body, 400, {"x-should-retry": "false", "connection": "close"}))

    async def cut(self) -> None:
        self._scope["state"]["transport"].close()
        await self._hung_up()

    async def play(self, playback: Playback, case_is_running: Callable[[], bool]) -> None:
        exchange = playback.exchange
        if exchange.status is not None:
            headers = dict(exchange.headers)
            if exchange.status >= 400 and not self._proxy.recorder.live:
                headers["retry-after-ms"] = "1"  # the SDKs' back-off would only slow a replay
            await self._begin(exchange.status, headers.items())
            for chunk in exchange.chunks:
                await self._chunk(chunk)
        if exchange.ending == "complete":
            return await self._end()
        if exchange.ending in ("abandoned", "cancelled"):
            # We cannot see a child ask for more. One that has not hung up by now is waiting for it.
            try:
                await asyncio.wait_for(self._hung_up(), playback.patience)
            except TimeoutError:
                if case_is_running():
                    playback.overrun()
        return await self.cut()

    async def forward(self, request: Request, call: LiveCall | None) -> None:
        """Send the request on until the child hangs up. `call` is None for a passthrough."""
        work, hung_up = asyncio.create_task(self._pump(request, call)), asyncio.create_task(self._hung_up())
        try:
            await asyncio.wait([work, hung_up], return_when=asyncio.FIRST_COMPLETED)
            if work.done() or (call and call.drain):
                await work
            elif call:
                call.end("abandoned" if call.begun else "cancelled")
        except httpx2.RequestError as error:
            if call and isinstance(error, httpx2.TimeoutException):
                call.end("timeout", error)
            elif call:
                call.end("cut" if call.begun else "connect", error)
            hung_up.cancel()
            await self.cut()
        finally:
            if call:
                call.discard()  # it counts only when nothing ended the call
            work.cancel()
            hung_up.cancel()
            await asyncio.gather(work, hung_up, return_exceptions=True)

    async def _pump(self, request: Request, call: LiveCall | None) -> None:
        pairs = self._scope["headers"]
        headers = [(name, value) for name, value in pairs if name.decode("latin-1") not in _NOT_SENT_ON]
        outgoing = httpx2.Request(request.method, request.url, headers=headers, content=request.body)
        response = await self._client().send(outgoing, stream=True)
        try:
            status, received = response.status_code, response.headers.multi_items()
            if call:
                call.begin(status, received)
                if request.method == "HEAD" or status in (204, 304):  # its head is its end
                    call.end()
            # With no length given, the child sees the end only when we send it, after the take is on disk.
            await self._begin(status, received)
            async for chunk in response.aiter_bytes():
                if call:
                    call.chunk(chunk)
                await self._chunk(chunk)
            if call:
                call.end()
        finally:
            await response.aclose()
        await self._end()

    async def _begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        kept = ("content-length",) if self._scope["method"] == "HEAD" else ()
        raw = [
            (name.encode(), (self._kept_here(value) if name == "location" else value).encode())
            for name, value in headers
            if name not in _NOT_SENT_BACK or name in kept
        ]
        self._begun = True
        await self._send({"type": "http.response.start", "status": status, "headers": raw})

    def _kept_here(self, location: str) -> str:
        """A redirect to an upstream must not lead the child around us."""
        origin = origin_of(location)
        known = origin and origin in self._proxy.origins.values()
        return moved_to(location, self._proxy.port_for(origin)) if known else location

    async def _chunk(self, chunk: bytes) -> None:
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def _end(self) -> None:
        await self._send({"type": "http.response.body"})

    async def _hung_up(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
