"""Tells the app's own server on a model's route from a model that the run has started.

One reply shows that a server is the app: it called out meanwhile, or it answered as no model does. That is
kept for the whole server, since a gateway also answers some requests by itself.
"""

import functools
from collections.abc import Sequence
from urllib.parse import urlsplit

from harness.capture.clock import real_time
from harness.capture.ledger import Entry, Ledger
from harness.capture.own_servers import address_of
from harness.models import Call, Request
from harness.settings import SHARED
from harness.store.cassettes import Asked, Cassettes
from harness.store.format import Take
from harness.store.takes import timestamp


def shows_the_app(entry: Entry, call: Call, meanwhile: Sequence[Entry]) -> bool:
    """Return whether an own server's reply, or a request that was sent while it was due, gives it away."""
    port = address_of(entry.asked.raw.url)[1]
    others = (other for other in meanwhile if address_of(other.asked.raw.url)[1] != port)
    return call.provider is None or any(other.by_child or entry.own_server == "here" for other in others)


@functools.lru_cache(64)
def _root(url: str) -> Request:
    return Request("GET", urlsplit(url)._replace(path="/", query="").geturl(), {}, b"")


def is_noted(cassettes: Cassettes, asked: Asked, ledger: Ledger) -> bool:
    """Return whether the own server that a request is for is known for the app."""
    found = cassettes.store(SHARED).find(cassettes.identify(_root(asked.request.url)).key)
    if found is None or not found.recording.takes[0].own_server:
        return False
    ledger.used.add((SHARED, found.name))
    return True


def note(cassettes: Cassettes, asked: Asked, ledger: Ledger) -> None:
    """Keep that it is."""
    root = cassettes.identify(_root(asked.request.url))
    mark = Take(recorded_at=timestamp(real_time()), own_server=True)
    name = cassettes.store(SHARED).change(root.key, root.request, lambda old: old or [mark]).name
    ledger.used.add((SHARED, name))
    ledger.own_servers_taken_for.add("app")


def notes(cassettes: Cassettes) -> list[str]:
    """Return the files that note a server, as messages give them."""
    noting = (found for found in cassettes.store(SHARED) if found.recording.takes[0].own_server)
    return [found.folder.shown(found.name) for found in noting]
