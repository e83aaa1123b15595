"""Marks what a recorded tool does when it really runs. Replay does none of that, so none is recorded."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.host.sending import sending
from harness.providers.routes import is_model_url

# A model's address, or a protocol that we do not read.
Way = Literal["model", "a WebSocket", "gRPC", "HTTP/2"]


@dataclass
class ToolRun:
    """One real run of a tool, with the ways in which it has called, or may have called, a model."""

    ways: set[Way] = field(default_factory=set)


_tool: ContextVar[ToolRun | None] = ContextVar("tool", default=None)
running_tool = _tool.get


def note(way: Way) -> None:
    """Note a way of talking on the tool that is running, if any is."""
    if tool := running_tool():
        tool.ways.add(way)


def note_request(url: str) -> None:
    """Do the same for a hooked client's request, whose socket may be native."""
    if running_tool() and is_model_url(url):
        note("model")


@contextlib.contextmanager
def inside(tool: ToolRun) -> Iterator[None]:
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
        if tool := running_tool():  # in an empty scope, since a worker that starts now serves the app too
            return Context().run(submit, pool, _marked(tool, job), *arguments, **keywords)
        return submit(pool, job, *arguments, **keywords)

    return [(threading.Thread, "start", marked_start), (ThreadPoolExecutor, "submit", marked_submit)]


def _marked(tool: ToolRun, function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any, **keywords: Any) -> Any:
        with inside(tool):
            return function(*arguments, **keywords)

    return run
