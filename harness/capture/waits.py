"""Passes the time that an app would spend waiting on a recording: a call's latency, and a sleep after it.

The clock of a case that neither sleeps nor retries is left alone. It jumps only while nothing real is going
on, and never past another task's or thread's turn.
"""

import asyncio
import contextlib
import math
import os
import re
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import TypeVar

from harness.capture import clock, idle
from harness.capture.context import CaseContext, current
from harness.capture.ledger import Entry
from harness.capture.own_servers import OwnServers
from harness.capture.sending import is_sending
from harness.capture.threads import is_bystander
from harness.models import Response

T = TypeVar("T")

# Their retries are counted and have no deadline, so their back-off can be left out with the clock unmoved.
_SDKS = ("openai", "anthropic", "groq", "dspy", "botocore", "urllib3")
_STREAM_TYPE = re.compile(r"stream|ndjson|jsonl")
_SHORTEST_LOOK, _LONGEST_LOOK = 0.001, 0.05  # seconds between two looks at what else is going on
_SETTLE_SECONDS = 0.02  # for the other threads to come to rest, before a back-off is left out

real_sleep, real_async_sleep = time.sleep, asyncio.sleep
_open: dict[CaseContext | None, "Waits"] = {}


def runner() -> object:
    """Return the task, or else the thread, that is running."""
    loop = asyncio._get_running_loop()
    return (loop and asyncio.current_task(loop)) or threading.current_thread()


