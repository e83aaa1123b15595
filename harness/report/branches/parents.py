"""How a suite compares with each parent of a merge, in every report's layout."""

from collections.abc import Iterator

from harness.gate.receipt import Parent, SuiteResult
from harness.report import display
from harness.report.markdown_escape import code, prose, table
from harness.report.metric_rows import MetricRow, decision_words

COLUMNS = ("parent", "metric", "before", "after", "paired change", "95% interval", "decision")


def differs_from_a_parent(suite: SuiteResult) -> bool:
    """Return whether there is anything to show."""
    return any(parent.comparison.differs for parent in suite.parents)


def label(parent: Parent) -> str:
    """Return a parent's name, with its branch and commit."""
    if parent.commit is None:
        return parent.ref
    if parent.branch is None:
        return f"{parent.ref} ({parent.commit[:8]})"
    return f"{parent.ref} ({display.one_line(parent.branch, 80)}, {parent.commit[:8]})"


def sentences(suite: SuiteResult) -> list[str]:
    """Return a line for each parent: the decision against it, and why its baseline was accepted."""
    if not differs_from_a_parent(suite):
        return []
    lines = []
    for parent in suite.parents:
        comparison = parent.comparison
        words = comparison.words
        if comparison.differs:
            words = decision_words(comparison, len(suite.card.rows)) or words
        if parent.lost:
            words += f" Newly without a score: {display.listed(parent.lost)}."
        reason = display.one_line(parent.reason, 200)
        lines.append(f"Against the merge's parent {label(parent)}: {words} It was accepted for: {reason}")
    if len(suite.parents) > 1:
        lines += [f"All else here is against {parent.ref}." for parent in suite.parents if parent.stands_in]
    return lines


def figures(suite: SuiteResult) -> list[list[str]]:
    """Return a row under `COLUMNS` for each parent and metric."""
    if not differs_from_a_parent(suite):
        return []
    rows = []
    for parent in suite.parents:
        for metric in parent.comparison.metrics:
            if metric.paired or metric.after is not None:
                row, name = MetricRow(metric), display.one_line(metric.name, 60)
                rows.append([parent.ref, name, row.before, row.after, row.move, row.interval, row.verdict])
    return rows


def markdown_blocks(suite: SuiteResult, most: int) -> Iterator[str]:
    """Yield the sentences and the table as Markdown."""
    yield "\n".join(f"- {prose(line, 800)}" for line in sentences(suite))
    rows = [[code(parent), code(metric), *rest] for parent, metric, *rest in figures(suite)[:most]]
    if rows:
        yield table([column.capitalize() for column in COLUMNS], rows)
