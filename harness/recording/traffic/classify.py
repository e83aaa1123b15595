"""Tells which requests are recorded, and which are blocked, dropped or sent as they are."""

from collections.abc import Callable
from typing import Literal

from harness.models import Request
from harness.providers.routes import is_model_url
from harness.recording.effects import READS
from harness.recording.traffic.destinations import Addresses
from harness.recording.traffic.own_servers import OwnServers, address_of
from harness.recording.traffic.telemetry import is_telemetry
from harness.settings import Settings

# Whether a recorded request is a model call or an effect takes its parsed body: see `KeyedRequest.traffic`.
Kind = Literal["blocked", "telemetry", "own server", "websocket", "let out", "own model server", "recorded"]


class Classifier:
    """What the settings, and the servers that the run has started, say of each address."""

    def __init__(
        self, settings: Settings, own_servers: OwnServers, is_let_out: Callable[[Request], bool] | None = None
    ) -> None:
        """`is_let_out` picks requests that go to the network unrecorded, even in replay."""
        self.passthrough = Addresses(settings.passthrough)
        self.blocked = Addresses(settings.block)
        self.own_servers = own_servers
        self.hosts_let_out: set[str] = set()  # so that the guard and the seal let these be looked up
        self._model_servers = Addresses(settings.model_servers)
        self._is_let_out = is_let_out

    def classify(self, request: Request) -> Kind:
        """Return what becomes of a request that a scope has sent."""
        if self.blocked and self.blocked.covers_url(request.url):
            return "blocked"
        if is_telemetry(request):
            return "telemetry"
        host, port = address_of(request.url)
        is_own = self.own_servers.has(host, port)
        if is_own and not self.is_for_model_server(request):
            return "own server"
        if is_websocket(request):
            return "websocket"
        if self._is_let_out and self._is_let_out(request):
            self.hosts_let_out.add(host)
            return "let out"
        if is_own:
            return "own model server"
        return "recorded"

    def is_passed_through(self, url: str) -> bool:
        """Return whether `passthrough` lists a URL."""
        return bool(self.passthrough) and self.passthrough.covers_url(url)

    def is_plainly_the_app(self, url: str) -> bool:
        """Return whether a URL alone shows that a request is for an own server, and not for a model."""
        if not self.own_servers.has(*address_of(url)):
            return False
        return not (is_model_url(url) or self._model_servers.covers_url(url))

    def is_for_model_server(self, request: Request) -> bool:
        """Return whether a request to one of the run's own servers is recorded, as `model_servers` asks."""
        if not self._model_servers.covers_url(request.url):
            return False
        if is_model_url(request.url):
            return True
        # Its reads are a fixture's wait for it to start. With no port, the setting may cover the app too.
        return request.method not in READS and self._model_servers.names_port(*address_of(request.url))


def is_websocket(request: Request) -> bool:
    """Return whether a request asks to open a WebSocket."""
    return request.headers.get("upgrade", "").lower() == "websocket"
