"""Moves the clock over a time in which none of the app's threads and event loops has anything to do."""

import asyncio
import contextlib
import math
import signal
import sys
import threading
from asyncio.selector_events import BaseSelectorEventLoop
from types import FrameType
from weakref import WeakKeyDictionary

from harness.capture import clock
from harness.capture.threads import is_bystander, stack_of, top_frames

_jumping = threading.Lock()
sleepers: dict[int, float] = {}  # by thread: when it wakes, for those that follow the app's clock
own_timers: WeakKeyDictionary[asyncio.AbstractEventLoop, int] = WeakKeyDictionary()  # the id of ours


def jump(seconds: float, loop: asyncio.AbstractEventLoop | None = None, *, whole: bool = False) -> bool:
    """Move the clock by `seconds`, or up to the next turn of a thread or of `loop`. Return whether it moved.

    With `whole`, it moves all the way or not at all.
    """
    loops: list[asyncio.AbstractEventLoop] = []
    with _jumping:
        free = min(of_other_threads(loops), of_loop(loop) if loop else math.inf)
        if free <= (seconds if whole else 0) or not clock.advance(min(seconds, free)):
            return False
    for other in loops:  # each is asleep for as long as its next timer was away
        if of_loop(other) < math.inf:
            with contextlib.suppress(RuntimeError):  # it has closed
                other.call_soon_threadsafe(int)
    return True


def has_alarm() -> bool:
    """Return whether the app has set a timeout that the system keeps."""
    if not hasattr(signal, "getitimer") or not signal.getitimer(signal.ITIMER_REAL)[0]:
        return False
    return getattr(signal.getsignal(signal.SIGALRM), "__module__", "") != "pytest_timeout"


def is_in_trio() -> bool:
    """Return whether the caller is a task of trio, whose other tasks we cannot see."""
    with contextlib.suppress(RuntimeError):
        return bool((trio := sys.modules.get("trio.lowlevel")) and trio.current_task())
    return False


def can_jump(loop: asyncio.AbstractEventLoop) -> bool:
    """Return whether a loop runs on the app's clock, and waits on no socket but its own."""
    selector = vars(loop)["_selector"] if isinstance(loop, BaseSelectorEventLoop) else None
    return selector is not None and clock.is_ours() and len(selector.get_map() or ()) == 1


def of_loop(loop: asyncio.AbstractEventLoop) -> float:
    """Return the seconds until a loop has work."""
    if not can_jump(loop) or (state := vars(loop))["_ready"]:
        return 0.0
    ours = own_timers.get(loop)
    timers = (timer.when() for timer in state["_scheduled"][:] if not timer.cancelled() and id(timer) != ours)
    return float(min(timers, default=math.inf) - loop.time())


def of_other_threads(loops: list[asyncio.AbstractEventLoop]) -> float:
    """Return the seconds until another thread has work. Their event loops are added to `loops`."""
    if threading.active_count() == 1:
        return math.inf
    with top_frames() as frames:
        return _of_threads(frames, loops)


def _of_threads(frames: dict[int, FrameType], loops: list[asyncio.AbstractEventLoop]) -> float:
    me, seconds = threading.get_ident(), math.inf
    for thread in threading.enumerate():
        if thread.ident in sleepers and thread.ident != me:
            seconds = min(seconds, sleepers.get(thread.ident, 0.0) - clock.app_elapsed())
        elif thread.ident != me and not thread.name.startswith("pytest_timeout"):
            top = frames.get(thread.ident or 0)
            if top is None and thread.ident is not None:  # it has ended, or never was Python's
                continue
            seconds = min(seconds, _of_thread(thread, top, loops) if top else 0.0)
        if seconds <= 0:
            break
    return seconds


def _of_thread(thread: threading.Thread, top: FrameType, loops: list[asyncio.AbstractEventLoop]) -> float:
    stack = stack_of(top)
    # Sentry and OpenTelemetry wrap the app's threads, each in a module named so.
    outermost = next((module for module, _ in reversed(stack) if not module.endswith("threading")), "")
    if thread is not threading.main_thread() and is_bystander(outermost):
        return math.inf
    if stack[:2] == [("selectors", "select"), ("asyncio.base_events", "_run_once")] and top.f_back:
        loops.append(loop := top.f_back.f_locals["self"])
        return of_loop(loop)
    return math.inf if _waits_without_end(top, stack) else 0.0


def _waits_without_end(top: FrameType, stack: list[tuple[str, str]]) -> bool:
    """A wait with a timeout is on the system's clock, which we cannot move."""
    match stack[0]:
        case "concurrent.futures.thread", "_worker":
            names = top.f_locals
            return "work_item" not in names and "work_queue" in names and names["work_queue"].empty()
        case "threading", "wait":  # a thread that has been notified still stands here for a moment
            names = top.f_locals
            return names.get("timeout") is None and names.get("waiter") in vars(names["self"]).get(
                "_waiters", ()
            )
        case "threading", "join" | "_wait_for_tstate_lock":
            names = top.f_locals
            return names.get("timeout") in (None, -1) and names["self"] in threading.enumerate()
        case ("selectors", "select") | ("socket", "readinto"):  # a server with no request in hand
            return stack[1:2] in (
                [("socketserver", "serve_forever")],
                [("http.server", "handle_one_request")],
            )
    return False
