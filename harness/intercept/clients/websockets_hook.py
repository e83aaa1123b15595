"""The hook in the websockets package, so that a WebSocket on a model's route gets its 426 in process too.

The socket guard stops any other.
"""

import functools
from types import ModuleType
from typing import Any

from harness.models import Request
from harness.providers.routes import is_model_url
from harness.recording.live import LiveCall
from harness.recording.recorder import Recorder


def patch(client: ModuleType, recorder: Recorder) -> list[tuple[Any, str, Any]]:
    """Return the attributes to set on one of its clients. Each reads its URI before it connects."""
    parse_uri = client.parse_uri

    @functools.wraps(parse_uri)
    def parse_and_ask(uri: str) -> Any:
        parsed = parse_uri(uri)
        url = "http" + uri[len("ws") :]
        scope = recorder.scope_for(url) if is_model_url(url) else None
        if scope is None:
            return parsed
        answer = recorder.answer(scope, Request("GET", url, {"upgrade": "websocket"}, b""))
        if isinstance(answer, LiveCall) or answer.status is None:  # an own server's, or one under `block`
            return parsed
        from websockets.datastructures import Headers
        from websockets.exceptions import InvalidStatus
        from websockets.http11 import Response

        raise InvalidStatus(Response(answer.status, "Upgrade Required", Headers(), b"".join(answer.chunks)))

    return [(client, "parse_uri", parse_and_ask)]
