"""Named locks among the threads and the workers of a run that records."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

from harness.settings import Project


class HeldLock:
    """A lock that is held already, until `close` or the end of a block. Any thread may close it."""

    def __init__(self, free: Callable[[], None]) -> None:
        self._free = [free]

    def close(self) -> None:
        """Give the lock up, unless that has been done."""
        if self._free:
            self._free.pop()()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Locks:
    """The locks of one project."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._held: set[str] = set()
        self._freed = threading.Condition()
        self.has_workers = True  # a run that knows better is spared the files, which cost more than a call

    def file(self, name: str) -> Path:
        """Return the path of a file that a run's processes share, and that goes when the run ends."""
        return self._project.scratch("locks") / name

    def wait_for_earlier_runs(self) -> contextlib.ExitStack:
        """Return the lock of a whole run. One whose command was killed goes on until its calls are back."""
        from filelock import FileLock

        held, path = contextlib.ExitStack(), self._project.scratch("locks").with_name("recording.lock")
        held.enter_context(FileLock(path, thread_local=False))
        return held

    def hold(self, name: str) -> HeldLock:
        """Wait for a lock."""
        held = self._take(name, blocking=True)
        assert held is not None
        return held

    def try_hold(self, name: str) -> HeldLock | None:
        """Return a lock, or None if another has it."""
        return self._take(name, blocking=False)

    def _take(self, name: str, *, blocking: bool) -> HeldLock | None:
        with self._freed:
            while name in self._held:
                if not blocking:
                    return None
                self._freed.wait()
            self._held.add(name)
        among_threads = HeldLock(lambda: self._free(name))
        if self.has_workers:
            return self._take_file(name, among_threads, blocking=blocking)
        return among_threads

    def _take_file(self, name: str, among_threads: HeldLock, *, blocking: bool) -> HeldLock | None:
        """Return a lock that is held among the workers too, or else give it up."""
        with contextlib.ExitStack() as held:
            held.enter_context(among_threads)
            from filelock import FileLock, Timeout

            lock = FileLock(self.file(f"{name}.lock"), thread_local=False)
            try:
                lock.acquire(blocking=blocking)
            except Timeout:
                return None
            held.callback(lock.release)
            return HeldLock(held.pop_all().close)

    def _free(self, name: str) -> None:
        with self._freed:
            self._held.remove(name)
            self._freed.notify_all()
