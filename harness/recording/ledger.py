"""The ledger: what one case asked for and got. It, not any exception, decides the verdict.

The recorder writes it. When the app has returned, `suites.runner` reads its calls, and `Scope.close` its
problems.
"""

import math
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from harness.models import Call, Request, Response
from harness.providers.decode import decode
from harness.providers.jobs import join_jobs
from harness.providers.routes import may_be_for_embeddings
from harness.recording.histories import Histories
from harness.recording.problem import Problem
from harness.store.cassettes import KeyedRequest, Store
from harness.store.format import Take
from harness.store.takes import cost_of

MOST_PROBLEMS = 1000
_LARGE = 4096  # bytes


@dataclass(slots=True)
class Entry:
    """A line of the ledger: a request, and which take of which recording answered it."""

    store: Store
    asked: KeyedRequest
    sample: int = 0
    by_metric: bool = False  # or set aside by the suite
    metric: str | None = None  # the name of the one that sent it
    n: int = 0  # how often this sample sent the same request before
    sender: object = None  # the thread or the task
    by_child: bool = False  # it came through the proxy
    histories: Histories | None = None  # its ledger's, if the ledger holds it
    is_withdrawn: bool = False  # it is none of its scope's calls

    # Its answer.
    name: str = ""  # the recording's file
    found_by: str = ""  # and that file's key
    take: Take | None = None
    digest: str = ""  # the take's
    response: Response | None = None  # the take's, with this run's paths and ids, or what took its place
    live: bool = False
    repeat: bool = False  # it got the last take again
    invites_retry: bool = False  # the app is known to ask again, so its next sleep is a pause between tries
    _call: Call | None = None

    @property
    def key(self) -> str:
        return self.asked.key

    @property
    def request(self) -> Request:
        return self.asked.request

    @property
    def as_sent(self) -> Request:
        """The request scrubbed, and with this run's paths and ids."""
        return self.store.cassettes.scrubber.request(self.asked.raw) if self.asked.is_mapped else self.request

    def is_effect(self, take: Take) -> bool:
        """Return whether the request, with this reply, is no model call."""
        return self.asked.traffic == "effect" or take.step is not None

    def other_credentials(self, take: Take) -> str | None:
        """Return how the request's credentials differ from those of a take, if they do."""
        return self.store.cassettes.signers.difference(self.asked.raw, take)

    def set_answer(self, name: str, found_by: str, take: Take, response: Response) -> None:
        """Note what answers the request."""
        self.name, self.found_by, self.take, self.response = name, found_by, take, response
        self._call = None

    def compact(self) -> None:
        """Keep the answer for the rest of the case, in as little memory as will do."""
        take, response = self.take, self.response
        if self.histories is None or take is None or response is None:
            return
        self.digest = take.digest()
        self.histories.keep(self.asked)
        # Nothing reads vectors again, and a case may replay hundreds of megabytes of them.
        may_be_vectors = len(take.content) > _LARGE and may_be_for_embeddings(self.request.url)
        if may_be_vectors and self.call.operation == "embeddings":  # only then is it decoded here
            if self.call.failure and (take.status, take.ending) == (response.status, response.ending):
                return  # the provider itself failed, so the body is evidence
            self.take = take.without_body()
            self.call.response = self.response = replace(response, chunks=())

    @property
    def call(self) -> Call:
        """The call, decoded when it is first needed."""
        if self._call is None:
            assert self.response is not None and self.take is not None
            self._call = decode(self.as_sent, self.response)
            self._call.key, self._call.seconds = self.name, self.take.seconds
            self._call.cost = cost_of(self.take, self._call)
            if self.histories:
                self.histories.share(self._call)
        return self._call


@dataclass(eq=False)
class Ledger:
    """One case's calls and problems. Any of its threads may write to it."""

    case: str | None = None
    most_kept: float = math.inf  # entries, where no scorecard needs them all: memory then stays flat
    entries: list[Entry] = field(default_factory=list)
    replaced: list[Entry] = field(default_factory=list)  # failed takes that this run recorded again
    problems: list[Problem] = field(default_factory=list)
    used: set[tuple[str, str]] = field(default_factory=set)  # suite and file
    # The run's own servers that got a model's request and ran as the app, and whether it has a recording.
    unnamed_servers: dict[str, bool] = field(default_factory=dict)
    calls: int = 0
    withdrawn: int = 0  # those of `calls` that proved to be none of the case's
    repeats: int = 0
    _histories: Histories = field(default_factory=Histories)
    _asked: dict[tuple[str, int], int] = field(default_factory=dict)  # by key and sample
    _released: dict[tuple[str, int], list[int]] = field(default_factory=lambda: defaultdict(list))
    _refusals: Counter[str] = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def own_calls(self) -> int:
        """The number of calls, without those that were withdrawn, as a token exchange is."""
        return self.calls - self.withdrawn

    def add(self, entry: Entry) -> None:
        """Give a request its place, and its number among the same requests, as it is sent."""
        with self._lock:
            same = entry.key, entry.sample
            if self._released and (released := self._released[same]):
                released.remove(n := min(released))
                entry.n = n
            else:
                entry.n = self._asked.get(same, 0)
                self._asked[same] = entry.n + 1
            self.calls += 1
            if self.calls <= self.most_kept:
                entry.histories = self._histories
                self.entries.append(entry)

    def release_take(self, entry: Entry) -> None:
        """Let the next identical request have the take that this one did not use up."""
        with self._lock:
            self._released[entry.key, entry.sample].append(entry.n)

    def withdraw(self, entry: Entry) -> None:
        """Leave a request out of the case's calls."""
        if not entry.is_withdrawn:
            self.release_take(entry)
            entry.is_withdrawn = True
            entry.response = entry.take = None
            with self._lock:
                self.withdrawn += 1

    def count_repeat(self, entry: Entry) -> None:
        """Note that a request got the last take again."""
        entry.repeat = True
        with self._lock:
            self.repeats += 1

    def note(self, problem: Problem, identity: str | None = None) -> int:
        """Enter a problem once, however often an app retries. Return the number of tries."""
        identity = identity or problem.message
        with self._lock:
            self._refusals[identity] += 1
            if self._refusals[identity] == 1 and len(self.problems) < MOST_PROBLEMS:
                self.problems.append(problem.model_copy(update={"case": self.case}))
            return self._refusals[identity]

    def take_misses_of(self, metric: str) -> list[Problem]:
        """Remove a metric's misses and return them, unless there is any other problem."""
        with self._lock:
            if any(problem.metric != metric for problem in self.problems):
                return []
            misses = self.problems.copy()
            self.problems.clear()
            return misses

    def answered(self, since: int = 0) -> list[Entry]:
        """Return the entries that have a response, in the order sent."""
        entries = [entry for entry in self.entries[since:] if entry.response is not None]
        if any(entry.request.method == "GET" for entry in entries):
            join_jobs(entry.call for entry in entries)
        return entries