class Waits:
    """One context's. While recording no sleep is skipped, since the next call may be live."""

    def __init__(self, context: CaseContext, servers: OwnServers, *, live: bool) -> None:
        self._context, self._servers, self._live = context, servers, live
        self._may_jump = context.store.cassettes.project.settings.skip_sleeps
        self._pid, self._spawns = os.getpid(), servers.spawns
        self._replies = 0
        self._has_failed = False  # the last reply did
        self._any_failed = self._has_slept = False
        self._may_be_looping = False  # it has met a failure or a request with repeats, or has asked to sleep
        self._traffic_at: int | None = None  # the number of replies when something real was last sent
        self._slept_at: dict[object, int] = {}  # by runner and place: the number of replies at its last skip
        self._skips: Counter[object] = Counter()  # by place, since a loop may start a task for each sleep
        self._unpaid: dict[object, float] = {}  # by runner: latency that could not pass when its reply came
        self._due: dict[object, float] = {}  # by task: a latency that it is about to wait for
        self._hurried: dict[object, bool] = {}  # by runner: whether it was refused, or else met a fault
        self._ends: dict[asyncio.AbstractEventLoop, list[float]] = {}  # of the waits that may be skipped
        self.is_resting = False  # the app has returned

    def hurry(self, *, refused: bool) -> None:
        """Let the caller's back-off be left out, after a refusal or an outage that we made up."""
        self._hurried[runner()] = refused or self._hurried.get(runner(), False)
        if refused:
            self._replies += 1
            self._has_failed = self._any_failed = True

    def note_traffic(self) -> None:
        """Note that the app has sent something to a real server, for which it may go on to wait."""
        if not self._live:
            self._traffic_at = self._replies

    def served(self, entry: Entry, response: Response) -> None:
        """Pass the time that a recorded reply took, which counted towards the app's deadlines then."""
        if is_sending():  # a child's
            return
        self._replies += 1
        self._has_failed = response.ending != "complete" or (response.status or 0) >= 400
        self._any_failed |= self._has_failed
        self._may_be_looping |= self._may_jump and (self._has_failed or entry.is_asked_again or bool(entry.n))
        if response.ending == "cancelled":  # the hook waits for the app's timeout
            if not self._live and (loop := asyncio._get_running_loop()):
                self._skip_on(loop, response.seconds)
        elif self._may_be_looping:
            left = response.seconds
            # A stream's first chunk came sooner, and a live request may be signed with the date.
            is_stream = _STREAM_TYPE.search(response.headers.get("content-type", ""))
            if not is_stream and (entry.n or entry.is_asked_again or not self._live):
                left = self._pass(left, is_retry=bool(entry.n) and self._has_slept)
            # Any other sleep may have a deadline that was set after this reply.
            self._unpaid[runner()] = left if self._has_failed or entry.is_asked_again else 0.0

    def _pass(self, latency: float, *, is_retry: bool) -> float:
        """Return what is left of a latency. Only a retry waits, so first replies keep their order."""
        if not latency or self._pass_at_once(latency):
            return 0.0
        if not is_retry or self._live or self.is_resting:
            return latency
        if asyncio._get_running_loop():
            self._due[runner()] = latency
        else:
            self._wait(latency, latency)
        return 0.0

    async def arrival(self) -> None:
        """Wait for the reply that this task was just served, if others' turns come first."""
        if self._due and (seconds := self._due.pop(runner(), 0.0)):
            await self._wait_async(seconds)

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        """Keep the work of recording off a loop's clock, since replay will not repeat it."""
        if not self._may_be_looping:
            yield
            return
        is_alone, started = not is_sending() and idle.of_other_threads([]) == math.inf, clock.elapsed()
        try:
            yield
        finally:
            if is_alone and idle.of_other_threads([]) == math.inf:
                clock.advance(started - clock.elapsed())

    def sleep(self, seconds: float, caller: FrameType) -> None:
        """Do as `time.sleep` does."""
        skips, may_drop, unpaid = self._judge(caller)
        if skips:
            patience = _SETTLE_SECONDS if threading.active_count() > 1 and self._is_closed() else 0.0
            self._wait(seconds + unpaid, min(seconds, patience) if may_drop else seconds)
        else:
            real_sleep(0 if may_drop else seconds)
        self._has_slept |= skips and (self._is_closed() or not may_drop)

    async def sleep_async(self, seconds: float, caller: FrameType) -> None:
        """Do as `asyncio.sleep` does."""
        skips, may_drop, unpaid = self._judge(caller)
        is_calm = skips and self._is_closed() and idle.can_jump(asyncio.get_running_loop())
        is_calm = is_calm and idle.of_other_threads([]) > 0
        if may_drop and not is_calm:
            await real_async_sleep(0)
        elif skips:
            self._has_slept = True
            await self._wait_async(seconds + (unpaid if is_calm else 0.0))
        else:
            await real_async_sleep(seconds)

    def _judge(self, caller: FrameType) -> tuple[bool, bool, float]:
        """Return whether a sleep may be skipped, whether it may else be left out, and the latency it owes.

        Each place in the code gets one skip a reply, so a loop that waits for something else cannot spin.
        """
        frames = [frame for frame, _ in traceback.walk_stack(caller)]
        modules = (frame.f_globals.get("__name__", "") for frame in frames)
        module = next((name for name in modules if name.partition(".")[0] != "anyio"), "")
        package, me = module.partition(".")[0], runner()
        if is_bystander(module) or package == "filelock" or is_sending() or os.getpid() != self._pid:
            return False, False, 0.0
        self._may_be_looping = self._may_jump
        if self._hurried.get(me):
            return False, True, 0.0
        place = frozenset((frame.f_code, frame.f_lineno) for frame in frames)
        follows_reply = self._replies > max(self._slept_at.get((me, place), 0), self._skips[place])
        if follows_reply:
            self._slept_at[me, place] = self._replies
            self._skips[place] += 1
        unpaid = self._unpaid.pop(me, 0.0)
        is_backoff = (self._any_failed and package in _SDKS) or me in self._hurried
        if self._live:
            if unpaid:
                self._pass_at_once(unpaid)
            return False, bool(self._hurried) and package in _SDKS, 0.0
        return follows_reply, follows_reply and is_backoff, unpaid

    def _pass_at_once(self, seconds: float) -> bool:
        """Move the clock, if nobody else has a turn meanwhile."""
        if (
            self._servers.spawns != self._spawns
            or self._has_traffic()
            or self.is_resting
            or idle.is_in_trio()
        ):
            return False
        loop = asyncio._get_running_loop()
        if (loop and idle.of_loop(loop) <= seconds) or (self._live and self._context.in_flight):
            return False
        return idle.jump(seconds, whole=True)

    def _has_traffic(self) -> bool:
        """A sleep after a failure is a back-off, whatever the app sent before that."""
        return self._traffic_at is not None and (self._traffic_at == self._replies or not self._has_failed)

    def _is_closed(self) -> bool:
        """Return whether nothing outside this process may be what the app waits for."""
        if not self._may_jump or self.is_resting or self._has_traffic() or idle.has_alarm():
            return False
        return (self._has_failed and self._servers.spawns == self._spawns) or not self._servers.has_children()

    def _wait(self, seconds: float, most_real: float) -> None:
        """Return when `seconds` have passed on the app's clock, or `most_real` on the real one."""
        me, look = threading.get_ident(), _SHORTEST_LOOK
        idle.sleepers[me] = end = clock.app_elapsed() + seconds
        real_end = clock.elapsed() + most_real
        try:
            if threading.active_count() > 1:
                real_sleep(look)  # a worker that was just given a job has yet to wake
            while not self.is_resting and (left := end - clock.app_elapsed()) > 0:
                if self._is_closed() and idle.jump(left):
                    look = _SHORTEST_LOOK
                elif (real_left := real_end - clock.elapsed()) > 0:
                    real_sleep(min(left, real_left, look := min(2 * look, _LONGEST_LOOK)))
                else:
                    break
        finally:
            idle.sleepers.pop(me, None)
        real_sleep(max(0.0, min(end - clock.app_elapsed(), real_end - clock.elapsed())))

    async def _wait_async(self, seconds: float) -> None:
        end = self._skip_on(loop := asyncio.get_running_loop(), seconds)
        try:
            await real_async_sleep(seconds)
        finally:
            if end in self._ends.get(loop, ()):
                self._ends[loop].remove(end)

    def _skip_on(self, loop: asyncio.AbstractEventLoop, seconds: float) -> float:
        """For so long, have a loop jump to its next timer whenever it is idle. Return when that ends."""
        if loop not in self._ends:
            self._ends[loop] = []
            self._look_later(loop, _SHORTEST_LOOK if threading.active_count() > 1 else 0.0)
        self._ends[loop].append(end := clock.app_elapsed() + seconds)
        return end

    def _look_later(self, loop: asyncio.AbstractEventLoop, seconds: float) -> None:
        idle.own_timers[loop] = id(loop.call_later(seconds, self._look, loop, seconds))

    def _look(self, loop: asyncio.AbstractEventLoop, waited: float) -> None:
        idle.own_timers.pop(loop, None)
        left = max(self._ends[loop], default=0.0) - clock.app_elapsed()
        if left <= 0 or self.is_resting:
            del self._ends[loop]
        elif self._is_closed() and idle.jump(left, loop):
            self._look_later(loop, 0.0)
        else:  # at first with no pause, since the tasks that a jump has woken are soon done
            self._look_later(loop, min(max(2 * waited, 1e-9), _LONGEST_LOOK))


