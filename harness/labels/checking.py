"""Setting a run's scores against the labels on disk."""

from harness.labels.agreement import JudgeChecks, agreements
from harness.labels.files import read_labels
from harness.settings import Project
from harness.suites.results.scorecard import Scorecard


def check_judges(
    project: Project, folder: str, card: Scorecard, rest: Scorecard | None = None
) -> JudgeChecks:
    """Return what the labels in a folder say of a suite's metrics.

    `rest` is the baseline, for a run of one case: its rows stand for the other cases.
    """
    labels, damage = read_labels(project, folder)
    if not labels and not any(row.judge and row.judge.metrics for row in card.rows):
        return JudgeChecks(damage=damage)
    ran = {row.id for row in card.rows}
    others = [row for row in rest.rows if row.id not in ran] if rest else []
    rows = sorted([*card.rows, *others], key=lambda row: row.id)
    return JudgeChecks(metrics=agreements(card, rows, labels), damage=damage, from_baseline=bool(others))
