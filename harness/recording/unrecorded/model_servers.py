"""Names the `model_servers` setting where a server that the run started may be a model."""

from urllib.parse import urlsplit

from harness.host.listeners import is_surely_closed
from harness.models import Request
from harness.providers.routes import is_model_url
from harness.recording.ledger import Ledger
from harness.recording.scope import Scope
from harness.recording.traffic.own_servers import address_of, steadied
from harness.store.lookup import recordings_for


def note_unnamed_server(scope: Scope, request: Request) -> None:
    """Note a model's request to a server that runs as the app, so that the run can name the setting."""
    if request.method != "POST" or not is_model_url(request.url):
        return
    if is_surely_closed(address_of(request.url)[1]):  # a test has found a free port, to be refused there
        return
    asked = scope.mapping.identify(steadied(request), scope.owner)
    is_recorded = any(recordings_for(scope.store, asked, scope.owner))
    servers, address = scope.ledger.unnamed_servers, urlsplit(request.url).netloc.rpartition("@")[2]
    servers[address] = is_recorded or servers.get(address, False)


def server_warnings(ledger: Ledger, *, is_live: bool) -> list[str]:
    """Return a warning for each own server that got a model's request, and that ran as the app.

    A gateway that passed the request on to a recorded model needs none.
    """
    if not ledger.unnamed_servers:
        return []
    has_model_call = any(entry.asked.traffic != "effect" and not entry.by_metric for entry in ledger.entries)
    return [
        f"The tests start the server at {address}, so it runs for real as your app, and its replies are not "
        "replayed. If it is a model, give it a fixed port and put this in [tool.harness] of pyproject.toml:  "
        f'model_servers = ["{address}"]'
        for address, is_recorded in ledger.unnamed_servers.items()
        if is_recorded or (is_live and not has_model_call)
    ]
