"""Ends a case that can have no verdict: at once, whatever the app catches, retries or waits for."""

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

from harness.capture.context import CaseContext
from harness.errors import CallRefused, Halt

_TRIES_BEFORE_HALT = 20
_TRIES_BEFORE_BREAK = 40
_GRACE_SECONDS = 2.0
_INTERRUPT_EVERY = 0.02
_SIGNAL = getattr(signal, "SIGURG", None)  # ignored by default, so a late one harms nothing
_RETRYING_PACKAGES = {
    "openai",
    "anthropic",
    "groq",
    "google",
    "dspy",
    "botocore",
    "urllib3",
    "tenacity",
    "backoff",
}


class Stopper:
    """Raises refusals into the app. All that it changes in the process is undone when the case ends."""

    def __init__(self) -> None:
        self._refused: dict[object, list[FrameType]] = {}  # by task or thread: its stack at its last refusal
        self._hurrying = False
        self._watchdog: threading.Event | None = None
        self._lock = threading.Lock()

    def stop(self, context: CaseContext, message: str, *, tries: int) -> NoReturn:
        """Raise `Halt` on the main thread, and `CallRefused` on others until they keep retrying.

        A BaseException would kill a pool's worker and leave its caller waiting.
        """
        runner = _runner()
        earlier, stack = self._refused.get(runner, []), [frame for frame, _ in traceback.walk_stack(None)]
        self._refused[runner] = stack
        if tries > _TRIES_BEFORE_BREAK and (loop := next((f for f in stack if f in earlier), None)):
            _break_out_of(loop, context, message)
        self.skip_backoff(context)
        self._start_watchdog(context)
        if (context.halts and runner is threading.main_thread()) or tries > _TRIES_BEFORE_HALT:
            raise Halt(message)
        raise CallRefused(message)

    def skip_backoff(self, context: CaseContext, *, own_too: bool = False) -> None:
        """Skip the sleeps of retry libraries, and of the code that was refused, for the rest of the case.

        `own_too` adds the calling task or thread to those.
        """
        if own_too:
            self._refused.setdefault(_runner(), [])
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
        context.at_close.callback(restore)

    def _hurries(self, caller: FrameType | None) -> bool:
        while caller and (package := caller.f_globals.get("__name__", "").partition(".")[0]) == "anyio":
            caller = caller.f_back
        if not self._hurrying or caller is None or package in ("harness", "filelock"):
            return False
        return package in _RETRYING_PACKAGES or _runner() in self._refused

    @contextlib.contextmanager
    def watching(self, context: CaseContext) -> Iterator[None]:
        """Run the user's code. After a refusal it has a moment to end, and then it is interrupted."""
        if context.in_user_code:
            yield
            return
        with contextlib.ExitStack() as undo:
            if _SIGNAL is not None and threading.current_thread() is threading.main_thread():
                handler = signal.signal(_SIGNAL, self._interrupt)
                undo.callback(signal.signal, _SIGNAL, handler or signal.SIG_DFL)
            context.in_user_code = True
            undo.callback(self._stop_watchdog, context)
            if context.ledger.problems:
                self._start_watchdog(context)
            yield

    def _start_watchdog(self, context: CaseContext) -> None:
        with self._lock:
            if _SIGNAL is None or not context.in_user_code or self._watchdog is not None:
                return
            self._watchdog = ended = threading.Event()

        def watch() -> None:
            wait = _GRACE_SECONDS
            while not ended.wait(wait):
                if not context.in_flight:  # a reply that is being paid for is worth the wait
                    signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
                wait = _INTERRUPT_EVERY

        threading.Thread(target=watch, name="harness-watchdog", daemon=True).start()

    def _stop_watchdog(self, context: CaseContext) -> None:
        with self._lock:
            context.in_user_code, watchdog, self._watchdog = False, self._watchdog, None
        if watchdog:
            watchdog.set()

    def _interrupt(self, _signal: int, frame: FrameType | None) -> None:
        # Never inside our own code or pytest's, which must be left to wind the case up.
        caller = frame
        while caller and caller.f_globals.get("__name__") == "contextlib":
            caller = caller.f_back
        package = caller.f_globals.get("__name__", "").partition(".")[0] if caller else "harness"
        if self._watchdog and package not in ("harness", "_pytest", "pluggy"):
            raise Halt("The case went on after a call was refused, and was interrupted.")


def _runner() -> object:
    """The task, or else the thread, that is running."""
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


def _break_out_of(loop: FrameType, context: CaseContext, message: str) -> None:
    """A loop with a bare `except:` can be left only from its own handler, so raise there."""

    def raise_on_next_line(_frame: FrameType, event: str, _argument: Any) -> Any:
        if event == "line":
            raise Halt(message)  # which also ends the tracing, a debugger's or coverage's too
        return raise_on_next_line

    if threading.current_thread() is threading.main_thread():
        context.at_close.callback(sys.settrace, sys.gettrace())
    sys.settrace(lambda *_: None)
    loop.f_trace = raise_on_next_line
