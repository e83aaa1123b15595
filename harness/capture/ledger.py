"""The ledger: what one case asked for and got. It, not any exception, decides the verdict."""

import contextlib
import math
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from harness.capture.problem import Problem
from harness.errors import CallRefused, Halt
from harness.models import Call, Request, Response
from harness.providers.decode import decode
from harness.providers.jobs import join_jobs
from harness.store.cassettes import Store
from harness.store.format import Take
from harness.store.takes import cost_of

if TYPE_CHECKING:
    from harness.capture.live import LiveCall

MOST_PROBLEMS = 1000


@dataclass(slots=True)
class Entry:
    """One call. It has its place from the moment it is sent, and its reply once that has ended."""

    store: Store
    key: str
    request: Request
    sample: int = 0
    by_metric: bool = False
    name: str = ""  # the recording's file
    take: Take | None = None
    response: Response | None = None
    repeat: bool = False
    live: bool = False
    _call: Call | None = None

    @property
    def call(self) -> Call:
        if self._call is None:
            assert self.response is not None and self.take is not None
            self._call = decode(self.request, self.response)
            self._call.key, self._call.seconds = self.name, self.take.seconds
            self._call.cost = cost_of(self.take, self._call)
        return self._call

    def set_ask_again(self, ask_again: bool) -> None:
        assert self.take is not None
        place, change = (self.take.sample, self.take.n), {"ask_again": ask_again}

        def edit(takes: list[Take]) -> list[Take]:
            return [
                take.model_copy(update=change) if (take.sample, take.n) == place else take for take in takes
            ]

        self.store.change(self.key, self.request, edit)


@dataclass(eq=False)
class Ledger:
    owner: str  # in words, for messages
    store: Store
    case: str | None = None
    halts: bool = True  # False where pytest cannot carry a BaseException: imports and wide fixtures
    most_kept: float = math.inf  # entries, where no scorecard needs them all: memory then stays flat
    # Given a key, a sample, the request and the recorded reply: the reply to serve, and whether that uses up the take.
    substitute: Callable[[str, int, Request, Response], tuple[Response, bool]] | None = None
    sample: int = 0
    by_metric: bool = False

    entries: list[Entry] = field(default_factory=list)
    replaced: list[Entry] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    used: set[tuple[str, str]] = field(default_factory=set)  # suite and file
    calls: int = 0
    repeats: int = 0
    asked: Counter[tuple[str, int]] = field(default_factory=Counter)  # by key and sample
    refusals: Counter[str] = field(default_factory=Counter)
    in_flight: "set[LiveCall]" = field(default_factory=set)
    at_close: list[Callable[[], None]] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def open_entry(self, key: str, request: Request) -> tuple[Entry, int]:
        """A place for a call, and how often this case has sent the same request before."""
        entry = Entry(self.store, key, request, self.sample, self.by_metric)
        with self.lock:
            n = self.asked[key, self.sample]
            self.asked[key, self.sample] = n + 1
            self.calls += 1
            if self.calls <= self.most_kept:
                self.entries.append(entry)
        return entry, n

    def note(self, problem: Problem, identity: str | None = None) -> int:
        """Enter a problem once, however often an app retries. Gives the number of tries."""
        identity = identity or problem.message
        with self.lock:
            self.refusals[identity] += 1
            if self.refusals[identity] == 1 and len(self.problems) < MOST_PROBLEMS:
                self.problems.append(problem.model_copy(update={"case": self.case}))
            return self.refusals[identity]

    def is_waiting_on_provider(self) -> bool:
        return any(call.is_alive() for call in list(self.in_flight))

    def discard_open_calls(self) -> None:
        for call in list(self.in_flight):
            call.discard()

    def end_open_calls(self) -> None:
        for call in list(self.in_flight):
            with contextlib.suppress(CallRefused, Halt):  # a failed write is in `problems` already
                call.end("abandoned" if call.begun else "cancelled")

    def answered(
        self, sample: int | None = None, by_metric: bool | None = None, since: int = 0
    ) -> list[Entry]:
        entries = [
            entry
            for entry in self.entries[since:]
            if entry.response is not None
            and sample in (None, entry.sample)
            and by_metric in (None, entry.by_metric)
        ]
        if any(entry.request.method == "GET" for entry in entries):
            join_jobs(entry.call for entry in entries)
        return entries
