"""Stands in for `time.sleep` and `asyncio.sleep`, and puts the app's clocks in place with them."""

import asyncio
import functools
import math
import sys
import time
from typing import Any

from harness.capture import clock, waits
from harness.capture.context import current

_LONG_SLEEP = 5.0  # seconds


def _is_time(seconds: object) -> bool:
    return isinstance(seconds, int | float) and 0 < seconds < math.inf


class _Sleep(clock.StandIn):
    def __call__(self, seconds: float, /) -> None:
        __tracebackhide__ = True
        if (case := waits.of(current())) and _is_time(seconds):
            return case.sleep(seconds, sys._getframe(1))
        return waits.real_sleep(_beyond_cases(seconds))


@functools.wraps(waits.real_async_sleep)
async def _sleep_async(delay: float, result: Any = None) -> Any:
    if (case := waits.of(current())) and _is_time(delay):
        await case.sleep_async(delay, sys._getframe(1))
        return result
    return await waits.real_async_sleep(_beyond_cases(delay), result)


def _beyond_cases(seconds: float) -> float:
    """Return what is left of a sleep outside a case, where the date is the true one again.

    A rate limiter that kept a date from a case would wait there for all the time that the cases skipped.
    Its sleep is worked out from the clock, and so is no round number.
    """
    is_worked_out = _is_time(seconds) and seconds > _LONG_SLEEP and seconds != round(seconds, 4)
    if not is_worked_out or (lag := min(seconds, clock.date_lag())) <= 0:
        return seconds
    clock.shift_date(lag)
    return seconds - lag


_STAND_INS = (*clock.STAND_INS, (time, "sleep", _Sleep(waits.real_sleep)), (asyncio, "sleep", _sleep_async))


def patches() -> list[tuple[Any, str, Any]]:
    """Return the attributes to set before the app is imported, since it may import them by name."""
    changes = []
    for module, name, new in _STAND_INS:
        # The last two may have been loaded as plugins, and freezegun puts back what it found then.
        holders = (module, name), (sys.modules.get("anyio._backends._asyncio"), name)
        for holder, held_as in (*holders, (sys.modules.get("freezegun.api"), f"real_{name}")):
            if getattr(holder, held_as, None) is vars(new)["__wrapped__"]:
                changes.append((holder, held_as, new))
    if freezegun := sys.modules.get("freezegun.api"):
        vars(freezegun).get("_real_time_object_ids", set()).update(id(new) for *_, new in clock.STAND_INS)
    return changes
