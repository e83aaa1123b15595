"""Render all that happened in one case, for `harness show`."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from harness.explain.edits import word_edits
from harness.gate.receipt import SuiteResult
from harness.history import History
from harness.report import display
from harness.report.agreement import layouts as agreement
from harness.report.cases.case_changes import drop_changes, drops, with_outputs
from harness.report.cases.case_lines import change_lines, edit_lines
from harness.report.cases.turns import LONG_START, Pair, Side, aligned, earlier_note
from harness.report.judges.usage import case_usage, has_judge
from harness.report.judges.words import whose
from harness.report.terminal import indented, joined
from harness.suites.request_parts import RequestPart
from harness.suites.results.evidence import CallNote, Evidence
from harness.suites.results.scorecard import Row, Stage
from harness.textdiff import shared_start


def case_details(suite: SuiteResult, row: Row) -> str:
    """Return the case's input, calls, findings, stages and scores as text."""
    return joined(_blocks(suite, row, suite.evidence.get(row.id) or Evidence()))


def _field(label: str, value: Any) -> Iterator[str]:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    first, *rest = display.visible(text).split("\n")
    if rest:
        yield f"{label}:"
        yield from (f"  | {line}" for line in (first, *rest))
    else:
        yield f"{label}: {first}"


def _blocks(suite: SuiteResult, row: Row, evidence: Evidence) -> Iterator[Iterable[str]]:
    staged = ", in the rebuild" if suite.from_stage else ""
    yield [display.one_line(f"{suite.name} {row.id}: {display.state(row)}{staged}", 400)]
    output = evidence.output if row.output_digest else row.output
    yield [
        *_field("input", evidence.input),
        *_field("expected", evidence.expected),
        *_field("output", output),
        *(_field("written at", evidence.place) if evidence.place else ()),
    ]
    for label, text in (("why", evidence.reason), ("text that failed", evidence.failed_text)):
        yield _field(label, text) if text else ()
    yield _field("traceback", evidence.traceback.rstrip()) if evidence.traceback else ()
    yield filter(None, [earlier_note(evidence)])
    pairs = aligned(evidence, History(suite.pieces))
    sides = {pair.new.place: pair.new for pair in pairs if pair.new}
    for pair in pairs:
        follows = pair.new.note.follows if pair.new else None
        yield _pair(pair, None if follows is None else sides[follows], is_one_of_many=len(pairs) > 1)
    yield [
        line
        for finding in evidence.findings
        for line in _field(
            f"finding {finding.name}{'' if finding.call is None else f' (call {finding.call + 1})'}",
            finding.evidence,
        )
    ]
    yield from (_stage(stage, evidence.samples) for stage in row.stages)
    yield _scores(row, evidence)
    yield agreement.case_lines(suite, row)
    if has_judge([row]):
        yield [f"The app: {case_usage(row)}."]
    before = next((old for old in suite.baseline.rows if old.id == row.id), None) if suite.baseline else None
    for change in suite.comparison.cases:
        if change.id == row.id:
            lines = _changes(before, row, evidence) if before else ()
            yield [f"Against the baseline: {display.one_line(change.words, 400)}", *indented(lines)]


def _changes(before: Row, row: Row, evidence: Evidence) -> Iterator[str]:
    yield from change_lines(*with_outputs(before, row, evidence) or (before, row), evidence)
    for stage, item, then, now in drop_changes(before, row, evidence.samples):
        yield display.one_line(f"stage {stage}, {item}: {then} -> {now}", 400)


def _stage(stage: Stage, samples: int) -> Iterator[str]:
    kept, dropped = (display.mean(n, samples) for n in (stage.kept, sum(map(len, stage.dropped.values()))))
    mean = f" (the mean of {samples} samples)" if samples > 1 else ""
    yield f"stage {display.one_line(stage.name)}: kept {kept}, dropped {dropped}{mean}"
    items: dict[str, list[str]] = {}
    for item, why in drops(stage, samples).items():
        items.setdefault(why, []).append(item)
    yield from (f"  {display.one_line(why)}: {display.listed(names, 30)}" for why, names in items.items())


def _pair(pair: Pair, followed: Side | None, *, is_one_of_many: bool) -> Iterator[str]:
    old, new = pair.old, pair.new
    yield _heading(f"call {new.place + 1}" if new else "only in the baseline", pair.side.note)
    if pair.diverges and is_one_of_many:
        yield "  The first divergence from the baseline is here."
    if new:
        yield from indented(_request(new, followed))
    if pair.edits:
        yield "  changed in the judge's request:" if pair.is_judges else "  changed in the request:"
        yield from indented(edit_lines([each for edit in pair.edits for each in word_edits(*edit)]), 4)
    if old and not pair.has_same_reply:
        yield from indented(_field("reply in the baseline", old.reply))
    if new:
        yield from indented(_reply(new.note))
    if pair.has_same_reply:
        yield "  The baseline has the same reply."


def _request(side: Side, followed: Side | None) -> Iterator[str]:
    """Yield the whole request, with a reference in place of what an earlier call has shown."""
    shown, earlier = (followed.parts, f"call {followed.place + 1}") if followed else ([], "")
    known, last = set(shown), {part.label: part.text for part in shown}
    for is_known, parts in groupby(side.parts, key=known.__contains__):
        if is_known:
            yield f"as in {earlier}: {_summed(list(parts))}"
            continue
        for label, text in parts:
            if (start := shared_start(last.get(label, ""), text)) >= LONG_START:
                text = f"({start:,} characters as in {earlier}) {text[start:]}"
            yield from _field(display.one_line(label), text)


def _summed(parts: Sequence[RequestPart]) -> str:
    counts = Counter(display.one_line(part.label) for part in parts)
    return ", ".join(label if times == 1 else f"{label} ({times:,})" for label, times in counts.items())


def _heading(name: str, call: CallNote) -> str:
    facts = [
        f"sample {call.sample + 1}" if call.sample else None,
        f"conversation {call.conversation}, turn {call.turn}" if call.turn else None,
        whose(call),
        "an earlier reply used again" if call.repeat else None,
        call.url if call.is_tool else call.model or f"{call.method} {call.url}",
        "no reply" if not call.status else None if call.is_tool else f"HTTP {call.status}",
        call.finish and f"finish {call.finish}",
        f"{call.input_tokens} tokens in, {call.output_tokens} out" if call.input_tokens is not None else None,
        call.cause and f"{call.layer}: {call.cause}",
        f"recording {call.key[:12]}",
    ]
    return display.one_line(f"{name}: " + ", ".join(fact for fact in facts if fact), 500)


def _reply(call: CallNote) -> Iterator[str]:
    for label, text in (("reply", call.text), ("error", call.error)):
        yield from _field(label, text) if text else ()
    for tool in call.tools:
        yield from _field(f"calls {display.one_line(tool.name)}", tool.arguments)
        if tool.result is not None:
            yield from indented(_field("error" if tool.is_error else "result", tool.result))
    if call.raw and (call.cause or not (call.text or call.tools)):
        yield from _field("raw reply", call.raw[:2000])


def _scores(row: Row, evidence: Evidence) -> Iterator[str]:
    for name, score in row.scores.items() if row.status == "scored" else ():
        shown = "failed" if name in row.failed else "does not apply" if score is None else f"{score:g}"
        if name in row.pending:
            shown = "pending"
        note = evidence.metric_notes.get(name)
        yield display.one_line(f"{name}: {shown}{f' ({note})' if note else ''}", 600)
