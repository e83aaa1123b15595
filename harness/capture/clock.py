"""The real time, and the time that an app sees."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from types import ModuleType
from typing import Any
from zoneinfo import ZoneInfo

# Far enough that the date, the weekday, the month and each field of the time all change.
PROOF_SHIFT = timedelta(days=32, hours=1, minutes=1, seconds=1)
# The names that `time.monotonic` commonly goes by in a module, and what stands in for it.
_MONOTONIC_NAMES = ("monotonic", "monotonic_ns", "time", "_time")
_RUNNING = {id(time.monotonic): time.perf_counter, id(time.monotonic_ns): time.perf_counter_ns}
# In a tuple, since freezegun replaces them wherever a module holds them.
_CLOCKS = (time.time, time.perf_counter)


class _Ahead:
    """How far the app's clocks are ahead of the real ones, in seconds."""

    timers = 0.0  # the monotonic clocks, for the life of the process
    date_in_cases = 0.0
    date = 0.0  # at present
    traveller: Any = None  # ours, once the date has moved
    travel = contextlib.ExitStack()


class StandIn:
    """Takes the place of a built-in function. Like one, it binds to no instance and pickles by name."""

    def __init__(self, real: Callable[..., Any]) -> None:
        functools.update_wrapper(self, real)  # type: ignore[arg-type]
        self.real = real

    def __reduce__(self) -> str:
        return str(vars(self)["__name__"])


class _Seconds(StandIn):
    def __call__(self) -> Any:
        return self.real() + _Ahead.timers


class _Nanoseconds(StandIn):
    def __call__(self) -> Any:
        return self.real() + int(_Ahead.timers * 1e9)


STAND_INS = tuple(
    (time, name + unit, kind(getattr(time, name + unit)))
    for name in ("monotonic", "perf_counter")
    for unit, kind in (("", _Seconds), ("_ns", _Nanoseconds))
)


def elapsed() -> float:
    """Return seconds on a clock that no test stops."""
    return _CLOCKS[1]()


def real_time() -> float:
    """Return Unix time, whatever time the app sees."""
    machine = sys.modules.get("time_machine")
    if machine is not None and machine.escape_hatch.is_travelling():
        return float(machine.escape_hatch.time.time())
    return _CLOCKS[0]()


def app_elapsed() -> float:
    """Return `elapsed`, with the time that has been skipped."""
    return _CLOCKS[1]() + _Ahead.timers


def skipped() -> float:
    """Return the seconds that this process has skipped."""
    return _Ahead.timers


def is_ours() -> bool:
    """Return whether the app reads the clocks that we move, and not a test's."""
    return time.monotonic is STAND_INS[0][2] and time.time is _CLOCKS[0]


def advance(seconds: float) -> bool:
    """Move every running clock that the app sees, or return False. One that a test has stopped stays."""
    if is_ours():
        _Ahead.date_in_cases += shift_date(seconds)
    else:
        freezes = getattr(sys.modules.get("freezegun.api"), "freeze_factories", None)
        if not freezes or type(freezes[-1]).__name__ != "FrozenDateTimeFactory":
            return False
    _Ahead.timers += seconds
    return True


def shift_date(seconds: float) -> float:
    """Move the date, and return by how much ours moved: a test's or the proof's may lie over it."""
    import time_machine

    names = vars(time_machine)
    travellers = names["traveller_stack" if "traveller_stack" in names else "coordinates_stack"]
    if not travellers:
        # It stays on, since a thread that reads the time just as a travel starts or stops gets an error.
        _Ahead.traveller = _Ahead.travel.enter_context(_travel(real_time(), tick=True))
        _CLOCKS[0]()  # it ticks from its first reading
    if travellers[-1]._tick:
        travellers[-1].shift(seconds)
    if travellers[-1] is not _Ahead.traveller:
        return 0.0
    _Ahead.date += seconds
    return seconds


def date_lag() -> float:
    """Return how far the date is behind the one that cases see."""
    return _Ahead.date_in_cases - _Ahead.date if is_ours() else 0.0


def set_date(*, ahead: bool) -> None:
    """Go on from the date that the last case left, or else show the true one."""
    date = _Ahead.date_in_cases if ahead else 0.0
    if date != _Ahead.date:
        _Ahead.traveller.shift(date - _Ahead.date)
        _Ahead.date = date


def stop_travelling() -> None:
    """Leave the date as it was before any of it was skipped."""
    _Ahead.travel.close()
    _Ahead.traveller, _Ahead.date, _Ahead.date_in_cases = None, 0.0, 0.0


def fixed_at(moment: datetime) -> contextlib.AbstractContextManager[None]:
    """Stop the clock, in UTC, so that local time is the same on every machine too."""
    return _travel(moment.astimezone(ZoneInfo("UTC")), tick=False)


def shifted() -> contextlib.AbstractContextManager[None]:
    """Run on another day, as every later replay will."""
    return _travel(real_time() + PROOF_SHIFT.total_seconds(), tick=True)


@contextlib.contextmanager
def _travel(destination: datetime | float, *, tick: bool) -> Iterator[Any]:
    import time_machine

    with contextlib.ExitStack() as stack:
        # Versions 2.13 to 2.19 stop the monotonic clock too, and then no sleep or timeout ever ends.
        if hasattr(time_machine.escape_hatch.time, "monotonic"):
            _keep_monotonic_running(stack)
        with time_machine.travel(destination, tick=tick) as traveller:
            yield traveller


def _keep_monotonic_running(stack: contextlib.ExitStack) -> None:
    # Looking into a subclass could set off a lazy import.
    modules = [module for module in sys.modules.copy().values() if type(module) is ModuleType]
    places: list[tuple[object, str]] = [(module, name) for module in modules for name in _MONOTONIC_NAMES]
    for holder, name in [*places, *((stand_in, "real") for *_, stand_in in STAND_INS)]:
        if running := _RUNNING.get(id(clock := vars(holder).get(name))):
            setattr(holder, name, running)
            stack.callback(setattr, holder, name, clock)
