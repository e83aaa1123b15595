"""What the hooks share: which replies are streams, and what a client's error means."""

import re
from collections.abc import Sequence

from harness.models import Request, Response
from harness.wire import on_wire
from harness.wire.on_wire import Head

# A stream that is read on for another case's sake may be one that never ends.
DRAIN_SILENCE_SECONDS = 5.0
DRAIN_SECONDS = 120.0

_STREAM_TYPE = re.compile(rb"event-?stream|ndjson|jsonl")


class ConnectTimeout(Exception):
    """Recorded in place of a bare TimeoutError, which does not say what the client was waiting for."""


def is_connect_timeout(name: str) -> bool:
    """Return whether an error's name, of any client, means that connecting timed out."""
    return name in ("ConnectTimeout", "ConnectionTimeoutError")


def is_hang_up(name: str) -> bool:
    """Return whether an error, of any client, means that the server took the request and sent no reply."""
    return bool(re.search(r"Disconnected|Reset|BrokenPipe|BadStatus|Protocol|ReadError", name))


def is_taken_whole(method: str, head: Head) -> bool:
    """Return whether a live reply is no stream.

    A live reply that is no stream is read at once, so it is recorded even if the app never reads it.
    """
    if not head.has_body(method):
        return True
    return not _is_stream_type(head) and (head.length is not None or head.status >= 300)


def framed(request: Request, reply: Response) -> tuple[Head, Sequence[bytes]]:
    """Return a recorded reply's head and pieces, for a client that must be told where the body ends."""
    head, pieces = on_wire.served(request, reply)
    if reply.reason is None and head.has_body(request.method):
        if reply.ending == "complete" and (not pieces or (len(pieces) == 1 and not _is_stream_type(head))):
            head = head.with_line(b"content-length", b"%d" % len(reply.body))
        else:
            head = head.with_line(b"transfer-encoding", b"chunked")
    return head.as_http_1(request.method), [piece for piece in pieces if piece]


def _is_stream_type(head: Head) -> bool:
    return bool(_STREAM_TYPE.search(head.get(b"content-type")))
