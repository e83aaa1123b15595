"""One exchange with a child process: a live reply or a recorded one, as nearly as HTTP can carry it."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable

import httpx

from harness.capture.connection import Connection
from harness.capture.live import LiveCall
from harness.models import Request, Response

_TIMEOUT = httpx.Timeout(600, connect=30)  # the SDKs' own default. A child with less patience hangs up.
_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length"}
_NOT_SENT_ON = _HOP_BY_HOP | {"expect", "accept-encoding", "proxy-authorization", "proxy-connection"}
_NOT_SENT_BACK = _HOP_BY_HOP | {"content-encoding", "alt-svc"}


class Relay:
    """`redirected` gives the address for a `location` header, where the child was pointed at the proxy."""

    def __init__(
        self,
        child: Connection,
        send: Callable[[httpx.Request], Awaitable[httpx.Response]],
        redirected: Callable[[str], str] | None,
    ) -> None:
        self._child, self._send, self._redirected = child, send, redirected

    async def respond(self, status: int, data: object, *headers: tuple[str, str]) -> None:
        """Answer with JSON of our own."""
        body = json.dumps(data).encode()
        described = [("content-type", "application/json"), ("content-length", str(len(body)))]
        await self._child.send_head(status, [*described, *headers])
        await self._child.send_chunk(body)
        await self._child.send_end()

    async def refuse(self, message: str) -> None:
        """Answer with an error that each SDK shows, and that none retries."""
        if self._child.begun:
            return self._child.close()
        error = {"type": "harness_refused", "message": f"harness: {message}"}
        body = {"type": "error", "error": error, "message": error["message"]}
        return await self.respond(400, body, ("x-should-retry", "false"), ("connection", "close"))

    async def play(self, reply: Response, case_is_running: Callable[[], bool], *, live: bool) -> None:
        """Send a recorded response, and end it as it ended live."""
        if reply.status is not None:
            headers = dict(reply.headers)
            if reply.status >= 400 and not live:
                headers["retry-after-ms"] = "1"  # the SDKs' back-off would only slow a replay
            await self._begin(reply.status, headers.items())
            for chunk in reply.chunks:
                await self._child.send_chunk(chunk)
        if reply.ending == "complete":
            return await self._child.send_end()
        if reply.ending in ("abandoned", "cancelled"):
            # We cannot see a child ask for more. One that has not hung up by now is waiting for it.
            try:
                await asyncio.wait_for(self._child.wait_for_hang_up(), reply.patience)
            except TimeoutError:
                if case_is_running():
                    reply.overrun()
        return self._child.close()

    async def forward(self, request: Request, call: LiveCall | None) -> None:
        """Send the request on until the child hangs up. `call` is None for a passthrough."""
        work = asyncio.create_task(self._pump(request, call))
        hung_up = asyncio.create_task(self._child.wait_for_hang_up())
        try:
            await asyncio.wait([work, hung_up], return_when=asyncio.FIRST_COMPLETED)
            if work.done() or (call and call.drain):
                await work
            elif call:
                call.end("abandoned" if call.begun else "cancelled")
        except httpx.RequestError as error:
            if call and isinstance(error, httpx.TimeoutException):
                call.end("timeout", error)
            elif call:
                call.end("cut" if call.begun else "connect", error)
            self._child.close()
        finally:
            if call:
                call.discard()  # it counts only when nothing ended the call
            work.cancel()
            hung_up.cancel()
            await asyncio.gather(work, hung_up, return_exceptions=True)

    async def _pump(self, request: Request, call: LiveCall | None) -> None:
        dropped = _NOT_SENT_ON | {"host"} if self._redirected else _NOT_SENT_ON
        outgoing = httpx.Request(
            request.method,
            request.url,
            headers=[pair for pair in self._child.headers if pair[0].decode() not in dropped],
            content=request.body,
            extensions={"timeout": _TIMEOUT.as_dict()},
        )
        response = await self._send(outgoing)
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
                    call.add(chunk)
                await self._child.send_chunk(chunk)
            if call:
                call.end()
        finally:
            await response.aclose()
        await self._child.send_end()

    async def _begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        kept = ("content-length",) if self._child.method == "HEAD" else ()
        sent = [
            (name, self._redirected(value) if name == "location" and self._redirected else value)
            for name, value in headers
            if name not in _NOT_SENT_BACK or name in kept
        ]
        await self._child.send_head(status, sent)
