"""The one decision that every hook defers to: replay this request, send it, or refuse it."""

import os
import time
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from harness.capture.budget import Budget
from harness.capture.destinations import Passthrough, carries_telemetry, is_telemetry
from harness.capture.ledger import Entry, Ledger
from harness.capture.live import MOST_BODY_BYTES, TOO_LARGE, LiveCall, is_sending
from harness.capture.ownership import Ownership
from harness.capture.problem import Problem
from harness.capture.stopping import Stopper
from harness.errors import CallRefused, DamagedFile, HarnessError
from harness.models import Request, Response
from harness.providers.prices import estimate
from harness.providers.routes import is_model_url
from harness.settings import SHARED
from harness.store.cassettes import Cassettes, Found, Store
from harness.store.downloads import is_download
from harness.store.format import StoredRequest, Take
from harness.store.takes import lost_answer, timestamp

if TYPE_CHECKING:
    from filelock import BaseFileLock

MOST_REPEATS = 50
_POLL_SECONDS = 0.02
_MOST_WAIT_SECONDS = 900


class _Wanted(NamedTuple):
    """A take to record, unless someone else does first."""

    entry: Entry
    n: int
    deadline: float


class Recorder:
    def __init__(self, cassettes: Cassettes, *, live: bool, run: str, started: float, budget: float) -> None:
        self.cassettes = cassettes
        self.live = live
        self.shared = cassettes.store(SHARED)
        self.passthrough = Passthrough(cassettes.project.settings.passthrough)
        self.ownership = Ownership()
        self.stopper = Stopper()
        self.unhooked: dict[str, str] = {}  # by package: why a client is left to the socket guard
        self._run, self._started, self._limit = run, timestamp(started), budget
        self._pid = os.getpid()
        self._last_found: tuple[Store, str, Found] | None = None

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.cassettes.project.scratch("locks") / f"{self._run}.account", self._limit)

    def ledger_for(self, url: str) -> Ledger | None:
        """Whose request this is. None for our own sends, an unmarked test's, and a passthrough."""
        if is_sending() or (self.passthrough and self.passthrough.covers_url(url)):
            return None
        if self.ownership.run_is_over and (is_model_url(url) or is_telemetry("POST", url)):
            return self.ownership.strays  # an atexit handler's; other clean-up is none of our business
        return self.ownership.current()

    def answer(self, ledger: Ledger, request: Request) -> Response | LiveCall:
        if isinstance(found := self._look_up(ledger, request), Response):
            return found
        while (answer := self._try_recording(ledger, found)) is None:
            time.sleep(_POLL_SECONDS)
        return answer

    async def answer_async(self, ledger: Ledger, request: Request) -> Response | LiveCall:
        if isinstance(found := self._look_up(ledger, request), Response):
            return found
        import anyio

        while (answer := self._try_recording(ledger, found)) is None:
            await anyio.sleep(_POLL_SECONDS)
        return answer

    def refuse(self, ledger: Ledger, problem: Problem, identity: str | None = None) -> NoReturn:
        """Enter the problem in the ledger, and only then raise."""
        if os.getpid() != self._pid:
            self.ownership.tell_parent(problem)
        self.stopper.stop(ledger, problem.message, ledger.note(problem, identity))

    def is_stale(self, take: Take) -> bool:
        """An earlier run's outage. This run's own is served again, so that all cases see one reply."""
        return self.live and take.ask_again and take.recorded_at < self._started

    def _look_up(self, ledger: Ledger, raw: Request) -> Response | _Wanted:
        if carries_telemetry(raw):
            return Response(200, {"content-type": "application/json"}, [b"{}"])
        request = self.cassettes.scrubber.request(raw)
        self._admit(ledger, request)
        # Only a cold cache asks for a download, so it belongs to no row.
        download = is_download(request.method, request.url)
        store = self.shared if download else ledger.store
        try:
            key = self.cassettes.keying.key(request)
            if (found := self._find(store, key)) is None:
                # A fixture or a `.env` file may have set a credential since the case began.
                self.cassettes.scrubber.read_environment()
                request = self.cassettes.scrubber.request(raw)
                key, found = store.find_loosely(request)
            entry, n = (Entry(store, key, request), 0) if download else ledger.open_entry(key, request)
            if self.live:
                return _Wanted(entry, n, time.monotonic() + _MOST_WAIT_SECONDS)
            return self._replay(ledger, entry, n, found)
        except DamagedFile as error:
            self.refuse(ledger, Problem(kind="damaged", message=str(error)))

    def _admit(self, ledger: Ledger, request: Request) -> None:
        most_calls = self.cassettes.project.settings.max_calls
        if stray := self.ownership.stray(os.getpid() != self._pid):
            self.refuse(ledger, Problem(kind="blocked", message=f"{request.method} {request.url} {stray}"))
        if len(request.body) > MOST_BODY_BYTES:
            self.refuse(ledger, Problem(kind="limit", message=f"The request to {request.url} {TOO_LARGE}."))
        if self.live and ledger.calls >= most_calls:
            message = f"Stopped at {most_calls:,} calls in one case. If that is no loop, raise --max-calls."
            self.refuse(ledger, Problem(kind="limit", message=message))

    def _find(self, store: Store, key: str) -> Found | None:
        # A file of many takes is parsed once, not once a take.
        if (last := self._last_found) and last[0] is store and last[1] == key:
            return last[2]
        found = store.find(key)
        if found and len(found.recording.takes) > 1 and not self.live:
            self._last_found = (store, key, found)
        return found

    def _replay(self, ledger: Ledger, entry: Entry, n: int, found: Found | None) -> Response:
        if found is None or found.recording.takes[0].token or found.recording.takes[0].ask_again:
            # A token exchange is kept apart, and outranks a failed try at it.
            if (shared := self.shared.find(entry.key)) and (token := shared.recording.takes[0]).token:
                ledger.used.add((SHARED, shared.name))
                return token.response()
            if found is None:
                self._miss(ledger, entry, "has no recording", explain=True)
        take = found.recording.take(entry.sample, n)
        if take is None:
            take = found.recording.last(entry.sample)
            if take is None or take.n > n:
                self._miss(ledger, entry, f"is recorded, but not for sample {entry.sample + 1}, try {n + 1}")
            if n - take.n > MOST_REPEATS:
                self._miss(
                    ledger, entry, f"was repeated over {MOST_REPEATS} times past its last recorded reply"
                )
            entry.repeat = True
            with ledger.lock:
                ledger.repeats += 1
        return self._serve(ledger, entry, found.name, take)

    def _miss(self, ledger: Ledger, entry: Entry, words: str, *, explain: bool = False) -> NoReturn:
        request = entry.request
        problem = Problem(
            kind="miss",
            message=f"{request.method} {request.url} {words}.",
            request=StoredRequest.of(request) if explain else None,
            folder=entry.store.suite,
        )
        self.refuse(ledger, problem, f"{entry.key} {entry.sample}")

    def _serve(self, ledger: Ledger, entry: Entry, name: str, take: Take) -> Response:
        response = take.response()
        if ledger.substitute and not entry.by_metric:
            response, uses_take = ledger.substitute(entry.key, entry.sample, entry.request, response)
            with ledger.lock:
                ledger.asked[entry.key, entry.sample] -= not uses_take
            if not uses_take:
                self.stopper.hurry_caller(ledger)
        entry.name, entry.take, entry.response = name, take, response
        ledger.used.add((entry.store.suite, name))
        if take.ask_again and ledger.store is self.shared and not self.live and lost_answer(entry.call):
            # No row stands for this call, so none could be left unscored.
            message = (
                f"An import or a shared fixture got no answer ({entry.call.failure}). Run `harness record`."
            )
            ledger.note(Problem(kind="outage", message=message))
        if not self.live and (response.ending != "complete" or (response.status or 0) >= 400):
            self.stopper.skip_backoff(ledger)
        response.on_overrun = partial(self._overrun, ledger, entry)
        return response

    def _overrun(self, ledger: Ledger, entry: Entry) -> NoReturn:
        assert entry.take is not None
        did = "closed this stream" if entry.take.ending == "abandoned" else "gave up on this call"
        words = f"is recorded only in part: the app {did} then, and wants more of it now"
        if self.live:
            entry.set_ask_again(True)
            words += ". It is marked, so recording once more fetches it whole"
        self._miss(ledger, entry, words)

    def _try_recording(self, ledger: Ledger, wanted: _Wanted) -> Response | LiveCall | None:
        """None means wait: for another case that is sending the same request, or for the budget."""
        from filelock import FileLock, Timeout

        entry, answer = wanted.entry, None
        if time.monotonic() > wanted.deadline:
            message = f"Waited {_MOST_WAIT_SECONDS} s for another case that is sending {entry.request.url}."
            self.refuse(ledger, Problem(kind="limit", message=message))
        try:
            # Whoever holds the claim pays. The others wait, and then find the take.
            path = (
                self.cassettes.project.scratch("locks") / f"{entry.key[:32]}-{entry.sample}-{wanted.n}.lock"
            )
            claim = FileLock(path, thread_local=False)
            claim.acquire(blocking=False)
            try:
                return (answer := self._claimed(ledger, entry, wanted.n, claim))
            finally:
                if not isinstance(answer, LiveCall):
                    claim.release()
        except Timeout:
            return None
        except DamagedFile as error:
            self.refuse(ledger, Problem(kind="damaged", message=str(error)))
        except CallRefused:
            raise
        except (HarnessError, OSError) as error:
            self.refuse(ledger, Problem(kind="storage", message=str(error)))

    def _claimed(
        self, ledger: Ledger, entry: Entry, n: int, claim: "BaseFileLock"
    ) -> Response | LiveCall | None:
        request = entry.request
        found = entry.store.find(entry.key) or entry.store.adopt_staged(entry.key, request)
        take = found.recording.take(entry.sample, n) if found else None
        if found and take and not take.token and not self.is_stale(take):
            return self._serve(ledger, entry, found.name, take)
        if ledger.problems:
            # The app now runs on a false premise, and what it asks next is not worth paying for.
            self.refuse(ledger, ledger.problems[0])
        admitted = self.budget.admit(claim.lock_file, estimate(request.method, request.url, request.body))
        if isinstance(admitted, Problem):
            self.refuse(ledger, admitted)
        if not admitted:
            return None
        if found and take and not take.token:
            ledger.replaced.append(replace(entry, name=found.name, take=take, response=take.response()))
        return LiveCall(self, ledger, entry, n, claim, take)
