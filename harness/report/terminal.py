"""A receipt as terminal text: what happened, where, and what to run next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice

from harness.capture.problem import Problem
from harness.gate.comparison import Comparison
from harness.gate.receipt import Receipt, SuiteResult
from harness.report import overview, words
from harness.report.cases import change_lines, edit_lines, reason_lines
from harness.store.explanation import MissGroup
from harness.suites.scorecard import Row, Scorecard

_MOST_CASES = 10
_MOST_GROUPS = 5


def indented(lines: Iterable[str], by: int = 2) -> Iterator[str]:
    return (" " * by + line if line else "" for line in lines)


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first row is the header. Columns that are empty below it are left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for cells in zip(*columns, strict=True):
        yield "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()


def joined(blocks: Iterable[Iterable[str]]) -> str:
    return "\n\n".join(text for block in blocks if (text := "\n".join(block)))


def render(receipt: Receipt, *, advice: bool = True) -> str:
    return joined(_blocks(receipt, advice))


def _blocks(receipt: Receipt, advice: bool) -> Iterator[Iterable[str]]:
    told: list[tuple[str, list[MissGroup]]] = []
    suites = sorted(receipt.suites, key=lambda suite: suite.name)
    yield [line for suite in suites if _is_green(suite) for line in _green(suite)]
    for suite in sorted(filterfalse(_is_green, suites), key=lambda suite: not suite.passed):
        twin = next((name for name, misses in told if suite.misses and misses == suite.misses), None)
        told.append((suite.name, suite.misses))
        if twin:  # variants share a prompt, and so a cause
            yield [f"{words.one_line(suite.name)}: no verdict. It has the same misses as {twin}."]
        else:
            yield from _suite(suite)
    yield from _outside_suites(receipt)
    if advice:
        failing = Counter(suite.card.suite for suite in receipt.suites if not suite.passed)
        found = (words.next_step(s, with_variants=failing[s.card.suite] > 1) for s in receipt.suites)
        steps = dict.fromkeys(step for step in found if step)
        if len(steps) > 1 and receipt.exit_code == 0:  # each is the step after an upgrade
            allow = ["--allow-unscored"] if any(suite.comparison.lost for suite in suites) else []
            steps = {(words.UPGRADE_STEP, words.command("accept", "--reason", "...", *allow)): None}
        if any(problem.kind == "miss" for problem in receipt.problems):
            steps["Record what is missing", words.record_command(receipt)] = None
        commands = {command: advice_words for advice_words, command in steps}
        yield [f"{text}:  {words.visible(command)}" for command, text in commands.items()]


def headline(suite: SuiteResult) -> str:
    standing = overview.suite_standing(suite)
    detail = "" if suite.problems else f" {words.one_line(standing.detail, 600)}"
    return f"{words.one_line(suite.name)}: {standing.label}.{detail}"


def _is_green(suite: SuiteResult) -> bool:
    return suite.passed and not overview.contrast(suite)


def _green(suite: SuiteResult) -> Iterator[str]:
    """One line, which keeps in sight whatever was accepted with the baseline."""
    rows, standing = suite.card.rows, overview.suite_standing(suite)
    figures = (
        f"{words.one_line(metric.name, 60)} {words.value(metric.after, metric.fraction)}"
        + ("" if metric.scored_after == len(rows) else f" (of {metric.scored_after:,})")
        for metric in (suite.comparison.metrics if suite.card.figures else ())
    )
    usage = words.usage(rows)
    unscored = Counter(f"{row.layer}: {row.cause}" for row in rows if row.status == "unscored")
    findings = Counter(name for row in rows for name in row.findings if name != row.cause)
    parts = [
        ", ".join(figures),
        f"coverage {usage['coverage']}",
        *(
            f"{label} " + ", ".join(f"{name} in {number:,}" for name, number in sorted(counts.items()))
            for label, counts in (("unscored", unscored), ("findings", findings))
            if counts
        ),
        f"cost {usage['cost']}",
    ]
    notes = [*([standing.detail] if standing.tone != "good" else []), *overview.caveats(suite)]
    facts = "; ".join(filter(None, parts))
    yield " ".join([f"{words.one_line(suite.name)}: {standing.label}. {facts}.", *map(words.visible, notes)])
    yield from indented(overview.newly_seen(suite)[:_MOST_CASES])


def _suite(suite: SuiteResult) -> Iterator[Iterable[str]]:
    baseline, comparison = suite.shown
    before = overview.contrast(suite)
    yield [headline(suite)]
    yield from map(indented, _problems(suite.problems, suite.misses))
    if suite.base and suite.baseline and overview.moved(suite):
        since = f"Against the merge base with {suite.base.ref} ({suite.base.commit[:8]})"
        yield indented([f"{since}. The baseline moved because: {words.one_line(suite.baseline.reason, 600)}"])
    if any(row.status != "no_verdict" for row in suite.card.rows) and (
        suite.card.figures or not suite.problems
    ):
        yield indented(_figures(suite, comparison, before))
        yield indented(_by_tag(suite.card, comparison, before))
        yield indented(_funnel(suite.card.rows))
    yield indented(map(words.visible, [*suite.breaches[suite.verdict == "same" :], *suite.remarks]))
    if baseline and (lost := overview.lost(suite)):
        yield indented(
            [f"Lost coverage: {words.count(len(lost), 'case')} newly without a score: {words.listed(lost)}"]
        )
    yield indented(_unscored(suite))
    yield indented(_findings(suite))
    yield indented(overview.newly_seen(suite)[:_MOST_CASES])
    if baseline:
        yield indented(_changed_cases(suite, baseline, comparison))
    yield indented(overview.caveats(suite))


def _figures(suite: SuiteResult, comparison: Comparison, before: Scorecard | None) -> Iterator[str]:
    cases = len(suite.card.rows)
    rows = [
        [
            "metric",
            "before",
            "after" if before else "value",
            "scored",
            "paired change",
            "95% interval",
            "cutoff",
        ]
    ]
    for metric in comparison.metrics if suite.card.figures else ():
        scored = f"{metric.scored_after}/{cases}" if metric.scored_after is not None else "gone"
        if (
            before
            and metric.scored_before is not None
            and (metric.scored_before, len(before.rows)) != (metric.scored_after, cases)
        ):
            scored = f"{metric.scored_before}/{len(before.rows)} -> {scored}"
        label = words.direction(metric)
        against = [
            words.paired_move(metric),
            words.interval(metric),
            label and f"{label}: past {overview.cutoff(metric)}",
        ]
        old = words.value(metric.before, metric.fraction) if before else ""
        new = words.value(metric.after, metric.fraction)
        rows.append(
            [words.one_line(metric.name, 60), old, new, scored, *(against if before else ["", "", ""])]
        )
    yield from table(rows)
    now, then = words.usage(suite.card.rows), words.usage(overview.rows_before(suite) or []) if before else {}
    parts = [
        f"{name} {then[name]} -> {v}" if then.get(name, v) != v else f"{name} {v}" for name, v in now.items()
    ]
    yield ", ".join(part for part in parts if part != "repeats 0")
    if before and any(metric.material for metric in comparison.metrics):
        yield words.CUTOFF_NOTE


def _by_tag(card: Scorecard, comparison: Comparison, before: Scorecard | None) -> Iterator[str]:
    rows = [["tag", "metric", "before", "after", "scored"]]
    for tag, figures in card.by_tag.items() if before else ():
        for metric in comparison.metrics:
            old, new = (
                before.by_tag.get(tag, {}).get(metric.name) if before else None,
                figures.get(metric.name),
            )
            if old and new and old != new:
                values = [words.value(figure.value, metric.fraction) for figure in (old, new)]
                scored = f"{old.scored} -> {new.scored}" if old.scored != new.scored else str(new.scored)
                rows.append([words.one_line(tag, 40), words.one_line(metric.name, 60), *values, scored])
    yield from table(rows[: _MOST_CASES + 1])
    if len(rows) > _MOST_CASES + 1:
        yield f"and {len(rows) - _MOST_CASES - 1:,} more, in `harness report`"


def _funnel(rows: Sequence[Row]) -> Iterator[str]:
    kept: dict[str, int] = defaultdict(int)
    for stage in (stage for row in rows for stage in row.stages):
        kept[stage.name] += stage.kept
    if kept:
        yield words.one_line(
            "Funnel: " + " -> ".join(f"{name} {number:,}" for name, number in kept.items()), 400
        )


def _unscored(suite: SuiteResult) -> Iterator[str]:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in suite.card.rows:
        if row.status == "unscored":
            groups[f"unscored ({row.layer}, {row.cause})"].append(row)
        elif row.status == "scored" and row.failed:
            groups["with a metric that failed (scorer, metric_error)"].append(row)
    for label, rows in sorted(groups.items()):
        yield f"{words.count(len(rows), 'case')} {label}: {words.listed([row.id for row in rows])}"
        yield from indented(reason_lines(rows[0], suite.evidence.get(rows[0].id)))


def _findings(suite: SuiteResult) -> Iterator[str]:
    findings: dict[str, list[str]] = defaultdict(list)
    for row in suite.card.rows:
        for name in row.findings if row.status == "scored" else ():
            if name != "metric_error":  # told with the unscored
                findings[name].append(row.id)
    for name, cases in sorted(findings.items()):
        yield f"{words.count(len(cases), 'case')} with the finding {name}: {words.listed(cases)}"
        notes = suite.evidence[cases[0]].findings if cases[0] in suite.evidence else []
        yield from islice((f"  {words.one_line(n.evidence, 400)}" for n in notes if n.name == name), 1)


def _changed_cases(suite: SuiteResult, baseline: Scorecard, comparison: Comparison) -> Iterator[str]:
    old, new = ({row.id: row for row in card.rows} for card in (baseline, suite.card))

    def moved_score(name: str) -> bool:
        return name in old and name in new and old[name].scores != new[name].scores

    changes = sorted(comparison.cases, key=lambda change: not moved_score(change.id))
    if changes:
        yield f"{words.count(len(changes), 'case')} changed:"
    for change in changes[:_MOST_CASES]:
        how = "skipped" if change.id in suite.skipped else change.words
        yield f"  {words.one_line(change.id, 80)}: {words.one_line(how, 300)}"
        if change.id in old and change.id in new:
            yield from indented(change_lines(old[change.id], new[change.id]), 4)
            evidence = suite.evidence.get(change.id)
            for finding in evidence.findings[:3] if evidence and new[change.id].status == "scored" else ():
                if finding.name not in (*old[change.id].findings, "metric_error"):
                    yield f"    {finding.name}: {words.one_line(finding.evidence, 300)}"
    if len(changes) > _MOST_CASES:
        yield f"  and {len(changes) - _MOST_CASES:,} more, in `harness report`"


def _problems(problems: Sequence[Problem], misses: Sequence[MissGroup]) -> Iterator[Iterable[str]]:
    cases: dict[str, list[str]] = defaultdict(list)
    for problem in problems:
        if problem.request is None:
            cases[problem.message] += [problem.case] if problem.case else []
    for message, names in list(cases.items())[:_MOST_CASES]:
        lines = words.visible(message).splitlines()
        yield [f"{words.listed(sorted(set(names)))}:", *indented(lines)] if names else lines
    if len(cases) > _MOST_CASES:
        yield [f"and {words.count(len(cases) - _MOST_CASES, 'more problem')}, in the run's receipt"]
    for group in misses[:_MOST_GROUPS]:
        yield from _miss(group)
    if rest := misses[_MOST_GROUPS:]:
        yield [f"and {words.count(sum(group.count for group in rest), 'more request')}, with other causes"]


def _miss(group: MissGroup) -> Iterator[Iterable[str]]:
    one_edit = ", all from one edit" if group.count > 1 and not group.hint else ""
    have = "has" if group.count == 1 else "have"
    cases = words.listed(group.cases, 3)
    head = f"{words.count(group.count, 'request')} {have} no recording{one_edit} ({cases}):"
    yield [head, *indented([words.one_line(group.request, 200), *filter(None, [group.hint])])]
    yield indented(edit_lines(group.edits))
    if group.mask:
        yield [
            "If that text changes by itself, leave it out of the key, in [tool.harness] of pyproject.toml:",
            f"  mask = ['{group.mask}']",
        ]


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
                f"  {words.one_line(test.id)}: {words.one_line(test.message, 300)}"
                for test in failed[:_MOST_CASES]
            ),
            *([f"  {words.count(repeats, 'repeat')}. {words.REPEAT_NOTE}"] if repeats else []),
        ]
    if any(problem.kind != "usage" for problem in receipt.problems):
        yield ["No verdict."]
        yield from map(indented, _problems(receipt.problems, receipt.misses))
    else:
        yield from _problems(receipt.problems, ())
    if receipt.removed_baselines:
        yield [f"Baselines removed since the merge base: {words.listed(receipt.removed_baselines)}"]
