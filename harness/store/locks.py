"""Named locks among the threads and the workers of a run that records."""

import contextlib
import threading
from pathlib import Path

from harness.settings import Project


class Locks:
    """Each is given as a context manager that is held already. Any thread may close it."""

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

    def hold(self, name: str) -> contextlib.ExitStack:
        """Wait for a lock."""
        held = self._take(name, blocking=True)
        assert held is not None
        return held

    def try_hold(self, name: str) -> contextlib.ExitStack | None:
        """Return a lock, or None if another has it."""
        return self._take(name, blocking=False)

    def _take(self, name: str, *, blocking: bool) -> contextlib.ExitStack | None:
        with contextlib.ExitStack() as held:
            with self._freed:
                if not self._freed.wait_for(lambda: name not in self._held, None if blocking else 0):
                    return None
                self._held.add(name)
                held.callback(self._free, name)
            if self.has_workers:
                from filelock import FileLock, Timeout

                lock = FileLock(self.file(f"{name}.lock"), thread_local=False)
                try:
                    lock.acquire(blocking=blocking)
                except Timeout:
                    return None
                held.callback(lock.release)
            return held.pop_all()

    def _free(self, name: str) -> None:
        with self._freed:
            self._held.remove(name)
            self._freed.notify_all()
