"""Damaging the first attempt of each of a case's requests or, for a lasting outage, every attempt."""

import hashlib
import threading
from collections import Counter

from harness.capture.ledger import Entry
from harness.models import Response
from harness.providers.decode import decode

_MOST_ATTEMPTS = 50  # an app that never gives up must end too


class Injector:
    """Damages the replies of one case with one kind of fault, and adds what it did to `damaged`."""

    def __init__(self, kind: str, seed: int, damaged: list[str]) -> None:
        self._kind, self._seed = kind, seed
        self._tried: set[tuple[str, int]] = set()
        self._attempts: Counter[tuple[str, int]] = Counter()
        self._outlasted = False
        self._lock = threading.Lock()
        self._damaged = damaged

    def damage(self, entry: Entry, response: Response) -> tuple[Response, bool]:
        """Return the response to serve, and whether it uses up the take.

        An outage comes before the recorded reply, which a retry then gets. A bad answer stands in for it.
        """
        from harness.faults.damage import LASTING, damage  # not at start-up: few runs have faults

        key, sample, request = entry.key, entry.sample, entry.request
        with self._lock:
            self._attempts[key, sample] += 1
            self._outlasted |= self._kind == LASTING and self._attempts[key, sample] > _MOST_ATTEMPTS
            if self._outlasted:
                self._damaged.clear()  # we never saw what it does in the end, so the trial does not count
                return response, True
            if self._kind != LASTING and (key, sample) in self._tried:
                return response, True
            seed = int.from_bytes(hashlib.sha256(f"{self._seed} {key}".encode()).digest()[:4])
            result = damage(request, response, "server_error" if self._kind == LASTING else self._kind, seed)
            # A recorded failure is no attempt of ours: the damage waits for the first real reply.
            if decode(request, response).failure is None:
                self._tried.add((key, sample))
            if result is None:
                return response, True
            self._damaged.append(result.what)
            is_outage = self._kind == "tool_error" or decode(request, result.response).failure is not None
            return result.response, not is_outage
