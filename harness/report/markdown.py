"""A receipt as a pull request comment or a job summary."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from harness.capture.problem import Problem
from harness.gate.comparison import MetricChange
from harness.gate.receipt import Receipt, SuiteResult
from harness.report import overview, words
from harness.report.inert import code, fenced, names, prose, table
from harness.store.explanation import MissGroup
from harness.suites.scorecard import Row
from harness.textdiff import shared_length

LIMIT = 65_000  # bytes, so that it is under GitHub's 65,536 characters however they are counted
MARKS = {"good": "✅", "notice": "🔵", "bad": "❌", "unknown": "⚠️"}
SHORTENED = f"Shortened to fit a comment. {code(words.command('report'))} writes all of it."


def render(receipt: Receipt) -> str:
    drafts = ("\n\n".join(filter(None, blocks)) + "\n" for blocks in _drafts(receipt))
    return next(draft for draft in drafts if len(draft.encode()) <= LIMIT)


def _drafts(receipt: Receipt) -> Iterator[list[str]]:
    """The summary, ever shorter. The last always fits."""
    standing = overview.run_standing(receipt)
    suites = overview.ranked(receipt)
    head = [f"## {MARKS[standing.tone]} harness: {standing.label}", standing.detail]
    verdicts = _verdicts(suites)
    foot = _provenance(receipt)

    def details(chosen: Sequence[SuiteResult], most: int) -> list[str]:
        blocks = [*_outside(receipt, most), *(block for suite in chosen for block in _suite(suite, most))]
        if any(overview.contrast(suite) and suite.whole and not suite.problems for suite in chosen):
            blocks += ["---", f"{overview.PAIRED_NOTE} {words.CUTOFF_NOTE}"]
        return blocks

    yield [*head, verdicts, *details(suites, 20), foot]
    notable = [suite for suite in suites if overview.suite_standing(suite).tone != "good"]
    yield [*head, verdicts, *details(notable, 5), SHORTENED, foot]
    for kept in (len(notable), 20, 5, 0):
        yield [*head, verdicts, *details(notable[:kept], 1), SHORTENED, foot]
    by_label = defaultdict(list)
    for suite in suites:
        by_label[overview.suite_standing(suite).label].append(suite.name)
    for most in (len(suites), 1000, 100, 10):
        lines = [f"- **{label}** ({len(group):,}): {names(group, most)}" for label, group in by_label.items()]
        yield [*head, "\n".join(lines), SHORTENED, foot]


def _verdicts(suites: Sequence[SuiteResult]) -> str:
    rows = []
    for suite in suites:
        standing = overview.suite_standing(suite)
        said = prose(standing.detail)
        if lost := overview.lost(suite):
            said += f" **Lost coverage: {words.count(len(lost), 'case')}.**"
        rows.append([code(suite.name), f"{MARKS[standing.tone]} **{standing.label}**", said])
    return table(["Suite", "Verdict", "What differs"], rows) if rows else ""


def _outside(receipt: Receipt, most: int) -> Iterator[str]:
    if receipt.removed_baselines:
        yield f"**Baselines removed since the merge base:** {names(receipt.removed_baselines, most)}"
    if failed := [test for test in receipt.tests if test.outcome == "failed"]:
        yield "### Marked tests that failed"
        yield "\n".join(f"- {code(test.id, 160)} {code(test.message, 200)}" for test in failed[:most])
        yield _more(len(failed) - most, "test")
    if receipt.problems:
        yield "### Outside the suites"
        yield from _obstacles(receipt.problems, receipt.misses, most)
        if receipt.misses:
            yield f"**Record them.** {overview.FORK_NOTE}"
            yield fenced([words.record_command(receipt)], "sh")


def _suite(suite: SuiteResult, most: int) -> Iterator[str]:
    baseline, comparison = suite.shown
    yield f"### {code(suite.name)}: {overview.suite_standing(suite).label}"
    if suite.base and baseline and comparison.differs:
        where = f"{code(suite.base.ref)} at {code(suite.base.commit[:10])}"
        yield f"**Against the merge base** ({where}): {prose(comparison.words)}"
    if suite.baseline and overview.moved(suite):
        yield f"**The baseline moved because:** {prose(suite.baseline.reason, 1000)}"
    yield from _obstacles(suite.problems, suite.misses, most)
    yield from (f"**Past a limit:** {prose(breach)}" for breach in suite.breaches[:most])
    if lost := overview.lost(suite):
        yield (
            f"**Lost coverage:** a score is newly missing for {names(lost, most)}. "
            "Before and after cover different cases, so read the paired change."
        )
    if suite.card.rows and not suite.problems:
        if suite.whole:
            yield from _metrics(suite, 10 * most)
        yield _usage(suite)
    yield from (f"**Note:** {prose(caveat)}" for caveat in overview.caveats(suite))
    yield "\n".join(f"- {prose(line, 800)}" for line in overview.newly_seen(suite)[:most])
    yield from _unscored(suite.card.rows)
    if not suite.orphan:
        yield from _cases(suite, most)
    if step := words.next_step(suite):
        needs_key = suite.misses and not suite.staged
        yield f"**{step[0]}.** {overview.FORK_NOTE}" if needs_key else f"**{step[0]}:**"
        yield fenced([step[1]], "sh")


def _obstacles(problems: Sequence[Problem], misses: Sequence[MissGroup], most: int) -> Iterator[str]:
    for group in misses[:most]:
        cases = f", in {names(group.cases, 3)}" if group.cases else ""
        hint = f" {prose(group.hint)}" if group.hint else ""
        requests = words.count(group.count, "request")
        yield f"**No recording for {requests}** to {code(group.request, 160)}{cases}.{hint}"
        lines = []
        for edit in group.edits[:most]:
            sides = [("-", edit.before), ("+", edit.after)]
            lines += [f"  {edit.path}", *(f"{sign} {text}" for sign, text in sides if text is not None)]
        if lines:
            yield fenced(lines, "diff")
        if group.mask:
            yield f"That text looks volatile. To leave it out of the key, add to {code('[tool.harness]')}:"
            yield fenced([f"mask = [{json.dumps(group.mask, ensure_ascii=False)}]"], "toml")
    yield _more(len(misses) - most, "group")
    others = overview.unexplained(problems, misses)
    yield "\n".join(
        f"- **{problem.kind}**{f' in {code(problem.case)}' if problem.case else ''}: "
        + code(" ".join(problem.message.split()), 400)
        for problem in others[:most]
    )
    yield _more(len(others) - most, "problem")


def _metrics(suite: SuiteResult, most: int) -> Iterator[str]:
    baseline, comparison = overview.contrast(suite), suite.shown[1]

    def figure(metric: MetricChange, number: float | None, scored: int | None, rows: Sequence[Row]) -> str:
        if scored is None:
            return "-"
        return f"{words.value(number, metric.fraction)} ({scored:,}/{len(rows):,})"

    rows = []
    for metric in comparison.metrics[:most]:
        row = [code(metric.name) + (" (lower is better)" if metric.options.better == "lower" else "")]
        after = figure(metric, metric.after, metric.scored_after, suite.card.rows)
        if baseline is None:
            rows.append([*row, after])
            continue
        before = figure(metric, metric.before, metric.scored_before, baseline.rows)
        direction = words.direction(metric)
        change = f"**{words.paired_move(metric)}, {direction}**" if direction else words.paired_move(metric)
        cutoff = overview.cutoff(metric) + (", material" if metric.material else "")
        rows.append([*row, before, after, change, words.interval(metric), cutoff])
    compared = ["Before (scored)", "After (scored)", "Paired change", "95% interval", "Cutoff"]
    if rows:
        yield table(["Metric", *(compared if baseline else ["Value (scored)"])], rows)
    yield _more(len(comparison.metrics) - most, "metric")


def _usage(suite: SuiteResult) -> str:
    after = words.usage(suite.card.rows)
    rows = overview.rows_before(suite)
    before = after if rows is None else words.usage(rows)
    parts = [
        f"{name} {now}" if before[name] == now else f"{name} **{before[name]} → {now}**"
        for name, now in after.items()
    ]
    return "Usage: " + " · ".join(parts).replace("$", "\\$")  # two dollar signs can open a formula


def _unscored(rows: Sequence[Row]) -> Iterator[str]:
    causes = Counter(f"{row.layer}, {row.cause}" for row in rows if row.status == "unscored")
    if causes:
        yield "Unscored: " + " · ".join(f"{number:,} {code(cause)}" for cause, number in causes.most_common())
    findings = Counter(finding for row in rows for finding in row.findings)
    if findings:
        yield "Findings: " + " · ".join(f"{number:,} {code(name)}" for name, number in findings.most_common())


def _cases(suite: SuiteResult, most: int) -> Iterator[str]:
    baseline, comparison = suite.shown
    if suite.comparison.cases and not (baseline and comparison.cases):
        baseline, comparison = suite.baseline, suite.comparison
        yield "Against the committed baseline:"
    if baseline is None or not comparison.cases:
        return
    old = {row.id: row for row in baseline.rows}
    new = {row.id: row for row in suite.card.rows}
    lost = set(comparison.lost)
    changes = sorted(comparison.cases, key=lambda case: (case.id not in lost, "outputs" not in case.differs))
    rows = [
        [code(case.id), prose(case.words, 160), *_sides(old.get(case.id), new.get(case.id))]
        for case in changes[:most]
    ]
    yield table(["Changed case", "What differs", "Before", "After"], rows)
    yield _more(len(changes) - most, "changed case")


def _sides(old: Row | None, new: Row | None) -> list[str]:
    """Each side's output from about where the two part, and the scores and findings that moved."""
    outputs = [json.dumps(row.output, ensure_ascii=False) if row else "" for row in (old, new)]
    shared = shared_length(*outputs)
    start = shared - 20 if shared > 40 and outputs[0] != outputs[1] else 0
    cells = []
    for row, other, output in zip((old, new), (new, old), outputs, strict=True):
        if row is None or (row.status != "scored" and row.output is None):
            cells.append(prose(overview.state(row)))
            continue
        parts = [] if row.status == "scored" else [prose(overview.state(row))]
        parts.append("a large output" if row.output_digest else code("…" * bool(start) + output[start:]))
        if other and other.status == "scored":
            moved = [name for name, score in row.scores.items() if other.scores.get(name) != score]
            parts += [f"{code(name, 40)} {words.value(row.scores[name], False)}" for name in moved[:3]]
            parts += [code(name) for name in row.findings if name not in other.findings]
        cells.append(" · ".join(parts))
    return cells


def _more(number: int, noun: str) -> str:
    return f"Not shown: {words.count(number, noun)}." if number > 0 else ""


def _provenance(receipt: Receipt) -> str:
    git = receipt.git
    parts = [f"Run by {code(receipt.command)}", f"harness {code(receipt.version)}"]
    if git.commit:
        parts.append(f"commit {code(git.commit[:10])}{', with uncommitted changes' if git.dirty else ''}")
    if receipt.shard:
        parts.append(f"shard {code(receipt.shard)}")
    return " · ".join(parts)
