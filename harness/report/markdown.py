"""Render a run as a pull request comment or a job summary."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from harness.explain.explanation import MissGroup
from harness.explain.masks import setting
from harness.gate.receipt import Receipt
from harness.recording.problem import Problem
from harness.report import display
from harness.report.agreement import layouts as agreement
from harness.report.branches import objection_lines, parents
from harness.report.judges.usage import USED_AGAIN
from harness.report.markdown_escape import code, fenced, names, prose, table
from harness.report.metric_rows import DECISION_NOTE
from harness.report.miss_lines import MAY_IGNORE, also_differ
from harness.report.ranking import ranking_layouts, variant_rankings
from harness.report.summary import FORK_NOTE, PAIRED_NOTE, RunSummary, SuiteSummary, unexplained
from harness.suites.results.scorecard import Row
from harness.textdiff import shared_length

LIMIT = 65_000  # bytes, so that it is under GitHub's 65,536 characters however they are counted
MARKS = {"good": "✅", "notice": "🔵", "bad": "❌", "unknown": "⚠️"}
SHORTENED = f"Shortened to fit a comment. {code(display.command('report'))} writes all of it."


def render(receipt: Receipt) -> str:
    """Return the fullest summary that fits in a comment."""
    drafts = ("\n\n".join(filter(None, blocks)) + "\n" for blocks in _drafts(RunSummary(receipt)))
    return next(draft for draft in drafts if len(draft.encode()) <= LIMIT)


def _drafts(run: RunSummary) -> Iterator[list[str]]:
    """Yield the summary, ever shorter. The last always fits."""
    standing, suites = run.standing, run.ranked
    head = [f"## {MARKS[standing.tone]} harness: {standing.label}", standing.detail]
    head += objection_lines.markdown_blocks(run.receipt)
    verdicts = _verdicts(suites)
    foot = _provenance(run.receipt)
    rankings = variant_rankings(run.receipt)

    def details(chosen: Sequence[SuiteSummary], most: int) -> list[str]:
        blocks = [*_outside(run, most), *(block for suite in chosen for block in _suite(suite, most))]
        shown = {suite.result.card.suite for suite in chosen}
        for ranking in (ranking for ranking in rankings if ranking.name in shown):
            blocks += ranking_layouts.markdown_blocks(ranking, 10 * most)
        if any(suite.contrast and suite.result.whole and not suite.result.problems for suite in chosen):
            blocks += ["---", f"{PAIRED_NOTE} {DECISION_NOTE}"]
        return blocks

    yield [*head, verdicts, *details(suites, 20), foot]
    notable = [suite for suite in suites if suite.standing.tone != "good"]
    yield [*head, verdicts, *details(notable, 5), SHORTENED, foot]
    for kept in (len(notable), 20, 5, 0):
        yield [*head, verdicts, *details(notable[:kept], 1), SHORTENED, foot]
    by_label = defaultdict(list)
    for suite in suites:
        by_label[suite.standing.label].append(suite.name)
    for most in (len(suites), 1000, 100, 10):
        lines = [f"- **{label}** ({len(group):,}): {names(group, most)}" for label, group in by_label.items()]
        yield [*head, "\n".join(lines), SHORTENED, foot]


def _verdicts(suites: Sequence[SuiteSummary]) -> str:
    rows = []
    for suite in suites:
        standing = suite.standing
        said = prose(standing.detail.removeprefix(suite.alarm).lstrip())
        if suite.decision:
            said = f"**Decision:** {prose(suite.decision, 400)} {said}"
        if suite.alarm:
            said = f"**{prose(suite.alarm)}** {said}"
        if suite.lost:
            said += f" **Lost coverage: {display.count(len(suite.lost), 'case')}.**"
        said += "".join(agreement.markdown_notes(suite.result))
        rows.append([code(suite.name), f"{MARKS[standing.tone]} **{standing.label}**", said])
    return table(["Suite", "Verdict", "What differs"], rows) if rows else ""


def _outside(run: RunSummary, most: int) -> Iterator[str]:
    receipt = run.receipt
    if failed := [test for test in receipt.tests if test.outcome == "failed"]:
        yield "### Marked tests that failed"
        yield "\n".join(f"- {code(test.id, 160)} {code(test.message, 200)}" for test in failed[:most])
        yield _more(len(failed) - most, "test")
    if run.shared_misses:
        yield "### Across the suites"
        yield from _misses(run.shared_misses, most)
    if receipt.problems:
        yield "### Outside the suites"
        yield from _obstacles(receipt.problems, receipt.misses, most)
        if receipt.misses:
            yield f"**{run.step_outside.lead}.** {FORK_NOTE}"
            yield fenced([run.step_outside.command], "sh")


def _suite(suite: SuiteSummary, most: int) -> Iterator[str]:
    result = suite.result
    yield f"### {code(suite.name)}: {suite.standing.label}"
    if result.base and suite.baseline and suite.comparison.differs:
        where = f"{code(result.base.ref)} at {code(result.base.commit[:10])}"
        is_in_the_table = suite.comparison.words in suite.standing.detail
        words = "." if is_in_the_table else f": {prose(suite.comparison.words)}"
        yield f"**Against the merge base** ({where}){words}"
    if result.baseline and suite.baseline_moved:
        yield f"**The baseline moved because:** {prose(result.baseline.reason, 1000)}"
    yield from parents.markdown_blocks(result, 10 * most)
    yield from _obstacles(result.problems, result.misses, most)
    yield from (f"**Past a limit:** {prose(breach)}" for breach in result.breaches[:most])
    if suite.lost:
        yield (
            f"**Lost coverage:** a score is newly missing for {names(suite.lost, most)}. "
            "Before and after cover different cases, so read the paired change."
        )
    if suite.rows and not result.problems:
        if suite.has_moves:
            yield from _metrics(suite, 10 * most)
        yield _usage(suite)
    yield from agreement.markdown_blocks(result, most)
    yield from (f"**Note:** {prose(caveat)}" for caveat in suite.caveats)
    yield "\n".join(f"- {prose(line, 800)}" for line in suite.newly_seen[:most])
    yield _counts("Unscored", {", ".join(reason): rows for reason, rows in suite.unscored.items()})
    yield _counts("Findings", suite.findings)
    if not result.orphan:
        yield from _cases(suite, most)
    if step := suite.next_step():
        needs_key = (result.misses or result.pending) and not result.staged
        yield f"**{step.lead}.** {FORK_NOTE}" if needs_key else f"**{step.lead}:**"
        yield fenced([step.command], "sh")


def _misses(misses: Sequence[MissGroup], most: int) -> Iterator[str]:
    for group in misses[:most]:
        requests = display.count(group.count, "request")
        yield from _miss(f"**No recording for {requests}** to {code(group.request, 160)}", group, most)
    yield _more(len(misses) - most, "group")


def _miss(lead: str, group: MissGroup, most: int) -> Iterator[str]:
    cases = f", in {names(group.cases, 3)}" if group.cases else ""
    hint = f" {prose(group.hint)}" if group.hint else ""
    yield f"{lead}{cases}.{hint}"
    lines, path = [], None
    for edit in group.edits[:most]:
        if edit.path != path:
            path = edit.path
            lines.append(f"  {path}")
        sides = [("-", edit.before), ("+", edit.after)]
        lines += [f"{sign} {text}" for sign, text in sides if text is not None]
    if lines:
        yield fenced(lines, "diff")
    if group.mask:
        yield f"If that text changes by itself, mask it in {code('[tool.harness]')}:"
        yield fenced([f"mask = [{json.dumps(group.mask, ensure_ascii=False)}]"], "toml")
    if group.ignore_fields:
        yield f"{MAY_IGNORE} in {code('[tool.harness]')}:"
        yield fenced([setting("ignore_fields", group.ignore_fields)], "toml")
    for other in group.also[:most]:
        yield from _miss(also_differ(other), other, most)
    yield _more(len(group.also) - most, "other difference")


def _obstacles(problems: Sequence[Problem], misses: Sequence[MissGroup], most: int) -> Iterator[str]:
    yield from _misses([group for group in misses if group.part_of is None], most)
    others = unexplained(problems, misses)
    yield "\n".join(
        f"- **{_kind(problem)}**{f' in {code(problem.case)}' if problem.case else ''}: "
        + code(" ".join(problem.message.split()), 400)
        for problem in others[:most]
    )
    yield _more(len(others) - most, "problem")


def _kind(problem: Problem) -> str:
    return "no recording" if problem.kind == "miss" else problem.kind


def _metrics(suite: SuiteSummary, most: int) -> Iterator[str]:
    def figure(value: str, scored: int | None, cases: Sequence[Row]) -> str:
        return "-" if scored is None else f"{value} ({scored:,}/{len(cases):,})"

    lines = []
    for row in suite.metrics[:most]:
        metric = row.metric
        name = code(metric.name) + (" (lower is better)" if metric.options.better == "lower" else "")
        after = figure(row.after, metric.scored_after, suite.rows)
        if row.decision == "pending":
            after = row.after
        if suite.contrast is None:
            lines.append([name, after])
            continue
        before = figure(row.before, metric.scored_before, suite.contrast.rows)
        decision = f"**{row.verdict}**" if row.direction else row.verdict
        lines.append([name, before, after, row.move, row.interval, decision])
    compared = ["Before (scored)", "After (scored)", "Paired change", "95% interval", "Decision"]
    if lines:
        yield table(["Metric", *(compared if suite.contrast else ["Value (scored)"])], lines)
    yield _more(len(suite.metrics) - most, "metric")


def _usage(suite: SuiteSummary) -> str:
    parts = [
        f"{name} **{suite.usage_before[name]} → {now}**" if name in suite.usage_before else f"{name} {now}"
        for name, now in suite.usage.items()
    ]
    parts = [part for part in parts if part != f"{USED_AGAIN} 0"]
    return "Usage: " + " · ".join(parts).replace("$", "\\$")  # two dollar signs can open a formula


def _counts(label: str, groups: dict[str, list[Row]]) -> str:
    sizes = Counter({name: len(rows) for name, rows in groups.items()})
    listed = " · ".join(f"{number:,} {code(name)}" for name, number in sizes.most_common())
    return listed and f"{label}: {listed}"


def _cases(suite: SuiteSummary, most: int) -> Iterator[str]:
    changed = suite.changed
    if suite.changed_from_committed and not changed:
        changed = suite.changed_from_committed
        yield "Against the committed baseline:"
    rows = [[code(case.id), prose(case.words, 160), *_sides(old, new)] for case, old, new in changed[:most]]
    if rows:
        yield table(["Changed case", "What differs", "Before", "After"], rows)
    yield _more(len(changed) - most, "changed case")
    if suite.only_recorded_anew:
        yield f"Only the recordings are new in {display.count(suite.only_recorded_anew, 'case')}."


def _sides(old: Row | None, new: Row | None) -> list[str]:
    """Return each side's output from about where the two part, and the scores and findings that moved."""
    outputs = [json.dumps(row.output, ensure_ascii=False) if row else "" for row in (old, new)]
    shared = shared_length(*outputs)
    start = shared - 20 if shared > 40 and outputs[0] != outputs[1] else 0
    cells = []
    for row, other, output in zip((old, new), (new, old), outputs, strict=True):
        if row is None or (row.status != "scored" and row.output is None):
            cells.append(prose(display.state(row)))
            continue
        parts = [] if row.status == "scored" else [prose(display.state(row))]
        parts.append("a large output" if row.output_digest else code("…" * bool(start) + output[start:]))
        if other and other.status == "scored":
            moved = [name for name, score in row.scores.items() if other.scores.get(name) != score]
            moved = [name for name in moved if name not in (*row.pending, *other.pending)]
            parts += [f"{code(name, 40)} {display.value(row.scores[name], False)}" for name in moved[:3]]
            parts += [code(name) for name in row.findings if name not in other.findings]
        cells.append(" · ".join(parts))
    return cells


def _more(number: int, noun: str) -> str:
    return f"Not shown: {display.count(number, noun)}." if number > 0 else ""


def _provenance(receipt: Receipt) -> str:
    git = receipt.git
    parts = [f"Run by {code(receipt.command)}", f"harness {code(receipt.version)}"]
    if git.commit:
        parts.append(f"commit {code(git.commit[:10])}{', with uncommitted changes' if git.dirty else ''}")
    if receipt.shard:
        parts.append(f"shard {code(receipt.shard)}")
    return " · ".join(parts)
