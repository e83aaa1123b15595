"""Ends a case that can have no verdict: at once, whatever the app catches, retries or waits for."""

import contextlib
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NoReturn

from harness.errors import CallRefused, Halt
from harness.recording import waits
from harness.recording.control import sleeps
from harness.recording.control.threads import PROXY_THREAD
from harness.recording.scope import Scope

_TRIES_BEFORE_HALT = 20
_TRIES_BEFORE_BREAK = 40
_GRACE_SECONDS = 2.0
_INTERRUPT_EVERY = 0.02
_SIGNAL = getattr(signal, "SIGURG", None)  # ignored by default, so a late one harms nothing


class Stopper:
    """Raises refusals into the app. All that it changes in the process is undone when the case ends."""

    def __init__(self) -> None:
        self._refused: dict[object, list[FrameType]] = {}  # by task or thread: its stack at its last refusal
        self._watchdog: threading.Event | None = None
        self._lock = threading.Lock()

    def stop(self, scope: Scope, message: str, *, tries: int) -> NoReturn:
        """Raise `Halt` on the main thread, and `CallRefused` on others until they keep retrying.

        A BaseException would kill a pool's worker and leave its caller waiting.
        """
        runner = waits.runner()
        if threading.current_thread().name != PROXY_THREAD:  # a child's loop is out of reach
            self._break_out_if_looping(scope, runner, message, tries)
        scope.waits.note_refusal()
        self._start_watchdog(scope)
        if (scope.halts and runner is threading.main_thread()) or tries > _TRIES_BEFORE_HALT:
            raise Halt(message)
        raise CallRefused(message)

    def _break_out_if_looping(self, scope: Scope, runner: object, message: str, tries: int) -> None:
        if not self._refused:
            scope.at_close.callback(self._refused.clear)
        earlier, stack = self._refused.get(runner, []), [frame for frame, _ in traceback.walk_stack(None)]
        self._refused[runner] = stack
        if tries > _TRIES_BEFORE_BREAK and (loop := next((f for f in stack if f in earlier), None)):
            _break_out_of(loop, scope, message)

    @contextlib.contextmanager
    def watching(self, scope: Scope) -> Iterator[None]:
        """Run the user's code. After a refusal it has a moment to end, and then it is interrupted."""
        if scope.in_user_code:
            yield
            return
        with contextlib.ExitStack() as undo:
            if _SIGNAL is not None and threading.current_thread() is threading.main_thread():
                handler = signal.signal(_SIGNAL, self._interrupt)
                undo.callback(signal.signal, _SIGNAL, handler or signal.SIG_DFL)
            scope.in_user_code = True
            undo.callback(self._stop_watchdog, scope)
            if scope.ledger.problems:
                self._start_watchdog(scope)
            yield

    def _start_watchdog(self, scope: Scope) -> None:
        with self._lock:
            if _SIGNAL is None or not scope.in_user_code or self._watchdog is not None:
                return
            self._watchdog = ended = threading.Event()

        def watch() -> None:
            wait = _GRACE_SECONDS
            while not ended.wait(wait):
                if not scope.in_flight:  # a reply that is being paid for is worth the wait
                    signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
                wait = _INTERRUPT_EVERY

        threading.Thread(target=watch, name="harness-watchdog", daemon=True).start()

    def _stop_watchdog(self, scope: Scope) -> None:
        with self._lock:
            scope.in_user_code, watchdog, self._watchdog = False, self._watchdog, None
        if watchdog:
            watchdog.set()

    def _interrupt(self, _signal: int, frame: FrameType | None) -> None:
        # Never inside our own code or pytest's, which must be left to wind the case up.
        caller = frame
        while caller and caller.f_globals.get("__name__") in ("contextlib", sleeps.__name__):
            caller = caller.f_back
        package = caller.f_globals.get("__name__", "").partition(".")[0] if caller else "harness"
        if self._watchdog and package not in ("harness", "_pytest", "pluggy"):
            raise Halt("The case went on after a call was refused, and was interrupted.")


def _break_out_of(loop: FrameType, scope: Scope, message: str) -> None:
    """A loop with a bare `except:` can be left only from its own handler, so raise there."""

    def raise_on_next_line(_frame: FrameType, event: str, _argument: Any) -> Any:
        if event == "line":
            raise Halt(message)  # which also ends the tracing, a debugger's or coverage's too
        return raise_on_next_line

    if threading.current_thread() is threading.main_thread():
        scope.at_close.callback(sys.settrace, sys.gettrace())
    sys.settrace(lambda *_: None)
    loop.f_trace = raise_on_next_line
