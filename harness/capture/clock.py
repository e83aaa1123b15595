"""The real time, and the time that an app sees."""

import contextlib
import sys
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

# Far enough that the date, the weekday, the month and each field of the time all change.
PROOF_SHIFT = timedelta(days=32, hours=1, minutes=1, seconds=1)


def real_time() -> float:
    machine = sys.modules.get("time_machine")
    if machine is not None and machine.escape_hatch.is_travelling():
        return float(machine.escape_hatch.time.time())
    return time.time()


@contextlib.contextmanager
def fixed_at(moment: datetime) -> Iterator[None]:
    """Stop the clock, in UTC, so that local time is the same on every machine too."""
    import time_machine

    with time_machine.travel(moment.astimezone(ZoneInfo("UTC")), tick=False):
        yield


@contextlib.contextmanager
def shifted() -> Iterator[None]:
    """Run on another day, as every later replay will."""
    import time_machine

    with time_machine.travel(real_time() + PROOF_SHIFT.total_seconds()):
        yield
