"""A thread that is older than the seal. What it starts stands outside, free to use `sudo` or seal itself."""

import _thread
import os
import sys
from collections.abc import Callable
from queue import SimpleQueue
from types import BuiltinFunctionType
from typing import Any, TypeVar

T = TypeVar("T")
GREEN_THREADS = "gevent or eventlet has replaced Python's threads"


def threads_are_real() -> bool:
    """Return whether a new thread would run by itself. A greenlet runs only when its starter yields to it."""
    return isinstance(_thread.start_new_thread, BuiltinFunctionType)


class UnsealedThread:
    """It is unknown to `threading`, since a test may count the threads or join them all."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], SimpleQueue[Any]]] = SimpleQueue()
        self._pid = os.getpid()
        self._thread = _thread.start_new_thread(self._work, ())

    @property
    def is_calling(self) -> bool:
        """Whether the calling thread is this one."""
        return _thread.get_ident() == self._thread

    def run(self, job: Callable[[], T], *, is_slow: bool = False) -> T:
        """Run a job there and return its result. A slow one gets a thread of its own."""
        if self.is_calling or os.getpid() != self._pid or sys.is_finalizing() or not threads_are_real():
            return job()
        done: SimpleQueue[Any] = SimpleQueue()
        cores = os.sched_getaffinity(0)  # a child has those of the thread that starts it

        def as_the_caller() -> T:
            os.sched_setaffinity(0, cores)
            return job()

        if is_slow:
            self.run(lambda: _thread.start_new_thread(_do, (as_the_caller, done)))
        else:
            self._jobs.put((as_the_caller, done))
        result, error = done.get()
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]

    def _work(self) -> None:
        while True:
            _do(*self._jobs.get())


def _do(job: Callable[[], Any], done: SimpleQueue[Any]) -> None:
    try:
        done.put((job(), None))
    except BaseException as error:
        done.put((None, error))