@contextlib.contextmanager
def watching(context: CaseContext, servers: OwnServers, *, live: bool) -> Iterator[None]:
    """Follow a context's waits while it is open."""
    _open[context] = waits = Waits(context, servers, live=live)
    if len(_open) == 1:
        clock.set_date(ahead=not live)
    skipped = clock.skipped()
    try:
        yield
    finally:
        waits.is_resting, context.has_skipped_time = True, clock.skipped() > skipped
        del _open[context]
        if not _open:
            clock.set_date(ahead=False)


def of(context: CaseContext | None) -> Waits | None:
    """Return the waits of a context that is open."""
    return _open.get(context)


def served(context: CaseContext, entry: Entry, response: Response) -> None:
    """Tell a context's waits of a recorded reply."""
    if waits := of(context):
        waits.served(entry, response)


def hurry(context: CaseContext, *, refused: bool) -> None:
    """Tell a context's waits of a failure that is our doing."""
    if waits := of(context):
        waits.hurry(refused=refused)


async def arrived(context: CaseContext, answer: T) -> T:
    """Return an answer once it is this task's turn to have it."""
    if waits := of(context):
        await waits.arrival()
    return answer


def note_traffic() -> None:
    """Tell the open context's waits of something that is really sent."""
    if waits := of(current()):
        waits.note_traffic()


def unseen(context: CaseContext) -> contextlib.AbstractContextManager[None]:
    """Keep a block off the app's clock."""
    return waits.unseen() if (waits := of(context)) else contextlib.nullcontext()


@contextlib.contextmanager
def resting(context: CaseContext) -> Iterator[None]:
    """Skip nothing for the tasks that an app left behind, or they would get further than they did live."""
    if waits := of(context):
        waits.is_resting = True
    try:
        yield
    finally:
        if waits:
            waits.is_resting = False
