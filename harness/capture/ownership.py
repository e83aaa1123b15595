"""Whose a request is. A process runs one case at a time, so every thread and task is that case's."""

import contextlib
import math
import os
import re
import socket
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from weakref import WeakKeyDictionary, WeakSet

from harness.capture.ledger import Ledger
from harness.capture.problem import Problem

LINGER_SECONDS = 5.0  # for work that a case leaves running and that has sent nothing yet
_LINGER_WHEN_DOOMED = 0.2
_WAITING_MODULES = ("threading", "queue", "selectors", "socket", "ssl", "multiprocessing.connection")
_WAITING = re.compile(r"_?(wait|get|select|accept|read|recv|poll|do_handshake)")
_POOL_THREADS = ("ThreadPoolExecutor", "asyncio_", "AnyIO")
_INFRASTRUCTURE = ("harness", "execnet", "sentry_sdk", "opentelemetry", "langsmith", "posthog", "uvicorn")


class Ownership:
    def __init__(self) -> None:
        self._stack: list[Ledger] = []
        self._stragglers: WeakKeyDictionary[threading.Thread, str] = WeakKeyDictionary()
        self._given_up: WeakSet[threading.Thread] = WeakSet()  # never waited for again
        self._born_in_scope: WeakSet[threading.Thread] = WeakSet()  # such as a worker started at import
        self._from_forks: tuple[socket.socket, socket.socket] | None = None
        self.run_is_over = False
        self.strays: Ledger | None = None  # takes a straggler's request when no case is running

    def current(self) -> Ledger | None:
        if stack := self._stack[-1:]:
            return stack[0]
        return self.strays if self._stragglers and threading.current_thread() in self._stragglers else None

    @contextlib.contextmanager
    def owned_by(self, ledger: Ledger) -> Iterator[None]:
        self._stack.append(ledger)
        before = set(threading.enumerate())
        try:
            yield
        finally:
            for thread in set(threading.enumerate()) - before:
                self._born_in_scope.add(thread)
                # A pool serves unmarked tests too.
                if ledger.case is not None and not thread.name.startswith(_POOL_THREADS):
                    self._stragglers[thread] = ledger.owner
            ledger.end_open_calls()
            self.hear_forks(ledger)
            self._stack.remove(ledger)
            while ledger.at_close:
                ledger.at_close.pop()()

    def stray(self, forked: bool) -> str | None:
        """Why the running thread's request can belong to no case, if so."""
        if forked:
            return (
                "was sent from a forked process, whose calls cannot be counted. "
                "Send it from a thread, or start the process with the `spawn` method."
            )
        if self.run_is_over:
            return "was sent as the process was ending, where no case can own it, and was stopped."
        if not self._stack and (owner := self._stragglers.get(threading.current_thread())):
            return f"was sent by a thread that {owner} left running. Join the thread before the case returns."
        return None

    def wait_for_threads(self, ledger: Ledger, before: set[threading.Thread]) -> None:
        """A case ends when its requests have, also those of threads that it did not wait for."""
        if self._born_in_scope:
            time.sleep(0.001)  # a worker that was just given a job has yet to wake
        quiet_since = time.monotonic()
        while busy := self._busy_threads(ledger, before):
            if ledger.is_waiting_on_provider():
                quiet_since = time.monotonic()
            elif time.monotonic() - quiet_since > (
                _LINGER_WHEN_DOOMED if ledger.problems else LINGER_SECONDS
            ):
                self._stragglers.update(dict.fromkeys(busy, ledger.owner))
                self._given_up.update(busy)
                return
            time.sleep(0.002)

    def _busy_threads(self, ledger: Ledger, before: set[threading.Thread]) -> list[threading.Thread]:
        if threading.active_count() == 1:
            return []
        frames, me = sys._current_frames(), threading.current_thread()
        return [
            thread
            for thread in threading.enumerate()
            if thread is not me
            and thread not in self._given_up
            and _is_busy(
                frames.get(thread.ident or 0),
                new=thread not in before,
                apps=thread in self._born_in_scope,
                calls_in_flight=bool(ledger.in_flight),
            )
        ]

    def listen_to_forks(self) -> None:
        """A forked child has a copy of the ledger that nobody reads, so it reports over a socket."""
        if hasattr(os, "fork"):
            self._from_forks = socket.socketpair(type=socket.SOCK_DGRAM)
            for end in self._from_forks:
                end.setblocking(False)

    def close(self) -> None:
        for end in self._from_forks or ():
            end.close()
        self._from_forks = None

    def tell_parent(self, problem: Problem) -> None:
        if self._from_forks:
            with contextlib.suppress(OSError):  # full: the parent has plenty to hear already
                os.write(self._from_forks[1].fileno(), problem.message[:1000].encode())

    def hear_forks(self, ledger: Ledger) -> None:
        with contextlib.suppress(BlockingIOError):
            while self._from_forks:
                ledger.note(Problem(kind="blocked", message=self._from_forks[0].recv(4096).decode()))


def _is_busy(top: FrameType | None, *, new: bool, apps: bool, calls_in_flight: bool) -> bool:
    """`new`: the case started it. `apps`: an import, a fixture or an earlier case did."""
    stack, frame = [], top
    while frame is not None:
        stack.append((frame.f_globals.get("__name__", ""), frame.f_code.co_name))
        frame = frame.f_back
    if top is None:
        return False
    if stack[0] == ("concurrent.futures.thread", "_worker"):  # idle, unless a job awaits it
        return (jobs := top.f_locals.get("work_queue")) is not None and not jobs.empty()
    waiting = stack[0][0] in _WAITING_MODULES and bool(_WAITING.match(stack[0][1]))
    if ("concurrent.futures.thread", "run") in stack:  # a pool's worker with a job in hand
        return new or calls_in_flight or not waiting
    outermost = next((module for module, _ in reversed(stack) if module != "threading"), "")
    if not (new or apps) or outermost.partition(".")[0] in _INFRASTRUCTURE:
        return False
    if stack[0] == ("threading", "wait"):  # a timer is on its way to something; a wait without end is not
        return new and (top.f_locals.get("timeout") or math.inf) <= LINGER_SECONDS
    return not waiting or not outermost or calls_in_flight
