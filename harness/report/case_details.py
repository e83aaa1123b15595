"""Render all that happened in one case, for `harness show`."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from harness.gate.receipt import SuiteResult
from harness.models import TOOL_SCHEME
from harness.report import display
from harness.report.case_lines import change_lines
from harness.report.terminal import indented, joined
from harness.suites.evidence import CallNote, Evidence
from harness.suites.scorecard import Row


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
    yield [display.one_line(f"{suite.name} {row.id}: {display.state(row)}", 400)]
    output = evidence.output if row.output_digest else row.output
    yield [
        *_field("input", evidence.input),
        *_field("expected", evidence.expected),
        *_field("output", output),
    ]
    for label, text in (("why", evidence.reason), ("text that failed", evidence.failed_text)):
        yield _field(label, text) if text else ()
    yield _field("traceback", evidence.traceback.rstrip()) if evidence.traceback else ()
    for number, call in enumerate(evidence.calls, 1):
        yield _call(number, call)
    yield [
        line
        for finding in evidence.findings
        for line in _field(
            f"finding {finding.name}{'' if finding.call is None else f' (call {finding.call + 1})'}",
            finding.evidence,
        )
    ]
    for stage in row.stages:
        reasons = (
            f"{display.one_line(why)}: {display.listed(items, 30)}" for why, items in stage.dropped.items()
        )
        dropped = sum(map(len, stage.dropped.values()))
        yield [
            f"stage {display.one_line(stage.name)}: kept {stage.kept:,}, dropped {dropped:,}",
            *indented(reasons),
        ]
    yield _scores(row, evidence)
    before = next((old for old in suite.baseline.rows if old.id == row.id), None) if suite.baseline else None
    for change in suite.comparison.cases:
        if change.id == row.id:
            lines = change_lines(before, row) if before else ()
            yield [f"Against the baseline: {display.one_line(change.words, 400)}", *indented(lines)]


def _call(number: int, call: CallNote) -> Iterator[str]:
    is_tool = call.url.startswith(TOOL_SCHEME)
    facts = [
        f"conversation {call.conversation}, turn {call.turn}" if call.turn else None,
        "set aside" if call.by_metric else None,
        "a repeat" if call.repeat else None,
        call.url if is_tool else call.model or f"{call.method} {call.url}",
        "no reply" if not call.status else None if is_tool else f"HTTP {call.status}",
        call.finish and f"finish {call.finish}",
        f"{call.input_tokens} tokens in, {call.output_tokens} out" if call.input_tokens is not None else None,
        call.cause and f"{call.layer}: {call.cause}",
        f"recording {call.key[:12]}",
    ]
    yield display.one_line(f"call {number}: " + ", ".join(fact for fact in facts if fact), 500)
    sent = "request" if is_tool else "last message"
    for label, text in ((sent, call.prompt), ("reply", call.text), ("error", call.error)):
        yield from indented(_field(label, text) if text else ())
    for tool in call.tools:
        yield from indented(_field(f"tool {display.one_line(tool.name)}", tool.arguments))
        if tool.result is not None:
            yield from indented(_field("error" if tool.is_error else "result", tool.result), 4)
    if call.raw and (call.cause or not (call.text or call.tools)):
        yield from indented(_field("raw reply", call.raw[:2000]))


def _scores(row: Row, evidence: Evidence) -> Iterator[str]:
    for name, score in row.scores.items() if row.status == "scored" else ():
        shown = "failed" if name in row.failed else "does not apply" if score is None else f"{score:g}"
        note = evidence.metric_notes.get(name)
        yield display.one_line(f"{name}: {shown}{f' ({note})' if note else ''}", 600)
