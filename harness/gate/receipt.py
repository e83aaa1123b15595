"""The receipt: all that a run found. Every report is a view of one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from harness.baselines.baseline import Baseline
from harness.errors import UsageError
from harness.explain.explanation import MissGroup
from harness.files import write_whole
from harness.gate.comparison import Comparison
from harness.gate.manifest import Manifest
from harness.history import Run
from harness.labels.agreement import JudgeChecks
from harness.recording.problem import Problem
from harness.settings import Project
from harness.store.format import Stored
from harness.suites.results.evidence import Evidence, Piece
from harness.suites.results.result import CaseResult, MarkedTest
from harness.suites.results.scorecard import Row, Scorecard
from harness.suites.results.trial import Trial

KEPT_RECEIPTS = 20
Verdict = Literal["same", "changed", "new", "no_verdict"]
ObjectionKind = Literal["worse", "fell", "loosened"]  # a fall is unclear, and yet may not pass


class Provenance(Stored):
    """Where in git a run was made."""

    commit: str | None = None  # all None outside a git repository
    branch: str | None = None
    dirty: bool | None = None
    edits: str | None = None  # a digest of the uncommitted changes to tracked files
    on_default_branch: bool | None = None  # the commit is reachable from it


class Base(Stored):
    """The comparison with the baseline at a merge base. It decides only under `--fail-on worse`."""

    ref: str
    commit: str
    baseline: Baseline | None  # None when the suite is new since then
    comparison: Comparison


class Objection(Stored):
    """One way in which a branch is worse than its base, or has loosened the gate."""

    kind: ObjectionKind
    suite: str | None = None  # None: it holds for the project
    words: str
    reason: str | None = None  # that it was accepted with


class Parent(Stored):
    """The comparison with the baseline of one parent of a merge."""

    ref: str
    commit: str | None  # None when only git's index holds it
    branch: str | None = None
    reason: str
    comparison: Comparison
    lost: list[str] = []  # its own cases that now lack a score
    made_calls: bool = True
    stands_in: bool = False  # the suite's `baseline` is this parent's, since its own is in conflict


class SuiteResult(Stored):
    """One suite's scorecard, with its baseline and how the two compare."""

    card: Scorecard
    whole: bool = True  # False for part of a suite, which claims no figures
    baseline: Baseline | None = None
    comparison: Comparison = Comparison()
    base: Base | None = None
    parents: list[Parent] = []  # during a merge
    is_in_conflict: bool = False  # its baseline is, so `baseline` is a parent's
    orphan: bool = False  # a baseline that no suite runs; the card has no rows
    uncollected: bool = False  # a baseline whose file is there, and which pytest passed over
    staged: bool = False  # a staged rebuild waits for `accept`
    stage_is_outdated: bool = False  # one waits that needs another `rebuild` first
    from_stage: bool = False  # it was run on that stage
    skipped: list[str] = []
    remarks: list[str] = []  # said, and no part of the verdict
    problems: list[Problem] = []  # misses included; `misses` explains those
    pending: list[Problem] = []  # judges' misses that take no verdict away, since outputs changed
    misses: list[MissGroup] = []
    judges: JudgeChecks = JudgeChecks()  # shown, and no part of the verdict
    evidence: dict[str, Evidence] = {}  # by case
    pieces: list[Piece | Run] = []  # the history of the requests in `evidence`

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def verdict(self) -> Verdict:
        if self.problems:
            return "no_verdict"
        if self.baseline is None:
            return "new"
        return "changed" if self.comparison.differs or self.pending else "same"

    @property
    def breaches(self) -> list[str]:
        return [metric.breach for metric in self.comparison.metrics if metric.breach]

    @property
    def passed(self) -> bool:
        return self.verdict == "same" and not self.breaches

    @property
    def is_broken(self) -> bool:
        """Whether no case has a score, and the app's own code raised where the baseline has it otherwise."""
        if any(row.status != "unscored" for row in self.card.rows):
            return False
        accepted = {(row.id, row.raised) for row in self.baseline.rows} if self.baseline else set()
        return any(row.layer == "app" and (row.id, row.raised) not in accepted for row in self.card.rows)

    @property
    def has_moved_baseline(self) -> bool:
        """Whether the committed baseline is not the one at the merge base."""
        if self.base is None or self.baseline is None:
            return False
        then, now = self.base.baseline, self.baseline
        return then is None or (then.rows, then.metrics) != (now.rows, now.metrics)

    @property
    def shown(self) -> tuple[Baseline | None, Comparison]:
        """What a reviewer compares with: the merge base's baseline, when one was asked for."""
        return (self.base.baseline, self.base.comparison) if self.base else (self.baseline, self.comparison)


