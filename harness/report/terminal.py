"""Render a run as terminal text: what happened, where, and what to run next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice

from harness.explain.explanation import MissGroup
from harness.gate.receipt import Receipt, SuiteResult
from harness.recording.problem import Problem
from harness.report import display
from harness.report.agreement import layouts as agreement
from harness.report.branches import objection_lines, parents
from harness.report.cases.case_lines import change_lines, reason_lines
from harness.report.judges.usage import USED_AGAIN
from harness.report.miss_lines import group_blocks
from harness.report.notes.edited_cases import wrong_label_notes
from harness.report.ranking import ranking_layouts, variant_rankings
from harness.report.summary import REPEAT_NOTE, RunSummary, SuiteSummary

_MOST_CASES = 10
_MOST_GROUPS = 5
_RESULT_FILE = "the newest file in .harness/runs/"


def indented(lines: Iterable[str], by: int = 2) -> Iterator[str]:
    """Yield the lines indented, and the empty ones as they are."""
    return (" " * by + line if line else "" for line in lines)


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield aligned lines. The first row is the header, and a column that is empty below it is left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for cells in zip(*columns, strict=True):
        yield "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()


def joined(blocks: Iterable[Iterable[str]]) -> str:
    """Join blocks of lines, with a blank line between those that are not empty."""
    return "\n\n".join(text for block in blocks if (text := "\n".join(block)))


def render(receipt: Receipt, *, advice: bool = True, accepted: bool = False) -> str:
    """Return the run as text. With `advice`, it ends in the commands to run next.

    `accepted` says that the run has just become the baseline.
    """
    return joined(_blocks(RunSummary(receipt), advice, accepted))


def advice_text(receipt: Receipt) -> str:
    """Return the commands to run next, for a command that has more to say before them."""
    return "\n".join(_advice(RunSummary(receipt)))


def _advice(run: RunSummary) -> list[str]:
    return [f"{step.lead}:  {display.visible(step.command)}" for step in run.next_steps()]


def headline(result: SuiteResult) -> str:
    """Return a suite's name and verdict as one line."""
    standing = SuiteSummary(result).standing
    detail = "" if result.problems else f" {display.one_line(standing.detail, 600)}"
    return f"{display.one_line(result.name)}: {standing.label}.{detail}"


def _blocks(run: RunSummary, advice: bool, accepted: bool) -> Iterator[Iterable[str]]:
    suites = sorted(run.suites, key=lambda suite: (not suite.result.passed, suite.name))
    yield [line for suite in suites if _is_green(suite) for line in _green(suite)]
    told: list[SuiteResult] = []
    for suite in filterfalse(_is_green, suites):
        twin = next((other for other in told if other.misses and other.misses == suite.result.misses), None)
        told.append(suite.result)
        if twin:  # variants share a prompt, and so a cause
            yield [
                f"{display.one_line(suite.name)}: no verdict. It lacks the same recordings as {twin.name}."
            ]
        else:
            yield from _suite(suite, accepted)
    judged = [result for result in told if not result.problems]
    yield from map(ranking_layouts.terminal_lines, variant_rankings(run.receipt, judged))
    yield from _outside_suites(run.receipt)
    yield from _miss_blocks(run.shared_misses)
    yield from (display.visible(warning).splitlines() for warning in run.receipt.warnings[:_MOST_CASES])
    if (more := len(run.receipt.warnings) - _MOST_CASES) > 0:
        yield [f"and {display.count(more, 'more warning')}, in {_RESULT_FILE}"]
    yield objection_lines.terminal_lines(run.receipt)
    if advice:
        yield _advice(run)


def _is_green(suite: SuiteSummary) -> bool:
    return suite.result.passed and not suite.contrast and not parents.differs_from_a_parent(suite.result)


