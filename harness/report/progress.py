"""Show progress while recording: a line a case, on stderr."""

import sys
import time
from collections.abc import Sequence

from harness.host.clock import elapsed
from harness.report import display
from harness.suites.results.result import CaseResult
from harness.suites.results.usage import apps_part

_EVERY_LINE_UP_TO = 200  # cases; past that, a line a second
_RECENT = 10  # cases that give the pace: a run that is resumed replays its first ones
_LEAST_CASES_LEFT = 4
_LEAST_WAITED, _LEAST_WAIT_LEFT = 3.0, 15.0  # seconds
_WORKERS = 8


def workers_hint(waits: Sequence[float], left: int) -> str | None:
    """Return advice to use workers, if they would spare a long wait for the `left` cases.

    `waits` are the seconds that each finished case spent waiting for live calls.
    """
    recent = sorted(waits[-_RECENT:])
    if len(recent) < 2 or left < _LEAST_CASES_LEFT or sum(recent) < _LEAST_WAITED:
        return None
    seconds = left * sum(recent[:-1]) / (len(recent) - 1)  # the slowest may have loaded a model
    if seconds < _LEAST_WAIT_LEFT:
        return None
    span = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
    return (
        f"About {span} to go, one case at a time. To run several at once, press Ctrl-C and add "
        f"-n {min(left, _WORKERS)} to the command. The replies so far are kept."
    )


class Progress:
    """Counts finished cases against `total`."""

    def __init__(self, *, may_add_workers: bool) -> None:
        self.total = 0
        self._done = 0
        self._last_shown = 0.0
        self._may_add_workers = may_add_workers
        self._waits: list[float] = []
        self._idle, self._sent = 0.0, 0  # as the last case ended

    def start(self, total: int) -> None:
        """Begin to count, once the cases are collected."""
        self.total, self._idle = total, _idle_seconds()

    def show(self, result: CaseResult, spent: float, sent: int) -> None:
        """Print a line for a case that has finished. `spent` and `sent` are the run's USD and live calls."""
        self._done += 1
        self._show_case(result, spent)
        if self._may_add_workers:
            self._suggest_workers(result, sent)

    def _suggest_workers(self, result: CaseResult, sent: int) -> None:
        idle = _idle_seconds()
        self._waits.append(idle - self._idle if sent > self._sent else 0.0)
        self._idle, self._sent = idle, sent
        if _rules_out_workers(result):
            self._may_add_workers = False
        elif hint := workers_hint(self._waits, self.total - self._done):
            print(hint, file=sys.__stderr__, flush=True)
            self._may_add_workers = False

    def _show_case(self, result: CaseResult, spent: float) -> None:
        if _EVERY_LINE_UP_TO < self.total != self._done and elapsed() - self._last_shown < 1:
            return
        self._last_shown = elapsed()
        if any(problem.kind == "restart" for problem in result.problems):
            line = (
                f"{result.test.id if result.test else f'{result.suite} {result.case}'}: to be started again"
            )
        elif result.test:
            line = f"{result.test.id}: {result.test.outcome}, {display.count(result.test.calls, 'call')}"
        elif result.row:
            state = display.state(result.row)
            calls = display.count(apps_part(result.row).calls, "call")
            line = f"{result.suite} {result.case}: {state}, {calls}"
            if result.row.judge and result.row.judge.calls:
                line += f", and {result.row.judge.calls:,} by the judge"
        else:
            line = f"{result.suite} {result.case}: {'no verdict' if result.problems else 'skipped'}"
        money = f" ({display.money(spent)} so far)" if spent else ""
        print(f"[{self._done}/{self.total}] {display.one_line(line)}{money}", file=sys.__stderr__, flush=True)


def _idle_seconds() -> float:
    """Return a clock that stands still while this process computes."""
    return elapsed() - time.process_time()


def _rules_out_workers(result: CaseResult) -> bool:
    """A provider that limits the rate would refuse more."""
    calls = result.evidence.calls if result.evidence else ()
    return any(call.status == 429 for call in calls)
