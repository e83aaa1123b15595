"""Waits for the threads that a case leaves running, and remembers whose they were."""

import contextlib
import math
import re
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType
from weakref import WeakKeyDictionary, WeakSet

from harness.host.clock import elapsed
from harness.loading import collector_paused
from harness.recording.scope import Scope

PROXY_THREAD = "harness-proxy"
LINGER_SECONDS = 5.0  # for work that a case leaves running and that has sent nothing yet
_LINGER_AFTER_A_PROBLEM = 0.2
_WAITING_MODULES = ("threading", "queue", "selectors", "socket", "ssl", "multiprocessing.connection")
_WAITING = re.compile(r"_?(wait|get|select|accept|read|recv|poll|do_handshake)")
# No app waits for these libraries' threads. An app may well have a package `agents`, so OpenAI's is in full.
_BYSTANDERS = re.compile(
    r"(harness|execnet|sentry_sdk|opentelemetry|langsmith|posthog|tqdm|agents\.tracing\.processors)(\.|$)"
)

_looking = threading.RLock()


@contextlib.contextmanager
def top_frames() -> Iterator[dict[int, FrameType]]:
    """Yield each thread's innermost frame. Python 3.11 can deadlock if it collects garbage meanwhile."""
    with _looking, collector_paused():
        yield sys._current_frames()


def _stack_of(top: FrameType) -> list[tuple[str, str]]:
    """Return the module and function of each frame, innermost first."""
    return [(f.f_globals.get("__name__", ""), f.f_code.co_name) for f, _ in traceback.walk_stack(top)]


def _is_of_a_pool(thread: threading.Thread) -> bool:
    executors = getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", ())
    return thread in executors or thread.name.startswith("AnyIO")


class Threads:
    """What is known of the app's threads."""

    def __init__(self) -> None:
        self._left_by: WeakKeyDictionary[threading.Thread, tuple[str, str]] = WeakKeyDictionary()
        self._given_up: WeakSet[threading.Thread] = WeakSet()  # never waited for again
        self._apps: WeakSet[threading.Thread] = WeakSet()  # such as a worker started at import

    def left_by(self) -> str | None:
        """Return the case that left the calling thread running, if one did."""
        return self._case_and_suite()[0]

    def suite_that_left(self) -> str | None:
        """Return that case's suite."""
        return self._case_and_suite()[1]

    def _case_and_suite(self) -> tuple[str | None, str | None]:
        return (self._left_by.get(threading.current_thread()) if self._left_by else None) or (None, None)

    def given_up(self) -> list[str]:
        """Return the names of the threads that were still busy when a wait for them ended."""
        return sorted(thread.name for thread in self._given_up if thread.is_alive())

    def note_new(self, scope: Scope, before: set[threading.Thread]) -> None:
        """Remember the threads that were started in a scope and outlive it."""
        for thread in set(threading.enumerate()) - before:
            self._apps.add(thread)
            # A pool serves unmarked tests too, and the proxy serves every case.
            if scope.ledger.case is not None and not _is_of_a_pool(thread) and thread.name != PROXY_THREAD:
                self._left_by[thread] = scope.label, scope.store.suite

    def wait(self, scope: Scope, before: set[threading.Thread]) -> None:
        """Return when a case's requests have ended, also those of threads that it did not wait for."""
        me = threading.current_thread()
        if all(thread is me or thread.name == PROXY_THREAD for thread in threading.enumerate()):
            return
        if self._apps:
            time.sleep(0.001)  # a worker that was just given a job has yet to wake
        quiet_since = elapsed()
        while busy := self._busy(scope, before):
            linger = _LINGER_AFTER_A_PROBLEM if scope.ledger.problems else LINGER_SECONDS
            if scope.is_waiting_on_provider():
                quiet_since = elapsed()
            elif elapsed() - quiet_since > linger:
                self._left_by.update(dict.fromkeys(busy, (scope.label, scope.store.suite)))
                self._given_up.update(busy)
                return
            time.sleep(0.002)

    def _busy(self, scope: Scope, before: set[threading.Thread]) -> list[threading.Thread]:
        if threading.active_count() == 1:
            return []
        me, in_flight = threading.current_thread(), bool(scope.in_flight)
        with top_frames() as frames:
            return [
                thread
                for thread in threading.enumerate()
                if thread is not me
                and thread not in self._given_up
                and (top := frames.get(thread.ident or 0))
                and _is_busy(
                    top, new=thread not in before, apps=thread in self._apps, calls_in_flight=in_flight
                )
            ]


def _is_busy(top: FrameType, *, new: bool, apps: bool, calls_in_flight: bool) -> bool:
    """`new`: the case started it. `apps`: an import, a fixture or an earlier case did.

    Only its stack tells an idle worker from one with a job, and waiting for the idle would cost 5 s a case.
    """
    stack = _stack_of(top)
    if stack[0] == ("concurrent.futures.thread", "_worker"):  # idle, unless a job awaits it
        return (jobs := top.f_locals.get("work_queue")) is not None and not jobs.empty()
    waiting = stack[0][0] in _WAITING_MODULES and bool(_WAITING.match(stack[0][1]))
    if ("concurrent.futures.thread", "run") in stack:  # a pool's worker with a job in hand
        return new or calls_in_flight or not waiting
    outermost = next((module for module, _ in reversed(stack) if module != "threading"), "")
    if not (new or apps) or _BYSTANDERS.match(outermost) or outermost.partition(".")[0] == "uvicorn":
        return False
    if stack[0] == ("threading", "wait"):  # a timer is on its way to something; a wait without end is not
        return new and (top.f_locals.get("timeout") or math.inf) <= LINGER_SECONDS
    return not waiting or not outermost or calls_in_flight
