"""In the proof: finds what a case sent on the first run in a request's place, so that the case can go on."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from harness.capture.context import CaseContext
from harness.capture.ledger import Entry, Sent, Varied
from harness.capture.replay import miss
from harness.store.cassettes import Store
from harness.store.folder import Found
from harness.store.format import StoredRequest, Take
from harness.store.nearest import Leaves, nearest, without_headers
from harness.store.volatile import spots

_MOST_CANDIDATES = 32  # requests that are sent together may overtake each other


class FirstRun:
    """What each case, import and wide fixture sent, by the name of its effects."""

    def __init__(self, sent: Mapping[str, Sequence[Sent]]) -> None:
        self._left = {owner: {(s.name, s.sample, s.n): s for s in each} for owner, each in sent.items()}
        self._senders = {s.key: (owner, s) for owner, each in sent.items() for s in each}
        self._leaves: dict[str, Leaves] = {}  # of the case that is running, by file
        self._lock = threading.Lock()

    def knows(self, context: CaseContext, entry: Entry) -> bool:
        """Return whether the first run would have noted such a request."""
        return context.effects.name in self._left and not entry.is_download

    def note(self, context: CaseContext, found: Found, take: Take) -> None:
        """Note that a request was the same as before."""
        with self._lock:
            self._left.get(context.effects.name, {}).pop((found.name, take.sample, take.n), None)

    def stand_in(self, context: CaseContext, entry: Entry) -> tuple[Found, Take] | None:
        """Return the reply that a request with no recording got then, and enter the request as varied.

        Raises `Refusal` if it is too unlike that one to go on.
        """
        owner, ledger = context.effects.name, context.ledger
        if not self.knows(context, entry):
            return None
        request = StoredRequest.of(entry.request)
        sender, sent = self._senders.get(entry.key, (owner, None))
        if sent and sender != owner:
            ledger.varied.append(Varied(sent=sent, request=request, case=ledger.case, is_anothers=True))
            return _recorded(entry.store.cassettes.store(sent.suite), sent)
        now = entry.store.leaves(entry.request)
        with self._lock:
            if not ledger.varied:
                self._leaves.clear()
            if (sent := self._counterpart(owner, entry, now)) is None:
                return None
            del self._left[owner][sent.name, sent.sample, sent.n]
            then = self._leaves[sent.name]
            ledger.varied.append(Varied(sent=sent, request=request, case=ledger.case))
        if without_headers(then).keys() != without_headers(now).keys():
            raise miss(entry, "is too unlike the first run's to go on")
        found = (
            spot
            for path in now
            if then.get(path, now[path]) != now[path]
            for spot in spots(then[path], now[path])
        )
        context.mapping.bindings.bind(((spot.old, spot.new) for spot in found), "proof")
        entry.asked = replace(entry.asked, key=sent.key)  # so that its effects stay in step
        return _recorded(entry.store, sent)

    def _counterpart(self, owner: str, entry: Entry, now: Leaves) -> Sent | None:
        route = entry.sample, entry.request.method, urlsplit(entry.request.url).netloc
        left = [each for each in self._left[owner].values() if (each.sample, each.method, each.host) == route]
        known = []
        for sent in left[:_MOST_CANDIDATES]:
            if sent.name not in self._leaves and (found := entry.store.named(sent.name)):
                self._leaves[sent.name] = entry.store.leaves(found.request())
            known += [sent] if sent.name in self._leaves else []
        alike = [sent for sent in known if self._leaves[sent.name].keys() == now.keys()] or known
        [best] = nearest([now], [self._leaves[sent.name] for sent in alike])
        return next((sent for sent in alike if self._leaves[sent.name] is best), None)


def _recorded(store: Store, sent: Sent) -> tuple[Found, Take] | None:
    found = store.named(sent.name)
    take = found.recording.take(sent.sample, sent.n) if found else None
    return (found, take) if found and take else None
