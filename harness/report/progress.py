"""Show progress while recording: a line a case, on stderr."""

import sys

from harness.capture.clock import elapsed
from harness.report import display
from harness.suites.result import CaseResult

_EVERY_LINE_UP_TO = 200  # cases; past that, a line a second


class Progress:
    """Counts finished cases against `total`."""

    def __init__(self) -> None:
        self.total = 0
        self._done = 0
        self._last_shown = 0.0

    def show(self, result: CaseResult, spent: float) -> None:
        """Print a line for a case that has finished."""
        self._done += 1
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
            line = f"{result.suite} {result.case}: {state}, {display.count(result.row.calls, 'call')}"
        else:
            line = f"{result.suite} {result.case}: {'no verdict' if result.problems else 'skipped'}"
        money = f" ({display.money(spent)} so far)" if spent else ""
        print(f"[{self._done}/{self.total}] {display.one_line(line)}{money}", file=sys.__stderr__, flush=True)
