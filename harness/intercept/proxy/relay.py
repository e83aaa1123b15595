"""One exchange with a child process: a live reply or a recorded one, as nearly as HTTP can carry it."""

import asyncio
import json
from collections.abc import Awaitable, Callable

import httpx

from harness.intercept.clients.httpx_hook import head_of
from harness.intercept.proxy.connection import Connection
from harness.models import Request, Response
from harness.providers.routes import is_model_url
from harness.recording.live import LiveCall
from harness.wire import on_wire, packing
from harness.wire.on_wire import Head

_TIMEOUT = httpx.Timeout(600, connect=30)  # the SDKs' own default. A child with less patience hangs up.
_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length"}
_NOT_SENT_ON = _HOP_BY_HOP | {"expect", "proxy-authorization", "proxy-connection"}
_RETRIED = (408, 409, 429)  # by the model SDKs, as is any 5xx


async def respond(child: Connection, status: int, data: object, *headers: tuple[str, str]) -> None:
    """Answer with JSON of our own."""
    body = json.dumps(data).encode()
    described = [("content-type", "application/json"), ("content-length", str(len(body)))]
    lines = on_wire.encoded([*described, *headers], "ascii")
    await child.send_head(Head("HTTP/1.1", status, on_wire.usual_reason(status), lines))
    await child.send_piece(body)
    await child.send_end()


async def refuse(child: Connection, message: str) -> None:
    """Answer with an error that each SDK shows, and that none retries."""
    if child.begun:
        return child.close()
    error = {"type": "harness_refused", "message": f"harness: {message}"}
    body = {"type": "error", "error": error, "message": error["message"]}
    return await respond(child, 400, body, ("x-should-retry", "false"), ("connection", "close"))


class Relay:
    """Passes one reply on to a child.

    `redirected` gives the address for a `location` header, where the child was pointed at the proxy.
    """

    def __init__(
        self,
        child: Connection,
        send: Callable[[httpx.Request], Awaitable[httpx.Response]],
        redirected: Callable[[str], str] | None,
    ) -> None:
        self._child, self._send, self._redirected = child, send, redirected

    async def play(
        self, request: Request, reply: Response, case_is_running: Callable[[], bool], *, live: bool
    ) -> None:
        """Send a recorded response, and end it as it ended live."""
        if reply.status is not None:
            head, pieces = on_wire.served(request, reply)
            if reply.reason is None and head.has_body(request.method):
                head = head._replace(version="HTTP/1.1").with_line(b"Transfer-Encoding", b"chunked")
            if not live and (head.status in _RETRIED or head.status >= 500) and is_model_url(request.url):
                # We cannot skip a child's sleeps, and an SDK's back-off would only slow a replay.
                head = head.without(b"retry-after-ms").with_line(b"retry-after-ms", b"1")
            await self._begin(head)
            for piece in pieces:
                await self._child.send_piece(piece)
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
        headers = [pair for pair in self._child.headers if pair[0].decode() not in dropped]
        outgoing = httpx.Request(
            request.method,
            request.url,
            headers=_asking_for_readable(headers) if call else headers,
            content=request.body,
            extensions={"timeout": _TIMEOUT.as_dict()},
        )
        response = await self._send(outgoing)
        try:
            head = head_of(response)
            if call:
                call.begin_http(head)
                if not head.has_body(request.method) or head.length == 0:  # its head is its end
                    call.end()
            await self._begin(head)
            async for piece in response.aiter_raw():
                if call:
                    call.add(piece)
                await self._child.send_piece(piece)
            if call:
                call.end()
        finally:
            await response.aclose()
        await self._child.send_end()

    async def _begin(self, head: Head) -> None:
        head = head.without(b"alt-svc")  # it would lead the child around us, as to QUIC
        for index, (name, value) in enumerate(head.lines):
            if self._redirected and name.lower() == b"location":
                head.lines[index] = name, self._redirected(value.decode("latin-1")).encode("latin-1")
        await self._child.send_head(head)


def _asking_for_readable(headers: on_wire.Lines) -> on_wire.Lines:
    """Return a child's headers without the codings that we could not unpack, and so could not scrub."""
    readable = []
    for name, value in headers:
        if name == b"accept-encoding":
            offers = [offer for offer in value.decode("latin-1").split(",") if _is_readable(offer)]
            value = ",".join(offers).strip().encode("latin-1") or b"identity"
        readable.append((name, value))
    return readable


def _is_readable(offer: str) -> bool:
    coding = packing.coding_of(offer)
    return coding in ("", "identity") or packing.is_available(coding)