def _green(suite: SuiteSummary) -> Iterator[str]:
    """Yield one line, which keeps in sight whatever was accepted with the baseline."""
    figures = (
        f"{display.one_line(metric.name, 60)} {display.value(metric.after, metric.fraction)}"
        + ("" if metric.scored_after == len(suite.rows) else f" (of {metric.scored_after:,})")
        for metric in (suite.result.comparison.metrics if suite.result.card.figures else ())
    )
    unscored = {f"{layer}: {cause}": len(rows) for (layer, cause), rows in suite.unscored.items()}
    findings = {name: sum(row.cause != name for row in rows) for name, rows in suite.findings.items()}
    parts = [
        ", ".join(figures),
        f"coverage {suite.usage['coverage']}",
        _counts("unscored", unscored),
        _counts("findings", findings),
        ", ".join(f"{name} {text}" for name, text in suite.usage.items() if "cost" in name),
    ]
    tone, label, detail = suite.standing
    notes = [*([detail] if tone != "good" else []), *suite.caveats, *agreement.green_sentences(suite.result)]
    facts = "; ".join(filter(None, parts))
    yield " ".join([f"{display.one_line(suite.name)}: {label}. {facts}.", *map(display.visible, notes)])
    yield from indented(suite.newly_seen[:_MOST_CASES])
    yield from indented(agreement.green_lines(suite.result))


def _counts(label: str, cases: dict[str, int]) -> str:
    listed = ", ".join(f"{name} in {number:,}" for name, number in sorted(cases.items()) if number)
    return listed and f"{label} {listed}"


def _suite(suite: SuiteSummary, accepted: bool) -> Iterator[Iterable[str]]:
    result, head = suite.result, headline(suite.result)
    if accepted and result.baseline is None:
        cases = display.count(len(suite.rows), "case")
        head = f"{display.one_line(suite.name)}: accepted. Its baseline now holds {cases}."
    elif accepted and suite.standing.label == "changed":
        head = f"{display.one_line(suite.name)}: accepted. {display.one_line(suite.standing.detail, 600)}"
    yield [head, *([f"Decision: {suite.decision}"] if suite.decision else [])]
    yield from map(indented, problem_blocks(result.problems, result.misses))
    yield indented(parents.sentences(result))
    yield indented(table([parents.COLUMNS, *parents.figures(result)]))
    if result.base and result.baseline and suite.baseline_moved:
        since = f"Against the merge base with {result.base.ref} ({result.base.commit[:8]})"
        reason = display.one_line(result.baseline.reason, 600)
        yield indented([f"{since}. The baseline moved because: {reason}"])
    if _has_figures(suite):
        yield indented(_figures(suite))
        yield indented(_by_tag(suite))
        if suite.funnel:
            kept = (
                f"{name} {display.mean(stage.kept, suite.samples)}" for name, stage in suite.funnel.items()
            )
            stages = " -> ".join(kept)
            yield indented([display.one_line(f"Funnel: {stages}", 400)])
    yield indented(map(display.visible, result.breaches[bool(suite.alarm) :]))
    if suite.baseline and suite.lost:
        lost = display.count(len(suite.lost), "case")
        yield indented([f"Lost coverage: {lost} lost one score or more: {display.listed(suite.lost)}"])
    yield indented(_agreement(result, accepted))
    yield indented(_unscored(suite))
    yield indented(_findings(suite))
    yield indented(suite.newly_seen[:_MOST_CASES])
    yield indented(_changed_cases(suite))
    moot = wrong_label_notes(result) if accepted else []
    yield indented(caveat for caveat in suite.caveats if caveat not in moot)


def _agreement(result: SuiteResult, accepted: bool) -> Iterable[str]:
    if result.misses or result.pending:  # labels say nothing of scores that are still to come
        return agreement.damage_lines(result)
    if accepted or not any(each.has_labels for each in result.judges.metrics.values()):
        return [*agreement.green_sentences(result), *agreement.damage_lines(result)]
    return agreement.terminal_lines(result)


def _has_figures(suite: SuiteSummary) -> bool:
    if suite.result.problems:
        return bool(suite.result.card.figures) and any(row.status == "scored" for row in suite.rows)
    return any(row.status != "no_verdict" for row in suite.rows)


