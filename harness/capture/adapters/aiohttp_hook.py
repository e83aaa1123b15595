"""The hook in aiohttp: an innermost middleware, so redirects, cookies and the app's own stay as they are."""

import asyncio
import functools
import sys
from types import ModuleType
from typing import Any

from harness.capture.live import LiveCall
from harness.capture.recorder import Recorder
from harness.models import Request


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
        if recorder.context_for(url) is None:
            return await send(session, method, str_or_url, **options)
        theirs = session._middlewares if options.get("middlewares") is None else options["middlewares"]
        ours = functools.partial(_answer, recorder, options.get("read_bufsize") or session._read_bufsize)
        options |= {"middlewares": (*(theirs or ()), ours), "auto_decompress": True}
        return await send(session, method, str_or_url, **options)

    return [(client.ClientSession, "_request", request)]


async def _answer(recorder: Recorder, limit: int, request: Any, handler: Any) -> Any:
    from harness.capture.adapters import aiohttp_reply  # aiohttp is still being imported when `patch` runs

    url = str(request.url)
    context = recorder.context_for(url)
    # A WebSocket cannot be recorded, and the socket guard says so.
    if context is None or "upgrade" in request.headers:
        return await handler(request)
    headers = {name.lower(): value for name, value in request.headers.items()}
    if request.compress:  # the body is compressed only as it is written
        del headers["content-encoding"]
    body = await request.body.as_bytes() if request.body else b""
    answer = await recorder.answer_async(context, Request(request.method, url, headers, bytes(body)))
    if isinstance(answer, LiveCall):
        return await aiohttp_reply.live(request, handler, answer, limit)
    await asyncio.sleep(0)  # as a real call does, so that an app's other tasks run and its timeouts can fire
    return await aiohttp_reply.played(request, answer, limit)
