"""What `accept` refuses, and what it writes."""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence

from harness.baselines import removals
from harness.baselines.baseline import Baseline, Conflicted, read_baseline
from harness.baselines.files import baseline_names
from harness.baselines.journal import Journal
from harness.baselines.staging import (
    check_stage_is_current,
    check_stage_is_whole,
    promotion,
    read_stage,
    staged_suites,
)
from harness.errors import DamagedFile, UsageError
from harness.gate.parents.state import Merge
from harness.gate.receipt import Receipt, SuiteResult
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.suites.origins.parts import WITHHELD
from harness.upkeep.prune import partly_run

NO_CALLS_CAUSES = (
    "Likely causes: a cache answered (LiteLLM's, or DSPy's in a child), a mock did, a missing key took "
    "another branch, the calls come from a client or a child process that harness cannot see, their host is "
    "under `passthrough`, or the tests start the model and `model_servers` does not name it."
)
_MOST_NAMED = 5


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
            check_stage_is_whole(suite, stage, only)
            siblings = [
                name for name in baseline_names(project) if name.startswith(f"{suite}.") and name != only
            ]
            if stage.fresh and only not in (None, suite) and siblings:
                raise UsageError(
                    f"The rebuild replaces recordings that {siblings[0]} uses too. Accept all of {suite}."
                )
            stages[suite] = stage.fresh
    return stages


def excuse_conflicts(project: Project, receipt: Receipt) -> None:
    """Take the problem off each suite whose baseline is in conflict, since accept writes it anew."""
    for suite in receipt.suites:
        damage = receipt.damaged_baselines.get(suite.name)
        if damage and suite.is_in_conflict:
            suite.problems.remove(damage)
        elif damage and not _may_have_parents(project):
            with contextlib.suppress(DamagedFile):  # any other damage stays a problem
                try:
                    read_baseline(project, suite.name)
                except Conflicted:
                    suite.problems.remove(damage)


def _may_have_parents(project: Project) -> bool:
    """Return whether there may be baselines to compare with, which this run could not read."""
    merge = Merge.of(project)
    return bool(merge.sides or merge.refusal)


def refusals(
    receipt: Receipt, *, allow_unscored: bool, allow_no_calls: bool = False, stages: Collection[str] = ()
) -> Iterator[str]:
    """Yield each reason why this run may not become the baseline."""
    for suite in receipt.suites:
        if not suite.whole and not suite.orphan:
            yield f"only part of {suite.name} ran. A baseline holds every case: skip or deselect none."
        if pending := suite.card.pending:
            yield (
                f"{suite.name} has no scores from {', '.join(pending)}: a pending judge cannot be accepted. "
                f"Get them:  harness rebuild {suite.card.suite}"
            )
        yield from (f"{suite.name}: {breach}" for breach in suite.breaches)
        if suite.is_broken and lacks_calls(suite) and not allow_no_calls:
            yield (
                f"no case of {suite.name} got as far as a call. Mend the exception above, and then:  "
                f"harness record {suite.card.suite}"
            )
            continue
        lost = newly_unscored(suite)
        if lost and not allow_unscored:
            yield (
                f"{suite.name} newly has no score for {len(lost):,} of {len(suite.card.rows):,} cases. "
                "Mend the cause or, to keep them as unscored, add --allow-unscored."
            )
        if lacks_calls(suite) and not allow_no_calls:
            yield (
                f"{suite.name} made no call, so its baseline would gate no model. {NO_CALLS_CAUSES} "
                "Mend the cause or, if it is meant to make none, add --allow-no-calls."
            )
        if cases := lacking_replies(suite):
            more = f" and {len(cases) - _MOST_NAMED:,} more" if len(cases) > _MOST_NAMED else ""
            command = "rebuild" if suite.card.suite in stages else "record"
            yield (
                f"{suite.name} ran on replies that were used again, or recorded in another order, in "
                f"{', '.join(cases[:_MOST_NAMED])}{more}.\n"
                f"Get the real ones:  harness {command} {suite.card.suite}"
            )


def newly_unscored(suite: SuiteResult) -> set[str]:
    """Return the cases that accepting would leave without a score, which the baseline or a parent has."""
    parents = suite.parents if needs_writing(suite) else []
    return set(suite.comparison.lost).union(*(parent.lost for parent in parents))


def lacks_calls(suite: SuiteResult) -> bool:
    """Return whether accepting would write a baseline with no call, where none like it was accepted."""
    if not suite.whole or any(row.calls for row in suite.card.rows):
        return False
    if needs_writing(suite) and any(parent.made_calls for parent in suite.parents):
        return True
    return suite.baseline is None or any(row.calls for row in suite.baseline.rows)


def lacking_replies(suite: SuiteResult) -> list[str]:
    """Return the cases that accepting would write, though some reply in them stood in for a real one."""
    rows = suite.card.rows if needs_writing(suite) else []
    return [row.id for row in rows if row.repeats or row.out_of_step]


def needs_writing(suite: SuiteResult) -> bool:
    """Return whether accepting would change the suite's baseline."""
    if suite.is_in_conflict:
        return True
    if suite.baseline is None or suite.verdict != "same" or suite.comparison.unchecked:
        return True
    if any(row.expected == WITHHELD for row in suite.baseline.rows):
        return True
    if list(suite.baseline.metrics) != list(suite.card.metrics):  # the first one leads
        return True
    return (suite.baseline.source, suite.baseline.diagnosis) != (suite.card.source, suite.card.diagnosis)


def journal_for(cassettes: Cassettes, receipt: Receipt, stages: Sequence[str], reason: str) -> Journal:
    """Return the whole change that accepting this run makes. No file is written yet."""
    from harness.baselines.changes import changes_to  # here, since reports import us and need no syrupy

    project = cassettes.project
    journal = Journal(stages=list(stages))
    for suite in filter(needs_writing, receipt.suites):
        baseline = Baseline(
            **vars(suite.card), reason=cassettes.scrubber.text(reason), commit=receipt.git.commit
        )
        journal.files |= changes_to(project, suite.name, None if suite.orphan else baseline)
        if suite.orphan:
            journal.files |= removals.note_of(suite.name, baseline.reason)
    # Backwards: where two stages have a fixture's request, the first answered in the run, and must stay.
    for staged in reversed(stages):
        journal.moves += [
            (project.shown(source) if source else None, project.shown(target))
            for source, target in promotion(cassettes, staged, ran_whole=staged not in partly_run(receipt))
        ]
    return journal