def _figures(suite: SuiteSummary) -> Iterator[str]:
    cases, before = len(suite.rows), suite.contrast
    compared = ["metric", "before", "after", "scored", "paired change", "95% interval", "decision"]
    lines = [compared if before else ["metric", "value", "scored"]]
    for row in suite.metrics if suite.has_moves else ():
        name, then, now = (
            display.one_line(row.metric.name, 60),
            row.metric.scored_before,
            row.metric.scored_after,
        )
        scored = "gone" if now is None else f"{now}/{cases}"
        if row.decision == "pending":  # no count of cases, which would read as lost coverage
            scored, then = "", None
        if before is None:
            lines.append([name, row.after, scored])
            continue
        if suite.result.whole and then is not None and (then, len(before.rows)) != (now, cases):
            scored = f"{then}/{len(before.rows)} -> {scored}"
        lines.append([name, row.before, row.after, scored, row.move, row.interval, row.verdict])
    yield from table(lines)
    was = suite.usage_before if before else {}
    parts = [
        f"{name} {was[name]} -> {v}" if name in was else f"{name} {v}" for name, v in suite.usage.items()
    ]
    yield ", ".join(part for part in parts if part != f"{USED_AGAIN} 0")


def _by_tag(suite: SuiteSummary) -> Iterator[str]:
    if suite.contrast is None:
        return
    rows = [["tag", "metric", "before", "after", "scored"]]
    for tag, figures in suite.result.card.by_tag.items():
        for metric in suite.comparison.metrics:
            old, new = suite.contrast.by_tag.get(tag, {}).get(metric.name), figures.get(metric.name)
            if old and new and old != new:
                values = [display.value(figure.value, metric.fraction) for figure in (old, new)]
                scored = f"{old.scored} -> {new.scored}" if old.scored != new.scored else str(new.scored)
                rows.append([display.one_line(tag, 40), display.one_line(metric.name, 60), *values, scored])
    yield from table(rows[: _MOST_CASES + 1])
    if len(rows) > _MOST_CASES + 1:
        yield f"and {len(rows) - _MOST_CASES - 1:,} more, in `harness report`"


def _unscored(suite: SuiteSummary) -> Iterator[str]:
    unanswered = {problem.case for problem in suite.result.problems if problem.kind == "outage"}
    groups = {}
    for (layer, cause), rows in suite.unscored.items():
        is_told_above = layer in ("provider", "transport") and all(row.id in unanswered for row in rows)
        if not is_told_above:
            groups[f"unscored ({layer}, {cause})"] = rows
    if failed := [row for row in suite.with_failed_metric if row.status == "scored"]:
        groups["with a metric that failed"] = failed
    for label, rows in sorted(groups.items()):
        yield f"{display.count(len(rows), 'case')} {label}: {display.listed([row.id for row in rows])}"
        # Each exception is a fault of its own, where another layer's cause says it all.
        firsts = {row.raised if row.layer == "app" else None: row for row in reversed(rows)}
        for row in sorted(firsts.values(), key=lambda row: row.id)[:_MOST_GROUPS]:
            lines = list(reason_lines(row, suite.result.evidence.get(row.id)))
            if lines and len(firsts) > 1:
                lines[0] = f"{display.one_line(row.id, 80)}: {lines[0]}"
            yield from indented(lines)


def _findings(suite: SuiteSummary) -> Iterator[str]:
    for name, rows in sorted(suite.findings.items()):
        cases = [row.id for row in rows if row.status == "scored"]
        if cases and name != "metric_error":  # the others are told with the unscored
            yield f"{display.count(len(cases), 'case')} with the finding {name}: {display.listed(cases)}"
            notes = evidence.findings if (evidence := suite.result.evidence.get(cases[0])) else []
            yield from islice((f"  {display.one_line(n.evidence, 400)}" for n in notes if n.name == name), 1)


