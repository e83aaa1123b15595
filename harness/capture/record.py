"""Pays for a request once, on any number of workers, and writes what comes back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from harness.capture.budget import Budget
from harness.capture.clock import real_time
from harness.capture.context import CaseContext
from harness.capture.ledger import Entry
from harness.capture.problem import Problem, Refusal
from harness.capture.replay import serve
from harness.errors import HarnessError
from harness.models import Call, Response
from harness.providers.prices import estimate
from harness.settings import SHARED
from harness.store import ask_again
from harness.store.cassettes import Cassettes
from harness.store.format import Take
from harness.store.takes import make_take, timestamp

if TYPE_CHECKING:
    from filelock import BaseFileLock


@dataclass
class Claim:
    """The right to send a request. Whoever holds it pays; the others wait, and then find the take."""

    lock: "BaseFileLock"
    old: Take | None  # the take that it replaces


class Writer:
    """Decides, under a lock and within the budget, who sends a request. Then it writes the take."""

    def __init__(self, cassettes: Cassettes, *, run: str, started: float, limit: float) -> None:
        self._cassettes, self._run, self._started, self._limit = cassettes, run, timestamp(started), limit

    @cached_property
    def budget(self) -> Budget:
        return Budget(self._cassettes.project.scratch("locks") / f"{self._run}.account", self._limit)

    def try_claim(self, context: CaseContext, entry: Entry) -> Response | Claim | None:
        """Return the response if a good one is recorded, else a claim. None means wait, and try again."""
        from filelock import FileLock, Timeout

        path = self._cassettes.project.scratch("locks") / f"{entry.key[:32]}-{entry.sample}-{entry.n}.lock"
        lock, answer = FileLock(path, thread_local=False), None
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        try:
            return (answer := self._claim(context, entry, lock))
        finally:
            if not isinstance(answer, Claim):
                lock.release()

    def _claim(self, context: CaseContext, entry: Entry, lock: "BaseFileLock") -> Response | Claim | None:
        ledger, request = context.ledger, entry.request
        found = entry.store.find(entry.key) or entry.store.adopt_staged(entry.key, request)
        take = found.recording.take(entry.sample, entry.n) if found else None
        if found and take and not take.token and not ask_again.is_due(take, self._started):
            return serve(context, entry, found.name, take)
        if ledger.problems:
            # The app now runs on a false premise, and what it asks next is not worth paying for.
            raise Refusal(ledger.problems[0])
        if not self.budget.try_reserve(lock.lock_file, estimate(request.method, request.url, request.body)):
            return None
        if found and take and not take.token:
            ledger.replaced.append(replace(entry, name=found.name, take=take, response=take.response()))
        return Claim(lock, take)

    def finish(self, context: CaseContext, entry: Entry, claim: Claim, response: Response | None) -> None:
        """Write the response, if there is one, pay for it, and give up the claim."""
        call = None
        try:
            if response is not None:
                self._cassettes.scrubber.read_environment()
                take, call = make_take(entry.request, response, self._cassettes.scrubber, at=real_time())
                self._save(context, entry, take, call)
        finally:
            try:
                self.budget.settle(claim.lock.lock_file, call)
            except HarnessError as failure:
                context.ledger.note(Problem(kind="storage", message=str(failure)))
            finally:
                claim.lock.release()

    def _save(self, context: CaseContext, entry: Entry, take: Take, call: Call) -> None:
        if take.token:
            # Apps cache tokens, so which case asks is an accident: the exchange belongs to no row.
            store = self._cassettes.store(SHARED)
            name = store.change(entry.key, entry.request, lambda old: [t for t in old if t.token] or [take])
        else:
            store, take.sample, take.n = entry.store, entry.sample, entry.n
            same = (e for e in context.ledger.entries if (e.key, e.sample) == (entry.key, entry.sample))
            own = {earlier.n for earlier in same if earlier.live}
            name = store.change(
                entry.key, entry.request, lambda old: ask_again.with_take(old, take, call, own, self._started)
            )
            entry.name, entry.take, entry.response, entry.live = name, take, take.response(), True
        context.ledger.used.add((store.suite, name))
