"""Why a figure moved where the paired change did not, and what to do about a wrong label."""

from collections import Counter
from collections.abc import Iterator

from harness.gate.comparison import MetricChange
from harness.gate.receipt import SuiteResult
from harness.report import display
from harness.report.metric_rows import MetricRow, gain
from harness.suites.results.figures import score_of

_MOST_METRICS = 3
_MOST_PLACES = 3


def figure_notes(result: SuiteResult) -> list[str]:
    """Return a note on each figure that was moved by cases which the paired change leaves out."""
    _, comparison = result.shown
    if result.problems or "cases" not in comparison.differs:
        return []
    notes = []
    for metric in comparison.metrics:
        row = MetricRow(metric)
        if metric.before is None or metric.after is None or row.before == row.after:
            continue
        causes = Counter(_causes(result, metric))
        is_partly = causes.pop("", 0) > 0
        if not causes:
            continue
        what = " and ".join(_cause_words(cause, number) for cause, number in causes.items())
        those = "that case" if causes.total() == 1 else "those cases"
        moved = f"{display.one_line(metric.name, 60)} goes from {row.before} to {row.after}"
        if is_partly:
            notes.append(f"{moved} partly because {what}. The paired change leaves {those} out.")
        else:
            notes.append(
                f"{moved} only because {what}. The paired change leaves {those} out, and no other moved."
            )
    return notes[:_MOST_METRICS]


def _causes(result: SuiteResult, metric: MetricChange) -> Iterator[str]:
    """Yield how each case whose score differs was edited, or "" where it was not."""
    baseline, comparison = result.shown
    old = {row.id: row for row in baseline.rows} if baseline else {}
    new = {row.id: row for row in result.card.rows}
    for change in comparison.cases:
        before, after = old.get(change.id), new.get(change.id)
        scores = [score_of(row, metric.name) if row else None for row in (before, after)]
        counts = [row.counts.get(metric.name) if row else None for row in (before, after)]
        if scores[0] == scores[1] and counts[0] == counts[1]:
            continue
        if before is None:
            yield "added"
        elif after is None:
            yield "removed"
        elif change.edit is None:
            yield ""
        elif change.edit.parts != ["label"]:
            yield "edited"
        else:
            yield "relabelled"
            if not before.has_output_of(after):  # so the label may not be what moved its score
                yield ""


def _cause_words(cause: str, number: int) -> str:
    verb = "was" if number == 1 else "were"
    if cause == "relabelled":
        return f"{display.count(number, 'expected value')} {verb} edited"
    return f"{display.count(number, 'case')} {verb} {cause}"


def after_relabelling(result: SuiteResult) -> str:
    """Return the command that shows what a corrected label does."""
    if result.from_stage:
        return display.command("rebuild", result.card.suite)
    return display.command("check", result.card.suite)


def wrong_label_notes(result: SuiteResult) -> list[str]:
    """Return a note on where the labels are of the cases whose new outputs score worse, if there are any."""
    if result.problems or result.baseline is None or "outputs" not in result.comparison.differs:
        return []
    if result.comparison.differs == ["outputs"]:  # the code changed, so look there first
        return []
    old = {row.id: row for row in result.baseline.rows}
    places = []
    for row in result.card.rows:
        evidence = result.evidence.get(row.id)
        if row.status != "scored" or row.expected is None or evidence is None or not evidence.place:
            continue
        gains = [gain(old.get(row.id), row, name, options) for name, options in result.card.metrics.items()]
        if not row.failed and min(gains, default=0) < 0:
            places.append(f"{display.one_line(row.id, 60)} at {evidence.place}")
    if not places:
        return []
    where = display.listed(places, _MOST_PLACES, width=240)
    return [
        f"If a new output is right, correct its expected value ({where}). "
        f"Then run:  {after_relabelling(result)}"
    ]
