"""Keeps our own work apart from the app's event loop.

To answer a call we read and write small files on the calling thread. On another, the call would be several
times dearer, and tasks would get their replies in an order that varies. But tools such as blockbuster fail
any such work while a loop runs, to find the app's. Nothing of the loop can run meanwhile, so we put it aside.
"""

import asyncio
import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class _PutAside(threading.local):
    task: asyncio.Task[Any] | None = None


_put_aside = _PutAside()


def off_loop(function: Callable[P, T]) -> Callable[P, T]:
    """Have a function run as if its thread had no event loop. It must run none of the app's code."""

    @functools.wraps(function)
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        loop = asyncio._get_running_loop()
        if loop is None:
            return function(*arguments, **options)
        _put_aside.task = asyncio.current_task(loop)
        try:
            asyncio._set_running_loop(None)
            return function(*arguments, **options)
        finally:
            asyncio._set_running_loop(loop)
            _put_aside.task = None

    return run


def current_task() -> asyncio.Task[Any] | None:
    """Return the task that is running, also inside `off_loop`, or None."""
    loop = asyncio._get_running_loop()
    return asyncio.current_task(loop) if loop else _put_aside.task
