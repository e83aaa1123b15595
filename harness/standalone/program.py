"""Runs a program as a shell would: on our terminal, with our open files, and with each signal once."""

import contextlib
import os
import queue
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence

from harness.errors import HarnessError
from harness.host.sending import sending

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_WAKE_SECONDS = 0.5  # a signal that came to another thread is handled only once the main one wakes


class NotStarted(HarnessError):
    """The program could not be started. The exit code is a shell's."""

    def __init__(self, program: str, error: OSError) -> None:
        if isinstance(error, FileNotFoundError):
            self.exit_code, reason = 127, "there is no such program"
        else:
            self.exit_code, reason = 126, str(error.strerror).lower()
        super().__init__(f"Cannot run {program}: {reason}.")


class Program:
    """It stays in our process group, so that the terminal, job control and pipelines work as without us."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._events: queue.SimpleQueue[int | None] = queue.SimpleQueue()  # signals, and None at its end

    def run(self) -> int:
        """Return its exit code. For a program that a signal ended, that is 128 and the signal's number."""
        with self._hearing_signals(), contextlib.closing(_GroupWitness()) as witness:
            try:
                # Our own files are not inheritable, so it gets only those that we were given.
                child = subprocess.Popen(self._command, close_fds=False)
            except OSError as error:
                raise NotStarted(self._command[0], error) from None
            threading.Thread(target=self._await, args=(child,), name="harness-program", daemon=True).start()
            for number in self._signals():
                if not witness.has_had_a_signal():
                    child.send_signal(number)
        if child.returncode < 0:
            return 128 - child.returncode
        return child.returncode

    def _await(self, child: "subprocess.Popen[bytes]") -> None:
        child.wait()
        self._events.put(None)

    def _signals(self) -> Iterator[int]:
        """Yield each signal that we get, until the program has ended."""
        while True:
            try:
                event = self._events.get(timeout=_WAKE_SECONDS)
            except queue.Empty:
                continue
            if event is None:
                return
            yield event

    @contextlib.contextmanager
    def _hearing_signals(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for name in _PASSED_ON:
                number = getattr(signal, name, None)
                # One that is ignored, as under nohup, stays so for the program too.
                if number and signal.getsignal(number) != signal.SIG_IGN:
                    before = signal.signal(number, lambda number, _frame: self._events.put(number))
                    undo.callback(signal.signal, number, before)
            yield


class _GroupWitness:
    """Tells a signal to our whole process group, which the program has had too, from one to us alone.

    A server takes a second Ctrl-C for the order to drop everything. The witness is a `cat` in the group:
    any such signal ends it, and it then echoes nothing.
    """

    def __init__(self) -> None:
        self._cat = self._start()

    def _start(self) -> "subprocess.Popen[bytes] | None":
        if os.name != "posix":
            return None
        try:
            with sending():
                return subprocess.Popen(
                    "ulimit -c 0; exec cat",
                    shell=True,
                    env={"PATH": os.defpath},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                )
        except OSError:  # an image with no shell
            return None

    def has_had_a_signal(self) -> bool:
        """Return whether the group has had one since the last time."""
        cat = self._cat
        if cat is None:
            return os.name == "nt"  # there, Ctrl-C always goes to all of a console
        assert cat.stdin and cat.stdout
        with contextlib.suppress(BrokenPipeError):
            cat.stdin.write(b"?")
            if cat.stdout.read(1):
                return False
        self.close()
        self._cat = self._start()
        return cat.returncode < 0

    def close(self) -> None:
        """End the witness."""
        if self._cat:
            self._cat.communicate()
