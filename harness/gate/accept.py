"""What `accept` refuses, and what it writes."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from harness.errors import DamagedFile, UsageError
from harness.gate.baseline import Baseline, Conflicted, baseline_names, read_baseline
from harness.gate.journal import Journal
from harness.gate.receipt import Receipt, SuiteResult
from harness.gate.staging import check_stage_is_current, promotion, read_stage, staged_suites
from harness.settings import Project
from harness.store.cassettes import Cassettes


def check_accept_allowed(reason: str, selection: str | None) -> None:
    """Raise `UsageError` in CI, without a reason, or for part of a suite."""
    if os.environ.get("CI"):
        raise UsageError(
            "CI is set. A baseline moves only when a person says why: accept it locally, and commit."
        )
    if not reason.strip(" .…\t\n"):
        raise UsageError(
            'Say why the baseline moves, as in --reason "rank ties by date". Reviewers will read it.'
        )
    if selection is not None:
        raise UsageError("A baseline holds a whole suite, so accept takes no -k. Name the suite instead.")


def stages_to_promote(project: Project, only: str | None) -> dict[str, bool]:
    """Return the staged suites that this accept covers, and whether each stage is fresh."""
    stages = {}
    for suite in staged_suites(project):
        if (only is None or only.partition(".")[0] == suite) and (stage := read_stage(project, suite)):
            check_stage_is_current(project, suite, stage)
            siblings = [
                name for name in baseline_names(project) if name.startswith(f"{suite}.") and name != only
            ]
            if stage.fresh and only not in (None, suite) and siblings:
                raise UsageError(
                    f"The stage replaces recordings that {siblings[0]} uses too. Accept all of {suite}."
                )
            stages[suite] = stage.fresh
    return stages


def excuse_conflicts(project: Project, receipt: Receipt) -> None:
    """Take the problem off each suite whose baseline has conflict markers, since accept writes it anew."""
    for suite in receipt.suites:
        if damage := receipt.damaged_baselines.get(suite.name):
            with contextlib.suppress(DamagedFile):  # any other damage stays a problem
                try:
                    read_baseline(project, suite.name)
                except Conflicted:
                    suite.problems.remove(damage)


def refusals(receipt: Receipt, *, allow_unscored: bool) -> Iterator[str]:
    """Yield each reason why this run may not become the baseline."""
    for suite in receipt.suites:
        if not suite.whole and not suite.orphan:
            yield f"only part of {suite.name} ran. A baseline holds every case: skip or deselect none."
        yield from (f"{suite.name}: {breach}" for breach in suite.breaches)
        if (lost := suite.comparison.lost) and not allow_unscored:
            yield (
                f"{suite.name} newly has no score for {len(lost):,} of {len(suite.card.rows):,} cases. "
                "Mend the cause or, to keep them as unscored, add --allow-unscored."
            )


def needs_writing(suite: SuiteResult) -> bool:
    """Return whether accepting would change the suite's baseline file."""
    if suite.baseline is None or suite.verdict != "same":
        return True
    return (suite.baseline.source, suite.baseline.diagnosis) != (suite.card.source, suite.card.diagnosis)


def journal_for(cassettes: Cassettes, receipt: Receipt, stages: Sequence[str], reason: str) -> Journal:
    """Return the whole change that accepting this run makes. Nothing is written yet."""
    project = cassettes.project
    journal = Journal(stages=list(stages))
    for suite in filter(needs_writing, receipt.suites):
        baseline = Baseline(
            **vars(suite.card),
            harness_baseline=1,
            reason=cassettes.scrubber.text(reason),
            commit=receipt.git.commit,
        )
        journal.baselines[suite.name] = None if suite.orphan else baseline.dump()
    for staged in stages:
        journal.moves += [
            (project.shown(source) if source else None, project.shown(target))
            for source, target in promotion(cassettes, staged)
        ]
    return journal
