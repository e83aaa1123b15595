"""Calls a user's function, sync or async, and waits until the requests that it began have ended."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from harness.host.clock import elapsed
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.suites.outputs.iterators import read_all, read_all_async

_TASK_LINGER_SECONDS = 1.0


class Caller:
    """All cases of a process share one event loop, since an app's async client outlives a case."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._own: asyncio.Runner | None = None
        self.lent: list[asyncio.Runner] = []  # pytest-asyncio's, while a fixture that ran on it lives

    def call(self, scope: Scope, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Return the function's result: awaited if it is async, and read to its end if it is a generator."""
        with self.running(scope):
            result = function(*arguments, **keywords)
            if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
                result = self._run(_finished(result, scope))
            return read_all(result) if isinstance(result, Iterator) else result

    @contextlib.contextmanager
    def running(self, scope: Scope) -> Iterator[None]:
        """Run user code that a refusal may interrupt, then wait for the threads that it left busy."""
        threads = set(threading.enumerate())
        try:
            with self._recorder.stopper.watching(scope):
                yield
        except KeyboardInterrupt:
            scope.discard_open_calls()
            threads = set(threading.enumerate())
            raise
        finally:
            self._recorder.threads.wait(scope, threads)

    def _run(self, coroutine: Any) -> Any:
        self._own = self._own or asyncio.Runner(loop_factory=asyncio.new_event_loop)
        runner = self.lent[-1] if self.lent else self._own
        loop = runner.get_loop()
        earlier = asyncio.all_tasks(loop)
        task = loop.create_task(coroutine, context=contextvars.copy_context())
        try:
            return runner.run(_result_of(task))
        finally:
            if not task.done():  # the watchdog broke out of the loop
                for begun in asyncio.all_tasks(loop) - earlier:
                    begun.cancel()

    def close(self) -> None:
        """Close the shared event loop."""
        if self._own:
            self._own.close()


async def _result_of(task: Awaitable[Any]) -> Any:
    return await task


async def _finished(work: Awaitable[Any] | AsyncIterator[Any], scope: Scope) -> Any:
    await asyncio.sleep(0)  # the runner's own task goes first, and leaves the loop to the app
    earlier = asyncio.all_tasks()
    try:
        result = await work if inspect.isawaitable(work) else work
        return await read_all_async(result) if isinstance(result, AsyncIterator) else result
    finally:
        # After the watchdog, this resumes only when the loop next runs. The tasks there are not this call's.
        me = asyncio.current_task()
        if not (me and me.cancelling()):
            await wait_for_tasks(scope, earlier)


async def wait_for_tasks(scope: Scope, earlier: set[asyncio.Task[Any]]) -> None:
    """Wait a while for the tasks that a scope has left running. After a refusal, cancel them."""
    me = asyncio.current_task()
    quiet_since = elapsed()
    while (left := asyncio.all_tasks() - earlier) and me and not me.cancelling():
        if scope.is_waiting_on_provider():
            quiet_since = elapsed()
        elif elapsed() - quiet_since > _TASK_LINGER_SECONDS:
            break
        await asyncio.wait(left, timeout=0.02)
    if scope.ledger.problems:
        for task in left:
            task.cancel()
