"""Damaging the first attempt of each of a case's requests or, for a lasting outage, every attempt."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from harness.faults.damage import KINDS, LASTING, TOOL_KINDS, Damaged, Target
from harness.models import Response
from harness.recording.ledger import Entry
from harness.recording.live import LiveCall
from harness.recording.scope import Scope
from harness.recording.source import Source

_MOST_ATTEMPTS = 50  # an app that never gives up must end too
_LARGEST_KEPT = 2**16  # bytes


# Given an entry and its recorded response: the response to serve, and whether that uses up the take.
Substitute = Callable[[Entry, Response], tuple[Response, bool]]


class Faults:
    """A `Source` that shows each recorded reply to `substitute`, and serves what that returns."""

    def __init__(self, inner: Source, substitute: Substitute) -> None:
        self._inner, self._substitute = inner, substitute

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Return the app's reply, damaged or not. A metric's, and a token, are left as they are."""
        recorded = self._inner.answer(scope, entry)
        if not isinstance(recorded, Response) or entry.take is None or entry.take.token or entry.by_metric:
            return recorded
        response, uses_take = self._substitute(entry, recorded)
        entry.invites_retry |= response is not recorded
        if not uses_take:
            scope.ledger.release_take(entry)
        return response


def _seed_for(seed: int, key: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed} {key}".encode()).digest()[:4])


def _damage_of(kind: str) -> str:
    return "server_error" if kind == LASTING else kind


class FaultSurvey:
    """Watches a case's run with no fault. A kind that would damage none of its replies needs no trial."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._idle = [*KINDS, *TOOL_KINDS]
        self._first: dict[tuple[str, str], tuple[Response, Damaged]] = {}  # by kind and key
        self._lock = threading.Lock()
        self.largest_call = 0  # bytes

    def watch(self, entry: Entry, response: Response) -> tuple[Response, bool]:
        """Try on a copy each kind that has not applied so far, and serve the reply as it is."""
        target, seed = Target(entry.request, response), _seed_for(self._seed, entry.key)
        size = sum(map(len, response.chunks))
        with self._lock:
            self.largest_call = max(self.largest_call, len(entry.request.body) + size)
            for kind in list(self._idle):
                if result := target.damaged(kind, seed):
                    self._idle.remove(kind)
                    if size <= _LARGEST_KEPT:
                        self._first[kind, entry.key] = response, result
        return response, True

    def applies(self, kind: str) -> bool:
        """Return whether this kind damages any of the replies."""
        return _damage_of(kind) not in self._idle

    def known(self, kind: str, key: str, response: Response) -> Damaged | None:
        """Return the damage to a reply, if it has been worked out already."""
        seen, result = self._first.get((kind, key), (None, None))
        return result if seen == response else None


class Injector:
    """Damages the replies of one case with one kind of fault, and adds what it did to `damaged`."""

    def __init__(self, kind: str, seed: int, damaged: list[str], survey: FaultSurvey | None = None) -> None:
        self._kind, self._seed, self._survey = kind, seed, survey
        self._tried: set[tuple[str, int]] = set()
        self._attempts: Counter[tuple[str, int]] = Counter()
        self._outlasted = False
        self._lock = threading.Lock()
        self._damaged = damaged

    def damage(self, entry: Entry, response: Response) -> tuple[Response, bool]:
        """Return the response to serve, and whether it uses up the take.

        An outage comes before the recorded reply, which a retry then gets. A bad answer stands in for it.
        """
        key, sample, kind = entry.key, entry.sample, _damage_of(self._kind)
        with self._lock:
            self._attempts[key, sample] += 1
            self._outlasted |= self._kind == LASTING and self._attempts[key, sample] > _MOST_ATTEMPTS
            if self._outlasted:
                self._damaged.clear()  # we never saw what it does in the end, so the trial does not count
                return response, True
            if self._kind != LASTING and (key, sample) in self._tried:
                return response, True
            target = Target(entry.request, response)
            result = self._survey.known(kind, key, response) if self._survey else None
            result = result or target.damaged(kind, _seed_for(self._seed, key))
            # A recorded failure is no attempt of ours: the damage waits for the first real reply.
            if result or not target.has_failed:
                self._tried.add((key, sample))
            if result is None:
                return response, True
            self._damaged.append(result.what)
            return replace(result.response), not result.is_outage
