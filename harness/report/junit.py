"""The failures of a run that no pytest item has. Without them, JUnit XML would lack them or be green."""

from collections.abc import Iterator

from harness.gate.receipt import Receipt, SuiteResult
from harness.recording.problem import SEE_SHARED
from harness.report import display
from harness.report.branches import objection_lines


def failures_with_no_item(receipt: Receipt, *, has_items: bool = True) -> dict[str, str]:
    """Return the text of each, by a node id of its own. A merge of shards has no items at all."""
    failures: dict[str, str] = {}
    for suite in receipt.suites:
        if not suite.passed:
            failures.update(_of_suite(suite, has_items))
    outside = receipt.problems
    if has_items:
        outside = [each for each in outside if each.kind in ("damaged", "miss") and not each.case]
    else:
        failures |= {
            test.id: display.visible(test.message) for test in receipt.tests if test.outcome == "failed"
        }
    if outside:
        from harness.report.terminal import joined, problem_blocks

        failures["harness::outside_the_suites"] = joined(problem_blocks(outside, receipt.misses))
    if receipt.is_held:
        failures["harness::against_the_base"] = "\n".join(objection_lines.terminal_lines(receipt))
    return failures


def _of_suite(suite: SuiteResult, has_items: bool) -> Iterator[tuple[str, str]]:
    from harness.report.terminal import headline  # most runs of a command print nothing here

    source, variant = suite.card.source, suite.name.partition(".")[2]
    have_items = {row.id for row in suite.card.rows}.union(suite.skipped)
    deleted = [change.id for change in suite.comparison.cases if change.id not in have_items]
    for case in deleted:
        name = display.one_line(":".join(filter(None, (variant, case))), 200)
        words = f"The case {display.one_line(case, 200)} is in the baseline, and no longer in the suite."
        yield f"{source}::{suite.card.suite}[{name}]", f"{words}\n{headline(suite)}"
    own = [each.message for each in suite.problems if not each.case and each.message != SEE_SHARED]
    if own or _fails_as_a_whole(suite) or not has_items or not (deleted or _has_failed_item(suite)):
        lines = [headline(suite), *suite.breaches, *own]
        yield f"{source}::{suite.name}", display.visible("\n".join(lines))


def _fails_as_a_whole(suite: SuiteResult) -> bool:
    """Return whether it fails for a limit, its metrics or a skipped case, none of which fails an item."""
    if suite.breaches:
        return True
    if suite.baseline is None:
        return False
    has_skipped_case = any(change.id in suite.skipped for change in suite.comparison.cases)
    return has_skipped_case or suite.baseline.metrics != suite.card.metrics


def _has_failed_item(suite: SuiteResult) -> bool:
    if suite.problems:
        return any(problem.case for problem in suite.problems)
    rows = {row.id for row in suite.card.rows}
    return suite.baseline is None or any(change.id in rows for change in suite.comparison.cases)
