"""A pending judge: a metric whose calls have no recording, in a suite that has changed whatever it says."""

from collections.abc import Sequence

from harness.recording.problem import Problem
from harness.suites.results.scorecard import Row, Scorecard


def settle_pending(
    card: Scorecard, problems: Sequence[Problem], baseline: Scorecard | None
) -> tuple[list[Problem], list[Problem]]:
    """Give each case that waits for a judge its status. Return the problems that stand, and those excused.

    A judge's misses are excused only if nothing else is wrong and some output is not the baseline's. The
    suite then fails as changed. Otherwise the judge's scores might be all that differs: there is no verdict.
    """
    waiting = {row.id: row for row in card.rows if row.pending}
    only_judges_missed = all(problem.metric is not None and problem.case in waiting for problem in problems)
    is_excused = bool(waiting) and only_judges_missed and _has_another_output(card, baseline)
    for row in waiting.values():  # a shard has settled its own, by its cases alone
        if not is_excused:
            row.status = "no_verdict"
        elif row.cause:
            row.status = "unscored"
        else:
            row.status = "scored"
    if is_excused:
        return [], list(problems)
    return list(problems), []


def _has_another_output(card: Scorecard, baseline: Scorecard | None) -> bool:
    if baseline is None:
        return False
    accepted = {row.id: row for row in baseline.rows}
    return any(row.id in accepted and not row.has_output_of(accepted[row.id]) for row in card.rows)


def judges_recordings(before: Row, after: Row) -> set[str]:
    """Return the recordings of a baseline's row that were a judge's, as far as that is known."""
    if before.judge is not None:
        return set(before.judge.recordings)
    # The baseline has only totals. Where the app asks nothing new, the waiting judge's are among the rest.
    if after.pending and set(after.app_recordings) <= set(before.recordings):
        return set(before.recordings) - set(after.app_recordings)
    return set()


def judged_alike(before: Row, after: Row) -> Row:
    """Return a baseline's row with the new row's judging, so that what differs is the app's doing."""
    if after.judge is None:
        return before
    if before.judge is not None:
        recordings = before.app_recordings
        calls = before.calls - before.judge.calls + after.judge.calls
    elif set(after.app_recordings) <= set(before.recordings):
        recordings, calls = after.app_recordings, after.calls
    else:
        return before
    failed = [name for name in before.failed if name not in after.pending]
    findings = before.findings
    if before.failed and not failed:
        findings = [name for name in findings if name != "metric_error"]
    return before.model_copy(
        update={
            "recordings": sorted({*recordings, *after.judge.recordings}),
            "calls": calls,
            "scores": {name: score for name, score in before.scores.items() if name not in after.pending},
            "failed": failed,
            "findings": findings,
        }
    )
