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
    metrics = agreements(card, rows, labels)
    for agreement in metrics.values():
        # A label that is not for the baseline's output may well be for the present one.
        unknown = set(agreement.outdated) - ran
        agreement.outdated = [case for case in agreement.outdated if case not in unknown]
        agreement.label_next = [case for case in agreement.label_next if case not in unknown]
    return JudgeChecks(metrics=metrics, damage=damage, from_baseline=bool(others))
