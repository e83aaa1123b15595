"""Damaging the first attempt of each of a case's requests."""

import hashlib
import threading

from harness.wire.call import Exchange
from harness.wire.decode import decode


class Injector:
    def __init__(self, kind: str, seed: int) -> None:
        self._kind, self._seed = kind, seed
        self._tried: set[tuple[str, int]] = set()
        self._lock = threading.Lock()
        self.damaged: list[str] = []

    def damage(self, key: str, sample: int, exchange: Exchange) -> tuple[Exchange, bool]:
        """The exchange to serve, and whether it uses up the take.

        An outage comes before the recorded reply, which a retry then gets. A bad answer stands in for it.
        """
        from harness.wire.faults import damage

        with self._lock:
            if (key, sample) in self._tried:
                return exchange, True
            seed = int.from_bytes(hashlib.sha256(f"{self._seed} {key}".encode()).digest()[:4])
            result = damage(exchange, self._kind, seed)
            # A recorded failure is no attempt of ours: the damage waits for the first real reply.
            if decode(exchange).failure is None:
                self._tried.add((key, sample))
            if result is None:
                return exchange, True
            self.damaged.append(result.what)
            return result.exchange, decode(result.exchange).failure is None
