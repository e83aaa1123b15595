"""The hook in aiohttp: an innermost middleware, so redirects, cookies and the app's own stay as they are."""

import asyncio
import functools
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from harness.models import Request, Timeouts
from harness.recording.live import LiveCall
from harness.recording.recorder import Recorder
from harness.recording.traffic.own_servers import address_of


@dataclass
class _Options:
    """What the app asked of one request, with its redirects."""

    limit: int  # of the reader's buffer
    unpacks: bool
    timeouts: Timeouts
    is_recorded: bool = False  # the hop that is under way

    def __bool__(self) -> bool:
        """aiohttp gets this for `auto_decompress`, since a recorded hop must reach us as it was sent."""
        return self.unpacks and not self.is_recorded


def patch(client: ModuleType, recorder: Recorder) -> list[tuple[Any, str, Any]]:
    """Return the attributes to set on aiohttp."""
    send = client.ClientSession._request
    if not hasattr(client, "build_client_middlewares"):
        raise LookupError("it has no client middlewares, which came with 3.12")
    if not hasattr(sys.modules["aiohttp.streams"].StreamReader, "_wait"):  # a reply would never arrive
        raise LookupError("its StreamReader has no `_wait`")

    @functools.wraps(send)
    async def request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        try:
            url = str(session._build_url(str_or_url))
        except ValueError:  # which aiohttp reports in its own words
            return await send(session, method, str_or_url, **options)
        if recorder.scope_for(url) is None:
            return await send(session, method, str_or_url, **options)
        theirs = session._middlewares if options.get("middlewares") is None else options["middlewares"]
        asked = _options(client, session, options)
        ours = functools.partial(_answer, recorder, asked)
        options |= {"middlewares": (*(theirs or ()), ours), "auto_decompress": asked}
        return await send(session, method, str_or_url, **options)

    return [(client.ClientSession, "_request", request)]


def _options(client: ModuleType, session: Any, options: dict[str, Any]) -> _Options:
    unpacks, timeout = options.get("auto_decompress"), options.get("timeout", client.sentinel)
    if unpacks is None:
        unpacks = session.auto_decompress
    if timeout is client.sentinel:
        timeout = session.timeout
    elif not isinstance(timeout, client.ClientTimeout):
        timeout = client.ClientTimeout(total=timeout)
    timeouts = Timeouts(read=timeout.sock_read or None, total=timeout.total or None)  # zero is no limit
    return _Options(options.get("read_bufsize") or session._read_bufsize, bool(unpacks), timeouts)


async def _answer(recorder: Recorder, options: _Options, request: Any, handler: Any) -> Any:
    from harness.intercept.clients import aiohttp_reply  # aiohttp is still being imported when `patch` runs

    url = str(request.url)
    scope = recorder.scope_for(url)
    options.is_recorded = False
    # aiohttp must keep the connection of an upgrade that succeeds, which only an own server's can.
    if scope is None or ("upgrade" in request.headers and recorder.traffic.own_servers.has(*address_of(url))):
        return await handler(request)
    options.is_recorded = True
    headers = {name.lower(): value for name, value in request.headers.items()}
    if request.compress:  # the body is compressed only as it is written
        del headers["content-encoding"]
    body = await request.body.as_bytes() if request.body else b""
    asked = Request(request.method, url, headers, bytes(body), options.timeouts)
    answer = await recorder.answer_async(scope, asked)
    connection = aiohttp_reply.Connection(request, options.limit, unpacks=options.unpacks)
    if isinstance(answer, LiveCall):
        return await aiohttp_reply.live(connection, handler, answer)
    await asyncio.sleep(0)  # as a real call does, so that an app's other tasks run and its timeouts can fire
    return await aiohttp_reply.played(connection, asked, answer)
