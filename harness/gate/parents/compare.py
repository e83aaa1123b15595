"""Adds to a receipt how the run compares with each parent of a merge, and what is still in conflict."""

from collections.abc import Mapping

from harness.baselines.baseline import Baseline
from harness.gate.comparison import Comparison, compare
from harness.gate.manifest import CollectedSuite
from harness.gate.parents.baselines import SETTLE, ParentBaselines
from harness.gate.parents.state import Merge, Side
from harness.gate.receipt import Parent, Receipt, SuiteResult
from harness.recording.problem import Problem
from harness.suites.metric import Aggregate

_MOST_NAMED = 5


def add_parents(
    receipt: Receipt, found: ParentBaselines, aggregates: Mapping[str, Mapping[str, Aggregate]]
) -> None:
    """Compare each suite with the parents' baselines, and take the verdict while a file of ours conflicts."""
    if not (receipt.suites or receipt.tests or receipt.problems):
        return  # the run is none of ours
    collected = {suite.name: suite for suite in receipt.manifest.suites}
    for suite in receipt.suites:
        suite.is_in_conflict = suite.name in found.conflicts
        suite.remarks += found.unreadable.get(suite.name, [])
        if suite.name in collected and not suite.problems:
            parents = found.parents.get(suite.name, [])
            _compare_with(parents, suite, collected[suite.name], aggregates.get(suite.name, {}))
        if suite.is_in_conflict:
            problem = Problem(kind="damaged", message=found.conflicts[suite.name])
            receipt.damaged_baselines[suite.name] = problem
            suite.problems.append(problem)
    _add_other_conflicts(receipt, found.merge)


def _compare_with(
    parents: list[tuple[Side, Baseline]],
    suite: SuiteResult,
    collected: CollectedSuite,
    aggregates: Mapping[str, Aggregate],
) -> None:
    not_run = set(collected.cases) - {row.id for row in suite.card.rows} - set(suite.skipped)
    compared = []
    for side, baseline in parents:
        comparison = compare(baseline, suite.card, aggregates, not_run, collected.looks)
        comparison.lead = collected.lead or comparison.lead
        compared.append((baseline, comparison))
        had = {row.id for row in baseline.rows}
        parent = Parent(
            ref=side.ref,
            commit=side.commit,
            branch=side.branch,
            reason=baseline.reason,
            comparison=comparison,
            lost=[case for case in comparison.lost if case in had],
            made_calls=any(row.calls for row in baseline.rows),
        )
        suite.parents.append(parent)
    if suite.is_in_conflict and compared:
        # The suite has no baseline of its own, and the kinder parent must not speak for both.
        place = max(range(len(compared)), key=lambda each: _gravity(compared[each][1]))
        suite.baseline, suite.comparison = compared[place]
        suite.parents[place].stands_in = True


def _gravity(comparison: Comparison) -> tuple[bool, ...]:
    decisions = [metric.decision for metric in comparison.metrics]
    return (
        comparison.decision == "worse",
        "worse" in decisions,
        comparison.decision == "unclear",
        comparison.decision == "same" and bool(comparison.differs),
        bool(comparison.differs),
    )


def _add_other_conflicts(receipt: Receipt, merge: Merge) -> None:
    if merge.refusal:
        receipt.warnings.append(
            f"This run knows nothing of commits, merges or ignored files, since {merge.refusal}"
        )
    if merge.users_files:
        receipt.warnings.append(users_files_words(merge))
    if merge.cassettes and (receipt.suites or receipt.tests):
        message = (
            f"git has recordings in conflict: {_listed(merge.cassettes, 1)}. Do not edit them. "
            f"`harness rebuild SUITE` and `harness record` settle them, and so does:  {SETTLE}"
        )
        receipt.problems.append(Problem(kind="damaged", message=message))


def users_files_words(merge: Merge) -> str:
    """Return what to say of the files in conflict that are not ours to settle."""
    return (
        f"Conflict markers are still in {_listed(merge.users_files, _MOST_NAMED)}. "
        "harness settles only its own files: merge these yourself."
    )


def _listed(paths: list[str], most: int) -> str:
    named = ", ".join(paths[:most])
    if len(paths) > most:
        return f"{named} and {len(paths) - most:,} more"
    return named