class Spending(Stored):
    """What a run paid for."""

    calls: int = 0  # sent for real
    cost: float = 0.0  # USD, of the priced ones
    unpriced: int = 0
    judge_calls: int = 0  # the parts of those three that metrics sent
    judge_cost: float = 0.0
    judge_unpriced: int = 0


class Receipt(Stored):
    """All that one run found."""

    harness_receipt: Literal[1] = 1
    id: str
    command: str  # pytest, check, record, rebuild, accept, ...
    version: str
    started: float  # Unix time
    seconds: float = 0.0
    git: Provenance = Provenance()
    shard: str | None = None
    suites: list[SuiteResult] = []
    tests: list[MarkedTest] = []
    problems: list[Problem] = []  # those of no suite: marked tests, imports, wide fixtures, bad input
    misses: list[MissGroup] = []
    warnings: list[str] = []  # they take no verdict away
    removed_baselines: list[str] = []  # at the merge base, and gone here
    objections: list[Objection] = []  # under `--base`
    fails_on_objections: bool = False  # under `--fail-on worse`
    left_out: list[str] = []  # baselines where pytest was sent, of which its options ran no case
    spending: Spending = Spending()
    trials: list[Trial] = []
    # These reach the command that started the run, and are not kept.
    damaged_baselines: dict[str, Problem] = {}  # by name
    manifest: Manifest = Manifest()
    results: list[CaseResult] = []

    def all_problems(self) -> list[Problem]:
        """Return the run's own problems, then those of its suites."""
        return [*self.problems, *(problem for suite in self.suites for problem in suite.problems)]

    def places_with_problems(self) -> set[tuple[str, str | None]]:
        """Return the suite and the case of each problem, as `CaseResult.place` gives them."""
        places = {("", problem.case) for problem in self.problems}
        return places | {(suite.name, problem.case) for suite in self.suites for problem in suite.problems}

    def set_baselines_aside(self) -> None:
        """Drop what only the baselines' files caused, for a command whose result does not hang on them."""
        collected = {suite.name for suite in self.manifest.suites}
        self.suites = [suite for suite in self.suites if suite.name in collected]
        self.problems = [p for p in self.problems if p not in self.damaged_baselines.values()]
        for suite in self.suites:
            if damage := self.damaged_baselines.get(suite.name):
                suite.problems.remove(damage)
                suite.remarks.append(damage.message)

    @property
    def exit_code(self) -> int:
        """0 for a pass, 1 for a failure, 2 for a user's mistake, and 3 for no verdict."""
        if problems := self.all_problems():
            return 2 if any(problem.kind == "usage" for problem in problems) else 3
        failed = any(test.outcome == "failed" for test in self.tests)
        return 1 if failed or self.is_held or not all(suite.passed for suite in self.suites) else 0

    @property
    def is_held(self) -> bool:
        """Whether it fails until a maintainer lets it through."""
        return self.fails_on_objections and bool(self.objections)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the receipt in a file, or raise `UsageError`."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
        except ValueError:
            raise UsageError(
                f"{path} is not a result file of this version of harness. Runs leave one in .harness/runs/."
            ) from None

    def write(self, path: Path) -> None:
        """Write the receipt to keep, without what it was made from."""
        made_from = {"damaged_baselines", "manifest", "results"}
        write_whole(path, self.model_dump_json(exclude_defaults=True, exclude=made_from))

    def hand_over(self, path: Path) -> None:
        """Write all of it, for the command that started this run."""
        told_already = {"results": {"__all__": {"row", "evidence", "trials"}}}  # by `suites` and `trials`
        write_whole(path, self.model_dump_json(exclude_defaults=True, exclude=told_already))

    def keep(self, project: Project) -> Path:
        """File it under `.harness/runs/`, drop the oldest there, and return its path."""
        folder = project.scratch("runs")
        self.write(path := folder / f"{self.id}.json")
        for old in sorted(folder.glob("*.json"))[:-KEPT_RECEIPTS]:
            if old != path:
                old.unlink(missing_ok=True)
        return path


def total_cost(rows: Sequence[Row]) -> tuple[float, int]:
    """Return the USD of the priced calls, and the number of the others."""
    unpriced = sum(row.unpriced or (row.calls if row.cost is None else 0) for row in rows)
    return sum(row.cost or 0.0 for row in rows), unpriced
