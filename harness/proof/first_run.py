"""The proof's source: a request with no recording gets the first run's reply, so the case can go on."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from harness.models import Response
from harness.recording.ledger import Entry
from harness.recording.live import LiveCall
from harness.recording.scope import Scope
from harness.recording.serving import Miss, NoRecording
from harness.recording.source import Source
from harness.recording.sources.replay import replay
from harness.rewrite.ids.volatile import spots
from harness.store.cassettes import Store
from harness.store.folder import RecordingFile
from harness.store.format import StoredRequest, Take
from harness.store.nearest import Leaves, nearest, without_headers
from harness.suites.results.sent import Sent, Varied

_MOST_CANDIDATES = 32  # requests that are sent together may overtake each other
_varied: WeakKeyDictionary[Scope, list[Varied]] = WeakKeyDictionary()


def varied_in(scope: Scope) -> list[Varied]:
    """Return the requests that a scope has sent otherwise than on the first run."""
    return _varied.setdefault(scope, [])


class FirstRun:
    """A `Source` that pairs each request with the first run's, and notes those that differ."""

    def __init__(self, inner: Source, sent: Mapping[str, Sequence[Sent]]) -> None:
        """`sent` is what each case, import and wide fixture sent, by the name of its effects."""
        self._inner = inner
        self._left = {owner: {(s.name, s.sample, s.n): s for s in each} for owner, each in sent.items()}
        self._senders = {s.key: (owner, s) for owner, each in sent.items() for s in each}
        self._leaves: dict[str, Leaves] = {}  # of the case that is running, by file
        self._lock = threading.Lock()

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Return the recorded response or else that of the request which the first run sent in its place."""
        answer = self._inner.answer(scope, entry)
        left = self._left.get(scope.effects.name)
        if left is None:  # it did not run then
            return answer
        if answer is None:
            recorded = self._stand_in(scope, entry)
            if recorded is None:
                raise NoRecording(entry, "is sent on a second run, and was not on the first")
            return replay(scope, entry, *recorded)
        if entry.take:
            with self._lock:
                left.pop((entry.name, entry.take.sample, entry.take.n), None)
        return answer

    def _stand_in(self, scope: Scope, entry: Entry) -> tuple[RecordingFile, Take] | None:
        """Return the reply that a request with no recording got then, and note the request as varied.

        Raises `Miss` if it is too unlike that one to go on.
        """
        owner, ledger, varied = scope.effects.name, scope.ledger, varied_in(scope)
        request = StoredRequest.of(entry.request)
        sender, sent = self._senders.get(entry.key, (owner, None))
        if sent and sender != owner:
            varied.append(Varied(sent=sent, request=request, case=ledger.case, is_anothers=True))
            return _recorded(entry.store.cassettes.store(sent.suite), sent)
        now = entry.store.leaves(entry.request)
        with self._lock:
            if not varied:
                self._leaves.clear()
            if (sent := self._counterpart(owner, entry, now)) is None:
                return None
            del self._left[owner][sent.name, sent.sample, sent.n]
            then = self._leaves[sent.name]
            varied.append(Varied(sent=sent, request=request, case=ledger.case))
        if without_headers(then).keys() != without_headers(now).keys():
            raise Miss(entry, "is too unlike the first run's to go on")
        found = (
            spot
            for path in now
            if then.get(path, now[path]) != now[path]
            for spot in spots(then[path], now[path])
        )
        scope.mapping.bindings.bind(((spot.old, spot.new) for spot in found), "proof")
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


def _recorded(store: Store, sent: Sent) -> tuple[RecordingFile, Take] | None:
    found = store.named(sent.name)
    take = found.recording.take(sent.sample, sent.n) if found else None
    return (found, take) if found and take else None
