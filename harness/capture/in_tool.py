"""Marks what a recorded tool does when it really runs. Replay does none of that, so none is recorded."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar
from typing import Any

from harness.capture.sending import sending

_tool: ContextVar[str | None] = ContextVar("tool", default=None)
running_tool = _tool.get


@contextlib.contextmanager
def inside(tool: str) -> Iterator[None]:
    """Mark this thread or task as running a tool."""
    token = _tool.set(tool)
    try:
        with sending():
            yield
    finally:
        _tool.reset(token)


def patches() -> list[tuple[type, str, Any]]:
    """Return the attributes to set, so that a tool's threads and a pool's jobs carry its mark."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def marked_start(thread: threading.Thread) -> None:
        if tool := running_tool():
            vars(thread)["run"] = _marked(tool, thread.run)
        start(thread)

    def marked_submit(pool: ThreadPoolExecutor, job: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if tool := running_tool():  # in an empty context, since a worker that starts now serves the app too
            return Context().run(submit, pool, _marked(tool, job), *arguments, **keywords)
        return submit(pool, job, *arguments, **keywords)

    return [(threading.Thread, "start", marked_start), (ThreadPoolExecutor, "submit", marked_submit)]


def _marked(tool: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any, **keywords: Any) -> Any:
        with inside(tool):
            return function(*arguments, **keywords)

    return run
