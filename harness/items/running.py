"""The case or the marked test that pytest is running."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.plan.rehearsal import Rehearsal
from harness.recording.problem import Problem
from harness.recording.scope import Scope
from harness.suites.results.result import CaseResult


@dataclass
class RunningItem:
    """An item's scope and result, and what its set-up and its call leave for its teardown."""

    scope: Scope
    result: CaseResult
    exits: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    rehearsal: Rehearsal | None = None
    failure: str | None = None
    pending_failure: str | None = None  # told in place of a judge's miss, where the output changed
    intended: tuple[str, ...] = ()  # causes of failure that a marked test may pass on
    has_named_folder: bool = False  # a marked test's marker gives the name of its recordings
    live_set_up: list[str] = field(default_factory=list)  # imports and wide fixtures that sent effects
    recorded_with: Sequence[str] = ()  # the recordings that its row in the baseline names
    has_changed: bool = False  # its row is not the baseline's
    calls: int = 0  # this and `repeats` are from before its teardown
    repeats: int = 0
    told: int = 0  # problems that a report has carried already

    @property
    def untold_problems(self) -> list[Problem]:
        """The problems that no report has carried yet."""
        return self.scope.ledger.problems[self.told :]
