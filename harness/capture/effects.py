"""The effects of one case, in order: whether their recorded replies still hold, and whether any made state.

A reply holds while the same writes came before it. Only the order within one thread or task counts, since any
other is an accident of timing.
"""

import asyncio
import hashlib
import threading
import traceback
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from harness.capture.sending import is_sending
from harness.store.format import Step, Take

READS = ("GET", "HEAD", "OPTIONS")
_MARKS = 2**48


class Effects:
    """`name` tells it from all others in a run. `earlier` are those of the imports and fixtures it uses."""

    def __init__(self, name: str, earlier: Sequence["Effects"] = (), *, is_shared: bool = False) -> None:
        self.name, self.earlier, self.is_shared = name, earlier, is_shared
        self.replayed_state = False  # the app holds something that the real service may not
        self.wrote_live = False
        self.ran_again = False  # an effect that had a good recording was sent
        self._lock = threading.Lock()
        self._clock = 0
        self._lanes: dict[object, int] = {}
        self._steps: list[Step] = []
        self._writes: list[tuple[Step, str, int]] = []  # each with its key, and a mark of that and its reply
        self._written = 0  # the sum of those marks, in which order plays no part
        self._latest: dict[tuple[int, int], tuple[int, int]] = {}  # effect and write, by lane now and then
        self._loose_write = False  # of a recording that kept no order
        self._disordered = False

    def with_earlier(self) -> Iterator["Effects"]:
        """Yield these effects, and all that they build on."""
        yield self
        for each in self.earlier:
            yield from each.with_earlier()

    def lane(self) -> int:
        """Return the number of the thread or task that is calling."""
        sender = _sender()
        with self._lock:
            return self._lanes.setdefault(sender, len(self._lanes))

    def replayed(self, key: str, method: str, take: Take, *, is_recent: bool = False) -> None:
        """Note a recorded effect. `is_recent`: this run made its state, so the service still has it."""
        writes, lane = method not in READS, self.lane()
        with self._lock:
            self.replayed_state |= (writes or take.issued) and not is_recent
            self.wrote_live |= writes and is_recent
            if (step := take.step) is None:
                self._disordered |= bool(self._writes)
                self._loose_write |= writes
                return
            effect, write = self._latest.get((lane, step.lane), (0, 0))
            self._disordered |= self._loose_write or step.sent < (effect if writes else write)
            self._latest[lane, step.lane] = max(effect, step.sent), step.sent if writes else write
            self._add(step, key, writes, take)

    def begin(self, method: str) -> Step:
        """Return the place of an effect that is about to be sent."""
        lane = self.lane()
        with self._lock:
            self._clock += 1
            self.wrote_live |= method not in READS
            return Step(lane=lane, sent=self._clock, after=_spelled(self._written))

    def end(self, step: Step, key: str, method: str, take: Take) -> None:
        """Give a live effect's take its place."""
        with self._lock:
            take.step = step.model_copy(update={"ended": self._clock + 1})
            self._add(take.step, key, method not in READS, take)

    def _add(self, step: Step, key: str, writes: bool, take: Take) -> None:
        self._clock = max(self._clock, step.ended)
        self._steps.append(step)
        if writes:
            mark = int(_digest(f"{key} {take.digest()}"), 16)
            self._writes.append((step, key, mark))
            self._written += mark

    @property
    def out_of_step(self) -> bool:
        """Whether an effect was served that was recorded after other writes than came before it now."""
        writes = sorted((step.ended, mark) for step, _, mark in self._writes)
        ends = [ended for ended, _ in writes]
        sums = list(accumulate((mark for _, mark in writes), initial=0))
        return self._disordered or any(
            step.after != _spelled(sums[bisect_left(ends, step.sent)]) for step in self._steps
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


def _sender() -> object:
    """The task, the pool's job or the thread that is calling."""
    if is_sending():  # the proxy, which cannot see a child's threads
        return object()
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        pass
    if (thread := threading.current_thread()) is not threading.main_thread():
        for frame, _ in traceback.walk_stack(None):
            if (frame.f_globals.get("__name__"), frame.f_code.co_name) == (
                "concurrent.futures.thread",
                "run",
            ):
                return frame.f_locals.get("self", thread)
    return thread
