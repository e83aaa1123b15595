"""How a reply is shown to the app: in one way, whether it is live or replayed."""

import re
from collections.abc import Iterable
from http.client import responses

from harness.models import Response

Headers = list[tuple[str, str]]

# A stream that is read on for another case's sake may be one that never ends.
DRAIN_SILENCE_SECONDS = 5.0
DRAIN_SECONDS = 120.0

_STREAM_TYPE = re.compile(r"event-?stream|ndjson|jsonl")
_FRAMING = ("connection", "keep-alive", "transfer-encoding", "content-encoding", "content-length")
_NO_BODY = (101, 204, 304)


class ConnectTimeout(Exception):
    """Recorded in place of a bare TimeoutError, which does not say what the client was waiting for."""


def is_connect_timeout(name: str) -> bool:
    """Return whether an error's name, of any client, means that connecting timed out."""
    return name in ("ConnectTimeout", "ConnectionTimeoutError")


def is_hang_up(name: str) -> bool:
    """Return whether an error, of any client, means that the server took the request and sent no reply."""
    return bool(re.search(r"Disconnected|Reset|BrokenPipe|BadStatus|Protocol|ReadError", name))


def reason(status: int) -> str:
    """Return the usual phrase for a status.

    The server's own phrase is not recorded, and clients quote it in their errors.
    """
    return responses.get(status, "")


def is_taken_whole(method: str, status: int, headers: Headers) -> bool:
    """Return whether a live reply is no stream.

    A live reply that is no stream is read at once, so it is recorded even if the app never reads it.
    """
    fields = {name.lower(): value for name, value in headers}
    if method == "HEAD" or status in _NO_BODY:
        return True
    streamed = _STREAM_TYPE.search(fields.get("content-type", ""))
    return not streamed and ("content-length" in fields or status >= 300)


def whole_body(reply: Response) -> bytes | None:
    """Return the body of a recorded reply, unless it is to be played chunk by chunk."""
    if reply.ending != "complete" or len(reply.chunks) > 1:
        return None
    streamed = reply.chunks and _STREAM_TYPE.search(reply.headers.get("content-type", ""))
    return None if streamed else reply.body


def framed(method: str, status: int, headers: Iterable[tuple[str, str]], whole: bytes | None) -> Headers:
    """Return the headers of the body as the app gets it: decompressed, and either whole or in chunks."""
    kept = ("content-length",) if method == "HEAD" else ()
    shown = [(name, value) for name, value in headers if name.lower() not in _FRAMING or name.lower() in kept]
    if method == "HEAD" or status in _NO_BODY:
        return shown
    return [
        *shown,
        ("transfer-encoding", "chunked") if whole is None else ("content-length", str(len(whole))),
    ]
