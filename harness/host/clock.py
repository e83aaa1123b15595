"""The real time, and the time that an app sees."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from types import ModuleType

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


@contextlib.contextmanager
def fixed_at(moment: datetime) -> Iterator[None]:
    """Stop the clock, in UTC, so that local time is the same on every machine too."""
    with _in_utc(), _travel(moment.astimezone(UTC), tick=False):
        yield


def zone_warnings() -> list[str]:
    """Return what to say of `now=` on a system where a process cannot set its time zone."""
    if hasattr(time, "tzset"):
        return []
    return [
        "now= stops the clock, but the local time zone cannot be set on this system, so local time is not "
        "UTC as it is elsewhere. Have the app ask for a zone, as in datetime.now(UTC)."
    ]


@contextlib.contextmanager
def _in_utc() -> Iterator[None]:
    """Older versions of time-machine set the zone only from a zone database, which a system may lack."""
    if not hasattr(time, "tzset"):
        yield
        return
    zone = os.environ.get("TZ")
    os.environ["TZ"] = "UTC"
    time.tzset()
    try:
        yield
    finally:
        if zone is None:
            os.environ.pop("TZ", None)
        else:
            os.environ["TZ"] = zone
        time.tzset()


def shifted(by: timedelta = PROOF_SHIFT) -> contextlib.AbstractContextManager[None]:
    """Run on another day, as every later replay will."""
    return _travel(real_time() + by.total_seconds(), tick=True)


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
