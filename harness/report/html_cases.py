"""Turn a suite's cases into the data that the page's script draws on demand.

Values are formatted here, since JavaScript would round a long integer and reorder an object's keys.
Empty fields are left out.
"""

import json
from typing import Any

from harness.gate.comparison import CaseChange
from harness.gate.receipt import total_cost
from harness.models import TOOL_SCHEME
from harness.report import display
from harness.report.summary import SuiteSummary
from harness.suites.evidence import CallNote, Evidence
from harness.suites.scorecard import Row
from harness.textdiff import highlight


def suite_data(suite: SuiteSummary) -> dict[str, Any]:
    """Return the suite's cases, those that most need a look first."""
    result = suite.result
    old = {row.id: row for row in suite.baseline.rows} if suite.baseline else {}
    new = {row.id: row for row in suite.rows}
    changes = {change.id: change for change in [*result.comparison.cases, *suite.comparison.cases]}
    lost, skipped, metrics = set(suite.lost), set(result.skipped), list(result.card.metrics)

    def urgency(case: str) -> tuple[bool, ...]:
        row = new.get(case)
        troubled = row is not None and (row.status != "scored" or bool(row.findings or row.failed))
        return case not in lost, case not in changes, not troubled

    cases = [
        _case(
            new.get(case), old.get(case), changes.get(case), result.evidence.get(case) or Evidence(), metrics
        )
        | {"id": display.visible(case), "lost": case in lost}
        | ({"state": "skipped"} if case in skipped else {})
        for case in sorted(sorted(new.keys() | changes.keys()), key=urgency)
    ]
    return {
        "name": display.visible(suite.name),
        "metrics": _visible(metrics),
        "cases": [_filled(case) for case in cases],
    }


def _case(
    row: Row | None, old: Row | None, change: CaseChange | None, evidence: Evidence, metrics: list[str]
) -> dict[str, Any]:
    case: dict[str, Any] = {
        "state": display.state(row) if row else "removed",
        "change": change.words if change else None,
    }
    if old and change:
        case["before"] = {
            "state": display.state(old),
            "scores": _scores(old, metrics),
            "findings": old.findings,
            "usage": _usage(old),
        }
    output = _output(row, evidence.output) if row else ""
    if old and change and not (row and (old.output, old.output_digest) == (row.output, row.output_digest)):
        case["difference"] = highlight(_output(old, None), output)
    else:
        case["output"] = output
    if row:
        case |= {
            "status": row.status,
            "layer": row.layer,
            "tags": row.tags,
            "scores": _scores(row, metrics),
            "findings": row.findings,
            "failed": row.failed,
            "usage": _usage(row),
            "tokens": row.input_tokens + row.output_tokens,
            "input": _text(evidence.input),
            "expected": _text(evidence.expected),
            "reason": evidence.reason,
            "failedText": evidence.failed_text,
            "traceback": evidence.traceback,
            "notes": [(note.name, note.evidence) for note in evidence.findings]
            + [*evidence.metric_notes.items()],
            "stages": [
                (stage.name, stage.kept, [*stage.dropped.items()], evidence.kept.get(stage.name, []))
                for stage in row.stages
            ],
            "calls": [_call(call) for call in evidence.calls],
            "replaced": [_call(call) for call in evidence.replaced],
        }
    return {name: _visible(value) for name, value in case.items()}


def _scores(row: Row, metrics: list[str]) -> list[str]:
    return [
        "failed" if name in row.failed else display.value(row.scores.get(name), False) for name in metrics
    ]


def _usage(row: Row) -> str:
    tokens = f"{display.tokens([row])} tokens"
    cost = display.cost(*total_cost([row]))
    return f"{display.count(row.calls, 'call')}, {tokens}, cost {cost}, {row.seconds:,.1f} s"


def _output(row: Row, whole: Any) -> str:
    if row.output_digest and whole is None:
        return f"(a large output, kept as the digest {row.output_digest})"
    if row.output_digest:
        return _text(whole)
    return "null" if row.output is None and row.status == "scored" else _text(row.output)


def _call(call: CallNote) -> dict[str, Any]:
    is_tool = call.url.startswith(TOOL_SCHEME)
    facts = [
        "no reply" if not call.status else None if is_tool else f"HTTP {call.status}",
        call.finish,
        None if call.seconds is None else f"{call.seconds:,.2f} s",
        display.money(call.cost) if call.cost else None,
        "set aside" if call.by_metric else None,
        "repeat" if call.repeat else None,
    ]
    cut = call.text_length - len(call.text)
    return _filled(
        {
            "title": call.url if is_tool else call.model or f"{call.method} {call.url}",
            "request": f"{call.method} {call.url}\nrecording {call.key}",
            "facts": " · ".join(filter(None, facts)),
            "failure": f"{call.layer}, {call.cause}" if call.layer else None,
            "conversation": None if call.conversation is None else str(call.conversation),
            "turn": call.turn,
            "input": call.input_tokens,
            "output": call.output_tokens,
            "error": call.error,
            "prompt": call.prompt,
            "text": call.text + (f"… ({display.count(cut, 'more character')})" if cut > 0 else ""),
            "tools": [(tool.name, _text(tool.arguments), tool.result, tool.is_error) for tool in call.tools],
            "raw": call.raw,
        }
    )


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value or '""'
    line = json.dumps(value, ensure_ascii=False, default=str)
    return line if len(line) <= 60 else json.dumps(value, ensure_ascii=False, default=str, indent=2)


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _visible(value: Any) -> Any:
    if isinstance(value, str):
        return display.visible(value)
    if isinstance(value, dict):
        return {name: _visible(item) for name, item in value.items()}
    return [_visible(item) for item in value] if isinstance(value, list | tuple) else value
