"""The real time, and the time that an app sees."""

import contextlib
import sys
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from types import ModuleType
from zoneinfo import ZoneInfo

# Far enough that the date, the weekday, the month and each field of the time all change.
PROOF_SHIFT = timedelta(days=32, hours=1, minutes=1, seconds=1)
# The names that `time.monotonic` commonly goes by in a module, and what stands in for it.
_MONOTONIC_NAMES = ("monotonic", "monotonic_ns", "time", "_time")
_RUNNING = {id(time.monotonic): time.perf_counter, id(time.monotonic_ns): time.perf_counter_ns}
# In a tuple, since freezegun replaces them wherever a module holds them.
_CLOCKS = (time.time, time.perf_counter)


def elapsed() -> float:
    """Return seconds on a clock that no test stops."""
    return _CLOCKS[1]()


def real_time() -> float:
    """Return Unix time, whatever time the app sees."""
    machine = sys.modules.get("time_machine")
    if machine is not None and machine.escape_hatch.is_travelling():
        return float(machine.escape_hatch.time.time())
    return _CLOCKS[0]()


def fixed_at(moment: datetime) -> contextlib.AbstractContextManager[None]:
    """Stop the clock, in UTC, so that local time is the same on every machine too."""
    return _travel(moment.astimezone(ZoneInfo("UTC")), tick=False)


def shifted() -> contextlib.AbstractContextManager[None]:
    """Run on another day, as every later replay will."""
    return _travel(real_time() + PROOF_SHIFT.total_seconds(), tick=True)


@contextlib.contextmanager
def _travel(destination: datetime | float, *, tick: bool) -> Iterator[None]:
    import time_machine

    with contextlib.ExitStack() as stack:
        # Versions 2.13 to 2.19 stop the monotonic clock too, and then no sleep or timeout ever ends.
        if hasattr(time_machine.escape_hatch.time, "monotonic"):
            _keep_monotonic_running(stack)
        with time_machine.travel(destination, tick=tick):
            yield


def _keep_monotonic_running(stack: contextlib.ExitStack) -> None:
    # Looking into a subclass could set off a lazy import.
    modules = [module for module in sys.modules.copy().values() if type(module) is ModuleType]
    for module in modules:
        for name in _MONOTONIC_NAMES:
            clock = vars(module).get(name)
            if id(clock) in _RUNNING:
                setattr(module, name, _RUNNING[id(clock)])
                stack.callback(setattr, module, name, clock)