def _changed_cases(suite: SuiteSummary) -> Iterator[str]:
    if suite.changed:
        order = ", the worst first" if len(suite.changed) > 1 else ""
        yield f"{display.count(len(suite.changed), 'case')} changed{order}:"
    for change, before, after in suite.changed[:_MOST_CASES]:
        how = "skipped" if change.id in suite.result.skipped else change.words
        if suite.comparison.differs == ["outputs"]:  # the headline says so of them all
            how = how.removeprefix("same recordings: ")
        yield f"  {display.one_line(change.id, 80)}: {display.one_line(how, 300)}"
        if before and after:
            evidence = suite.result.evidence.get(change.id)
            yield from indented(change_lines(before, after, evidence), 4)
            for finding in evidence.findings[:3] if evidence and after.status == "scored" else ():
                if finding.name not in (*before.findings, "metric_error"):
                    yield f"    {finding.name}: {display.one_line(finding.evidence, 300)}"
    if len(suite.changed) > _MOST_CASES:
        yield f"  and {len(suite.changed) - _MOST_CASES:,} more, in `harness report`"
    if suite.only_recorded_anew:
        yield f"Only the recordings are new in {display.count(suite.only_recorded_anew, 'case')}."


def problem_blocks(problems: Sequence[Problem], misses: Sequence[MissGroup]) -> Iterator[Iterable[str]]:
    """Yield a block of lines for each problem, and for each group of misses."""
    cases: dict[str, list[str]] = defaultdict(list)
    for problem in problems:
        if problem.request is None:
            cases[problem.message] += [problem.case] if problem.case else []
    for message, names in list(cases.items())[:_MOST_CASES]:
        lines = display.visible(message).splitlines()
        yield [f"{display.listed(sorted(set(names)))}:", *indented(lines)] if names else lines
    if len(cases) > _MOST_CASES:
        yield [f"and {display.count(len(cases) - _MOST_CASES, 'more problem')}, in {_RESULT_FILE}"]
    yield from _miss_blocks([group for group in misses if group.part_of is None])


def _miss_blocks(misses: Sequence[MissGroup]) -> Iterator[Iterable[str]]:
    for group in misses[:_MOST_GROUPS]:
        yield from group_blocks(group)
    if rest := misses[_MOST_GROUPS:]:
        yield [f"and {display.count(sum(group.count for group in rest), 'more request')}, with other causes"]


def _needs_own_verdict(receipt: Receipt) -> bool:
    """Return whether the problems outside the suites are more than mistakes, or advice on a suite's."""
    if any(suite.problems for suite in receipt.suites) and all(
        problem.kind == "unstable" and problem.case is None and problem.request is None
        for problem in receipt.problems
    ):
        return False
    return any(problem.kind != "usage" for problem in receipt.problems)


def _outside_suites(receipt: Receipt) -> Iterator[Iterable[str]]:
    if receipt.tests:
        outcomes = [test.outcome for test in receipt.tests]
        tally = ", ".join(f"{outcomes.count(kind):,} {kind}" for kind in sorted(set(outcomes)))
        repeats = sum(test.repeats for test in receipt.tests)
        troubled = {problem.case for problem in receipt.problems}
        failed = [test for test in receipt.tests if test.outcome == "failed" and test.id not in troubled]
        yield [
            f"Marked tests: {tally}.",
            *(
                f"  {display.one_line(test.id)}: {display.one_line(test.message, 300)}"
                for test in failed[:_MOST_CASES]
            ),
            *([f"  {REPEAT_NOTE} That happened {display.count(repeats, 'time')}."] if repeats else []),
        ]
    if _needs_own_verdict(receipt):
        yield ["No verdict."]
        yield from map(indented, problem_blocks(receipt.problems, receipt.misses))
    else:
        yield from problem_blocks(receipt.problems, ())
    if receipt.left_out:
        yield [
            f"Not checked: the baseline{'s' * (len(receipt.left_out) > 1)} of "
            f"{display.listed(receipt.left_out, 20)}. pytest's options, on its command line or in addopts, "
            "selected no case there."
        ]
