"""The effects of one case, in order: whether their recorded replies still hold, and whether any made state.

A reply holds while the same writes came before it. Only the order within one thread or task counts, since any
other is an accident of timing.
"""

import asyncio
import functools
import hashlib
import threading
import traceback
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import accumulate
from typing import Any

from harness.host.clock import real_time
from harness.host.off_loop import current_task
from harness.host.sending import is_sending
from harness.store.format import Step, Take
from harness.store.takes import timestamp

READS = ("GET", "HEAD", "OPTIONS")
_MARKS = 2**48
_awaiting: ContextVar[tuple[object, int]] = ContextVar("awaiting", default=(None, 0))


class Effects:
    """`name` tells it from all others in a run. `fixtures` gives those of the wide fixtures in use by now."""

    def __init__(
        self,
        name: str,
        fixtures: Callable[[], Sequence["Effects"]] = tuple,
        imports: "Effects | None" = None,
        *,
        is_shared: bool = False,
        has_order: bool = True,
    ) -> None:
        self.name, self.is_shared = name, is_shared
        # False for imports, since the selection decides which modules are imported.
        self.has_order = has_order
        self._fixtures, self._imports = fixtures, imports
        self.is_still_there = False  # this run has set the fixture up before, live, and undone nothing
        self.must_clean_up = False  # a case that uses the fixture wrote live, so its teardown must run too
        self.replayed_state = False  # the app holds something that the real service may not
        self.replayed_at: dict[str, str] = {}  # by host: the first request there that a recording answered
        self.replayed_failures: dict[str, None] = {}  # the URLs whose recorded reply is a 5xx, or none
        self.has_sent = False  # some effect was live
        self.wrote_at = ""  # when its first live write was sent
        self.ran_again = False  # an effect that had a good recording was sent
        self._lock = threading.Lock()
        self._clock = 0
        self._lanes: dict[object, int] = {}
        self._steps: list[tuple[Step, int]] = []  # each with what the fixtures had written
        self._writes: list[tuple[Step, str, int]] = []  # each with its key, and a mark of that and its reply
        self.written = 0  # the sum of those marks, in which order plays no part
        self._latest: dict[tuple[int, int], tuple[int, int]] = {}  # effect and write, by lane now and then
        self._unordered_write = False  # of a recording that kept no order
        self._disordered = False

    def with_earlier(self) -> list["Effects"]:
        """Return these effects, and all that they build on."""
        return [self, *self._fixtures(), *filter(None, [self._imports])]

    def _written_before(self) -> int:
        """Not by imports, since the selection decides which modules are imported."""
        marks = filter(None, (each.written for each in self._fixtures()))
        return sum(place * mark for place, mark in enumerate(marks, 1))

    def lane(self) -> int:
        """Return the number of the thread or task that is calling."""
        sender = _sender()
        with self._lock:
            return self._lanes.setdefault(sender, len(self._lanes))

    def replayed(self, key: str, method: str, take: Take) -> None:
        """Note a recorded effect."""
        writes, lane = method not in READS, self.lane()
        with self._lock:
            self.replayed_state |= (writes or take.issued) and not self.is_still_there
            if (step := take.step) is None:
                self._disordered |= bool(self._writes)
                self._unordered_write |= writes
                return
            effect, write = self._latest.get((lane, step.lane), (0, 0))
            self._disordered |= self._unordered_write or step.sent <= (effect if writes else write)
            self._add(lane, step, key, writes, take)

    def begin(self, method: str) -> Step:
        """Return the place of an effect that is about to be sent."""
        lane = self.lane()
        with self._lock:
            self._clock += 1
            self.has_sent = True
            if method not in READS:
                self.wrote_at = self.wrote_at or timestamp(real_time())
                for fixture in self._fixtures():
                    fixture.must_clean_up = True
            return Step(lane=lane, sent=self._clock, after=_spelled(self._written_before() + self.written))

    def next_step(self) -> Step:
        """Return the place of an effect that is answered at once, with nothing sent. `replayed` enters it."""
        lane = self.lane()
        with self._lock:
            after = _spelled(self._written_before() + self.written)
            return Step(lane=lane, sent=self._clock + 1, ended=self._clock + 2, after=after)

    def end(self, step: Step, key: str, method: str, take: Take) -> None:
        """Give a live effect's take its place."""
        with self._lock:
            take.step = step.model_copy(update={"ended": self._clock + 1})
            self._add(step.lane, take.step, key, method not in READS, take)

    def forget(self, step: Step | None) -> None:
        """Leave out a read that proved to be no effect."""
        with self._lock:
            self._steps = [each for each in self._steps if each[0] is not step]

    def _add(self, lane: int, step: Step, key: str, writes: bool, take: Take) -> None:
        self._clock = max(self._clock, step.ended)
        self._steps.append((step, self._written_before()))
        if take.status is not None or writes:
            effect, write = self._latest.get((lane, step.lane), (0, 0))
            self._latest[lane, step.lane] = max(effect, step.sent), step.sent if writes else write
        if writes:
            mark = int(_digest(f"{step.swept_key or key} {step.swept_digest or take.digest()}"), 16)
            self._writes.append((step, key, mark))
            self.written += mark

    @property
    def out_of_step(self) -> bool:
        """Whether an effect was served that was recorded after other writes than came before it now."""
        writes = sorted((step.ended, mark) for step, _, mark in self._writes)
        ends = [ended for ended, _ in writes]
        sums = list(accumulate((mark for _, mark in writes), initial=0))
        return self._disordered or any(
            step.after != _spelled(before + sums[bisect_left(ends, step.sent)])
            for step, before in self._steps
        )

    @property
    def write_order(self) -> str | None:
        """A digest of which writes it made and, after a colon, of their order when they were recorded."""
        if len(self._writes) < 2:
            return None
        lanes = defaultdict(list)
        for step, key, _ in sorted(self._writes, key=lambda write: write[0].sent):
            lanes[step.lane].append(key)
        return f"{_digest(sorted(key for _, key, _ in self._writes))}:{_digest(sorted(lanes.values()))}"


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:12]


def _spelled(marks: int) -> str:
    return f"{marks % _MARKS:012x}" if marks else ""


def patches() -> list[tuple[Any, str, Any]]:
    """Return the attributes to set, so that what a task awaits on a thread stays in its order."""
    to_thread: Callable[..., Any] = asyncio.to_thread

    @functools.wraps(to_thread)
    async def noted(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        task = asyncio.current_task()

        def run() -> Any:
            _awaiting.set((task, threading.get_ident()))  # a pool inside it may copy the variable
            return function(*arguments, **keywords)

        return await to_thread(run)

    return [(asyncio, "to_thread", noted)]


def _sender() -> object:
    """The task, the pool's job or the thread that is calling."""
    if is_sending():  # the proxy, which cannot see a child's threads
        return object()
    if running := current_task():
        return running
    task, on_thread = _awaiting.get()
    if task and on_thread == threading.get_ident():
        return task
    if (thread := threading.current_thread()) is not threading.main_thread():
        for frame, _ in traceback.walk_stack(None):
            if (
                frame.f_code.co_name == "run"
                and frame.f_globals.get("__name__") == "concurrent.futures.thread"
            ):
                return frame.f_locals.get("self", thread)
    return thread
