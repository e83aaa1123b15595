"""Stands in for `time.sleep` and `asyncio.sleep`. Outside a case, both pass straight through."""

import asyncio
import functools
import math
import sys
import time
from typing import Any

from harness.recording.scope import current

_real_sleep, _real_async_sleep = time.sleep, asyncio.sleep


def _is_skipped(seconds: object) -> bool:
    scope = current()
    if scope is None or not isinstance(seconds, int | float):
        return False
    return 0 < seconds < math.inf and scope.waits.skips()


class _Sleep:
    """Like the built-in function, it binds to no instance and pickles by name."""

    def __call__(self, seconds: float, /) -> None:
        __tracebackhide__ = True
        _real_sleep(0 if _is_skipped(seconds) else seconds)

    def __reduce__(self) -> str:
        return "sleep"


_sleep = functools.update_wrapper(_Sleep(), _real_sleep)


@functools.wraps(_real_async_sleep)
async def _async_sleep(delay: float, result: Any = None) -> Any:
    return await _real_async_sleep(0 if _is_skipped(delay) else delay, result)


def patches() -> list[tuple[Any, str, Any]]:
    """Return the attributes to set before the app is imported, since it may import them by name."""
    places = [
        (time, _real_sleep, _sleep),
        (asyncio, _real_async_sleep, _async_sleep),
        (sys.modules.get("anyio._backends._asyncio"), _real_async_sleep, _async_sleep),  # loaded as a plugin
    ]
    return [(module, "sleep", new) for module, real, new in places if getattr(module, "sleep", None) is real]
