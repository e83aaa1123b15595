"""What running one case, or one marked test, comes to."""

from typing import Any, Literal

from pydantic import Field

from harness.recording.problem import Problem
from harness.store.format import Stored
from harness.suites.results.evidence import Evidence
from harness.suites.results.outcome import Outcome
from harness.suites.results.planned import PlannedCall
from harness.suites.results.scorecard import Row
from harness.suites.results.sent import Sent, Varied
from harness.suites.results.trial import Trial


class MarkedTest(Stored):
    """How a test marked `replay` ended."""

    id: str
    suite: str  # the folder of its recordings
    outcome: Literal["passed", "failed", "skipped"]
    message: str = ""
    calls: int = 0
    repeats: int = 0


class CaseResult(Stored):
    """The result of a case or a marked test; with neither, of a worker's imports and wide fixtures."""

    suite: str | None = None
    case: str | None = None
    row: Row | None = None  # None when the case was skipped, or a fixture failed
    evidence: Evidence | None = None
    test: MarkedTest | None = None
    has_failed: bool = False  # as a pytest item
    problems: list[Problem] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    used: list[tuple[str, str]] = Field(default_factory=list)  # its recordings, by folder and name
    # The project's wide fixtures that ran, as recordings name them.
    fixtures: set[str] = Field(default_factory=set)
    effects_ran_again: bool = False  # some that had recordings were sent
    fault: str | None = None  # the kind that was injected
    damage: list[str] = Field(default_factory=list)  # what that did to the replies
    trials: list[Trial] = Field(default_factory=list)  # those that ran inside this case's item
    planned: list[PlannedCall] = Field(default_factory=list)  # by a rehearsal
    # For the proof.
    outcome: Outcome | None = None
    race: str = ""  # in words, if it has one
    has_skipped_sleep: bool = False
    sent: dict[str, list[Sent]] = Field(default_factory=dict)  # by the name of the sender's effects
    varied: list[Varied] = Field(default_factory=list)
    large_output: Any = None  # where the row holds a digest

    @property
    def place(self) -> tuple[str, str | None]:
        """The suite and the case under which its problems are told. A marked test is a case of no suite."""
        return ("", self.test.id) if self.test else (self.suite or "", self.case)
