"""A failed call as aiohttp raises it."""

import asyncio
import errno
import re
import ssl
from typing import Any, NoReturn

import aiohttp

from harness.intercept.clients.replies import is_connect_timeout, is_hang_up
from harness.models import Response
from harness.recording.live import LiveCall


def end_with(call: LiveCall, error: BaseException) -> None:
    """End a live call as aiohttp's error says."""
    if isinstance(error, asyncio.CancelledError):
        call.end("cancelled")
    elif isinstance(error, TimeoutError):
        call.end("timeout", error)
    elif isinstance(error, aiohttp.ClientError | OSError):
        call.end("cut" if call.begun else "connect", error)
    else:
        call.discard()


async def fail(request: Any, reply: Response) -> NoReturn:
    """Raise what aiohttp raised then, or its nearest kin when another client made the recording."""
    ending, error = reply.ending, reply.error
    if ending == "cancelled":
        await asyncio.wait([asyncio.get_running_loop().create_future()], timeout=reply.patience)
    if ending in ("cancelled", "abandoned"):
        reply.overrun()
    name, message = (error.type, error.message) if error else ("", ending)
    if ending == "timeout":
        raise _timeout(name, message)
    kind = getattr(aiohttp, name, None)
    if not (isinstance(kind, type) and issubclass(kind, aiohttp.ClientError)):
        unanswered = aiohttp.ServerDisconnectedError if is_hang_up(name) else aiohttp.ClientConnectorError
        kind = aiohttp.ClientPayloadError if ending == "cut" else unanswered
    raise _built(kind, message, request)


def _timeout(name: str, message: str) -> TimeoutError:
    if name == "TimeoutError" and not message:  # the request's total time
        return TimeoutError()
    return (aiohttp.ConnectionTimeoutError if is_connect_timeout(name) else aiohttp.SocketTimeoutError)(
        message
    )


def _built(kind: type[aiohttp.ClientError], message: str, request: Any) -> Exception:
    if issubclass(kind, aiohttp.ClientResponseError):  # a proxy's refusal, or a reply that is not HTTP
        status = re.match(r"\d+", message)
        return kind(request.request_info, (), status=int(status[0]) if status else None, message=message)
    if not issubclass(kind, aiohttp.ClientConnectorError):
        return kind(message)
    detail = found[1] if (found := re.search(r" ssl:.*? \[(.*)\]$", message)) else message
    if issubclass(kind, aiohttp.ClientConnectorCertificateError):
        detail = found[1] if (found := re.search(r"""\(\d+, ['"](.*)['"]\)$""", detail)) else detail
        return kind(request.connection_key, ssl.SSLCertVerificationError(1, detail))
    return kind(request.connection_key, OSError(errno.ECONNREFUSED, detail))
