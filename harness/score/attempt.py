"""One call of a user's function, a suite or a metric, and what its parsers made of the model's replies."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.capture.ledger import Entry, Ledger
from harness.diagnose.layers import wire_of
from harness.diagnose.parse_log import ParseLog
from harness.diagnose.replies import Problem
from harness.diagnose.swallowed import once_read, parse_problems
from harness.score.calling import NOT_THE_APPS
from harness.score.parsers import logging_parses
from harness.score.rerun import Rerun
from harness.wire.call import Call


@dataclass
class Attempt:
    result: Any
    error: BaseException | None
    entries: list[Entry]
    log: ParseLog

    @property
    def calls(self) -> list[Call]:
        return [entry.call for entry in self.entries]

    def observed(
        self, rerun: Rerun | None, broken: Mapping[int, Problem] = {}, given: Sequence[str] = ()
    ) -> dict[int, Problem | None]:
        """Return the problems of the replies that were not read, and of those that broke `reply=`."""
        calls = self.calls
        observed = {**parse_problems(calls, self.log), **broken}
        if rerun is None or not any(problem and problem.in_doubt for problem in observed.values()):
            return observed
        wire = wire_of(calls, observed, given)
        # A rerun for each cause, not for each reply: one handler meets them all.
        by_cause: dict[str, dict[int, Problem]] = defaultdict(dict)
        for index in wire.unanswered:
            if (problem := wire.problems[index]) and problem.in_doubt:
                by_cause[problem.cause][index] = problem
        for problems in by_cause.values():
            if rerun.reads(problems, [index for index in problems if not wire.is_quoted(index)]):
                observed |= {index: once_read(problem) for index, problem in problems.items()}
        return observed


def attempt(ledger: Ledger, run: Callable[[Ledger], Any]) -> Attempt:
    """Call `run`, and keep what it returned or raised."""
    first, result, error = len(ledger.entries), None, None
    with logging_parses(ledger) as log:
        try:
            result = run(ledger)
        except NOT_THE_APPS:
            raise
        except BaseException as raised:
            error = raised
    ledger.end_open_calls()
    return Attempt(result, error, ledger.answered(since=first), log)
