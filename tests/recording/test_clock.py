"""A stopped clock stops the date, and no timeout."""

import queue
import time
from datetime import UTC, datetime

from harness.host import clock

MOMENT = datetime(2020, 1, 2, tzinfo=UTC)


def test_the_monotonic_clock_runs_on_while_the_date_stands_still():
    clocks = time.monotonic, queue.time
    with clock.shifted(), clock.fixed_at(MOMENT):
        before = time.monotonic(), queue.time()  # the second was imported by name
        time.sleep(0.01)
        waited = time.monotonic() - before[0], queue.time() - before[1]
        assert datetime.now(UTC) == MOMENT
    assert min(waited) >= 0.009
    assert (time.monotonic, queue.time) == clocks


def test_the_real_time_shows_through():
    before = time.time()
    with clock.fixed_at(MOMENT):
        assert clock.real_time() >= before
