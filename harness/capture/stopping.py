"""Ending a case that can have no verdict: at once, whatever the app catches, retries or waits for."""

import asyncio
import contextlib
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NoReturn

from harness.capture.ledger import Ledger
from harness.errors import CallRefused, Halt

_TRIES_BEFORE_HALT = 20
_TRIES_BEFORE_BREAK = 40
_GRACE_SECONDS = 2.0
_INTERRUPT_EVERY = 0.02
_SIGNAL = getattr(signal, "SIGURG", None)  # ignored by default, so a late one harms nothing
_RETRYING_PACKAGES = {"openai", "anthropic", "groq", "google", "botocore", "urllib3", "tenacity", "backoff"}


def _runner() -> object:
    """The task, or else the thread, that is running."""
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


def _break_out_of(loop: FrameType, message: str) -> None:
    """A loop that catches even BaseException can be left only from its own handler, so raise there."""

    def raise_on_next_line(_frame: FrameType, event: str, _argument: Any) -> Any:
        if event == "line":
            raise Halt(message)  # which also ends the tracing
        return raise_on_next_line

    sys.settrace(lambda *_: None)
    loop.f_trace = raise_on_next_line


class Stopper:
    def __init__(self) -> None:
        self._refused: dict[object, list[FrameType]] = {}  # with the stack at each one's last refusal
        self._hurrying = False
        self._watched: Ledger | None = None
        self._watchdog: threading.Event | None = None
        self._lock = threading.Lock()

    def stop(self, ledger: Ledger, message: str, tries: int) -> NoReturn:
        """A BaseException would kill a pool's worker and leave its caller waiting, so only the main
        thread gets one at first. Others get an ordinary exception, and no time to back off."""
        runner = _runner()
        earlier, stack = self._refused.get(runner, []), [frame for frame, _ in traceback.walk_stack(None)]
        self._refused[runner] = stack
        if tries > _TRIES_BEFORE_BREAK and (loop := next((f for f in stack if f in earlier), None)):
            _break_out_of(loop, message)
        self.skip_backoff(ledger)
        self.start_watchdog(ledger)
        if (ledger.halts and runner is threading.main_thread()) or tries > _TRIES_BEFORE_HALT:
            raise Halt(message)
        raise CallRefused(message)

    def hurry_caller(self, ledger: Ledger) -> None:
        """Let the running thread or task retry a made-up outage without its own back-off."""
        self._refused.setdefault(_runner(), [])
        self.skip_backoff(ledger)

    def skip_backoff(self, ledger: Ledger) -> None:
        """For the rest of the case, retry libraries do not sleep, nor does whoever was refused."""
        with self._lock:
            if self._hurrying:
                return
            self._hurrying = True
        sleep, async_sleep = time.sleep, asyncio.sleep

        def hurried_sleep(seconds: float) -> None:
            sleep(0 if self._hurries(sys._getframe(1)) else seconds)

        def hurried_async_sleep(delay: float, result: Any = None) -> Any:
            return async_sleep(0 if self._hurries(sys._getframe(1)) else delay, result)

        def restore() -> None:
            self._hurrying = False
            if time.sleep is hurried_sleep:  # or else a test's own patch has been undone over ours
                time.sleep = sleep
            if asyncio.sleep is hurried_async_sleep:
                asyncio.sleep = async_sleep
            if backend:
                backend.sleep = async_sleep  # type: ignore[attr-defined]
            self._refused.clear()

        time.sleep, asyncio.sleep = hurried_sleep, hurried_async_sleep  # type: ignore[assignment]
        if backend := sys.modules.get("anyio._backends._asyncio"):  # it imported `sleep` by name
            backend.sleep = hurried_async_sleep  # type: ignore[attr-defined]
        ledger.at_close.append(restore)

    def _hurries(self, caller: FrameType | None) -> bool:
        while caller and (package := caller.f_globals.get("__name__", "").partition(".")[0]) == "anyio":
            caller = caller.f_back
        if not self._hurrying or caller is None or package in ("harness", "filelock"):
            return False
        return package in _RETRYING_PACKAGES or _runner() in self._refused

    @contextlib.contextmanager
    def watching(self, ledger: Ledger) -> Iterator[None]:
        """Run the app's code. Once it is doomed it has a moment to end, and then it is interrupted."""
        self._watched = ledger
        try:
            if ledger.problems:
                self.start_watchdog(ledger)
            yield
        finally:
            self._watched = None
            if watchdog := self._watchdog:
                self._watchdog = None
                watchdog.set()

    def install(self) -> None:
        if _SIGNAL is not None and threading.current_thread() is threading.main_thread():
            signal.signal(_SIGNAL, self._interrupt)

    def start_watchdog(self, ledger: Ledger) -> None:
        with self._lock:
            if _SIGNAL is None or ledger is not self._watched or self._watchdog is not None:
                return
            self._watchdog = ended = threading.Event()

        def watch() -> None:
            wait = _GRACE_SECONDS
            while not ended.wait(wait):
                if not ledger.in_flight:  # a reply that is being paid for is worth the wait
                    signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
                wait = _INTERRUPT_EVERY

        threading.Thread(target=watch, name="harness-watchdog", daemon=True).start()

    def _interrupt(self, _signal: int, frame: FrameType | None) -> None:
        # Never inside our own code or pytest's, which must be left to wind the case up.
        caller = frame
        while caller and caller.f_globals.get("__name__") == "contextlib":
            caller = caller.f_back
        package = caller.f_globals.get("__name__", "").partition(".")[0] if caller else "harness"
        if self._watched and self._watchdog and package not in ("harness", "_pytest", "pluggy"):
            raise Halt("The case went on after a call was refused, and was interrupted.")
