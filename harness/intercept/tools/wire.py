"""A tool's call as the request and the response that the recorder takes.

The method is never POST, which might be a model with a price, and the status is always 200: a tool's error
is data, and no outage.
"""

import json
from typing import Any
from urllib.parse import quote

from harness.models import TOOL_SCHEME, UNPRICED_HEADER, Request
from harness.recording.live import LiveCall

PYTHON, MCP = f"{TOOL_SCHEME}python/", f"{TOOL_SCHEME}mcp/"


def encoded(data: Any) -> bytes:
    """Return data as a body."""
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace")


def request_for(family: str, name: str, data: Any, *, reads: bool = False) -> Request:
    """Return the request for a call. Unless it only `reads`, it is a write."""
    return Request("GET" if reads else "CALL", family + quote(name, safe="/:"), {}, encoded(data))


def finish(call: LiveCall, body: bytes, *, is_unpriced: bool = False) -> None:
    """Record a live call's reply. It costs nothing, unless it `is_unpriced`."""
    headers = [("content-type", "application/json")]
    if is_unpriced:
        headers.append((UNPRICED_HEADER, "true"))
    call.begin(200, headers)
    call.add(body)
    call.end()
