"""Requests to a server that the case has started, sent before it listens.

Until it does, they look like effects. If the server turns up they are forgotten, and otherwise they stand.
"""

import contextlib
import threading
from collections.abc import Iterator

from harness.host.clock import elapsed
from harness.models import ClientError, Response
from harness.recording.effects import READS
from harness.recording.ledger import Entry
from harness.recording.problem import Refusal
from harness.recording.scope import Scope
from harness.recording.traffic.destinations import is_loopback
from harness.recording.traffic.own_servers import OwnServers, address_of, is_closed

_PATIENCE_SECONDS = 60
REFUSED = ClientError("ConnectError", "[Errno 111] Connection refused")


class StartupProbes:
    """Tracks the requests that a scope sends to its own server before that listens."""

    def __init__(self, own_servers: OwnServers) -> None:
        self._own = own_servers
        self._before: dict[Scope, tuple[set[threading.Thread], int, float]] = {}

    @contextlib.contextmanager
    def watching(self, scope: Scope, threads: set[threading.Thread]) -> Iterator[None]:
        """Follow a scope while it is open. `threads` were running before it."""
        self._before[scope] = threads, self._own.spawns, elapsed()
        try:
            yield
        finally:
            self._before.pop(scope, None)

    def _may_be_one(self, scope: Scope, entry: Entry) -> bool:
        if scope not in self._before or entry.request.method not in READS:
            return False
        threads, spawns, _ = self._before[scope]
        started = self._own.spawns > spawns or not threads.issuperset(threading.enumerate())
        return started and is_loopback(address_of(entry.asked.raw.url)[0])

    def is_one(self, scope: Scope, entry: Entry) -> bool:
        """Return whether a request that is about to be sent will find its port closed."""
        return self._may_be_one(scope, entry) and is_closed(*address_of(entry.asked.raw.url))

    def refused(self, scope: Scope, entry: Entry, miss: Refusal) -> Response:
        """In replay, fail a request as a closed port does and put off its miss, or else raise that."""
        if not self._may_be_one(scope, entry) or elapsed() - self._before[scope][2] > _PATIENCE_SECONDS:
            raise miss
        scope.ledger.withdraw(entry)

        def settle() -> None:
            if not self._own.has(*address_of(entry.asked.raw.url)):
                scope.ledger.note(miss.problem, miss.identity)

        scope.at_rest.append(settle)
        return Response(None, ending="connect", error=REFUSED)

    def sent(self, scope: Scope, entry: Entry) -> None:
        """While recording, see to it that such a request leaves nothing behind."""

        def settle() -> None:
            if entry.take and self._own.has(*address_of(entry.asked.raw.url)):
                scope.effects.forget(entry.take.step)
                scope.ledger.withdraw(entry)
                entry.store.folders[0].file(entry.name).unlink(missing_ok=True)

        if self._may_be_one(scope, entry):
            scope.at_rest.append(settle)
