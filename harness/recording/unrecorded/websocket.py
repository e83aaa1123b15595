"""What becomes of a request to open a WebSocket, which cannot be recorded."""

from urllib.parse import urlsplit

from harness.models import Request, Response
from harness.providers.routes import is_model_url
from harness.recording.problem import Problem, Refusal
from harness.recording.scope import Scope
from harness.recording.traffic.advice import KEEP_OUT, shown, way_round
from harness.recording.traffic.own_servers import address_of

_USE_HTTP = b'{"error": {"message": "harness: a WebSocket cannot be recorded. Send the call over HTTP."}}'


def blocked_websocket(host: str, port: int | None, path: str) -> str:
    """Return the message for one that is refused."""
    message = f"Blocked a WebSocket to {shown(host, port)}, since it cannot be recorded. {KEEP_OUT}"
    return message + way_round(host, port, path)


def decline(scope: Scope, request: Request) -> Response:
    """Return a 426 on a model's route, at which a client such as Codex goes to HTTP. Refuse any other."""
    host, port = address_of(request.url)
    if not is_model_url(request.url):
        message = blocked_websocket(host, port, urlsplit(request.url).path)
        raise Refusal(Problem(kind="blocked", message=message))

    def require_call_over_http() -> None:
        """An app that took the 426 for the model's failure would else be scored on what it did instead."""
        if not any(address_of(entry.asked.raw.url)[0] == host for entry in scope.ledger.entries):
            message = (
                f"A WebSocket to {shown(host, port)} cannot be recorded, so it was answered with a 426, and "
                "no call over HTTP followed. Set the client to use HTTP."
            )
            scope.ledger.note(Problem(kind="blocked", message=message))

    if not scope.effects.is_shared:  # a fixture's program may connect ahead of its first call
        scope.at_rest.append(require_call_over_http)
    return Response(426, {"content-type": "application/json"}, [_USE_HTTP])
