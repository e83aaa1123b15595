"""What `labels.js` needs to take labels on the page."""

from typing import Any

from harness.gate.receipt import SuiteResult
from harness.labels.label import has_output, seen_in
from harness.report import display
from harness.report.agreement import words
from harness.suites.results.scorecard import Row


def labelling_data(suite: SuiteResult) -> dict[str, Any]:
    """Return a suite's judges, and the cases that the page shows well enough to be labelled.

    The page spells out control characters. So each name is given as `shown`, and as a label must hold it.
    """
    if not suite.judges.metrics:
        return {"metrics": [], "cases": []}
    metrics = []
    for name, agreement in suite.judges.metrics.items():
        scores = [score for row in suite.card.rows if (score := row.scores.get(name)) is not None]
        metrics.append(
            {
                "name": name,
                "shown": display.visible(name),
                "isFraction": all(0 <= score <= 1 for score in scores),
                "pass": int(suite.card.metrics[name].better == "higher"),
                "next": agreement.label_next,
                "kept": [(case, label.score, words.giver(label)) for case, label in agreement.labels.items()],
            }
        )
    cases = [
        {"id": row.id, "shown": display.visible(row.id), "seen": seen_in(row)}
        for row in suite.card.rows
        if _is_shown(suite, row)
    ]
    return {"suite": suite.card.suite, "metrics": metrics, "cases": cases}


def _is_shown(suite: SuiteResult, row: Row) -> bool:
    """The receipt of a `check` lacks the inputs and the large outputs of the cases that did not change."""
    evidence = suite.evidence.get(row.id)
    if evidence is None or not has_output(row):
        return False
    return evidence.input is not None and (row.output_digest is None or evidence.output is not None)
