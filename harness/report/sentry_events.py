"""A case's events for Sentry, and the choice of what text may leave the machine in them."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any
from uuid import uuid4

from harness.errors import LAYER_OF
from harness.report.words import visible
from harness.score.evidence import CallNote, Evidence
from harness.score.scorecard import Row

PREVIEW = 200
QUOTATION = 24  # this many characters in a row from a prompt, an input or a tool are withheld
REPLY_LAYERS = ("transport", "model", "parser", "schema")
# Any other message is the app's own, quotes a tool, or (a bad request) often echoes the prompt.
TOLD_CAUSES = {
    *(cause for cause, layer in LAYER_OF.items() if layer in REPLY_LAYERS),
    *("auth", "credits", "rate_limit", "model_not_found", "context_growth"),
}


@dataclass
class Incident:
    level: str
    layer: str
    cause: str
    decision: str
    call: int | None = None
    symptom: str | None = None
    text: str | None = None  # the app's own copy of the reply
    raised: str | None = None


def case_events(row: Row, evidence: Evidence, scrub: Callable[[str], str]) -> Iterator[dict[str, Any]]:
    for incident in _incidents(row, evidence):
        call = None if incident.call is None else evidence.calls[incident.call]
        crumbs = _breadcrumbs(incident, call, lambda text: _excerpt(scrub(text), _private(evidence)))
        tags = {"layer": incident.layer, "cause": incident.cause, "status": row.status}
        if call and call.provider:
            tags |= {"provider": call.provider, "model": scrub(call.model or "unknown")[:PREVIEW]}
        yield {
            "event_id": uuid4().hex,
            "platform": "python",
            "logger": "harness",
            "level": incident.level,
            "message": f"{incident.layer}: {incident.cause}",
            "fingerprint": ["harness", incident.layer, incident.cause],
            "tags": tags,
            "breadcrumbs": {
                "values": [{"category": f"harness.{kind}", "message": scrub(said)} for kind, said in crumbs]
            },
        }


def _incidents(row: Row, evidence: Evidence) -> Iterator[Incident]:
    if row.status == "unscored" and row.layer and row.cause:
        yield Incident(
            "error",
            row.layer,
            row.cause,
            "unscored: the case is in no numerator and no denominator",
            evidence.failed_call,
            evidence.reason,
            evidence.failed_text,
            row.raised,
        )
    for metric in row.failed:
        yield Incident("error", "scorer", "metric_error", f"unscored for the metric {metric}")
    for name in row.findings:
        if name == row.cause or (name == "metric_error" and row.failed):
            continue
        decision = (
            "scored, with this finding" if row.status == "scored" else f"{row.status}, for another cause"
        )
        incident = Incident("warning", LAYER_OF.get(name, "agent"), name, decision)
        if note := next((note for note in evidence.findings if note.name == name), None):
            incident.call, incident.symptom = note.call, note.evidence
        yield incident


def _breadcrumbs(
    incident: Incident, call: CallNote | None, excerpt: Callable[[str], str]
) -> Iterator[tuple[str, str]]:
    if call:
        status = f"HTTP {call.status}" if call.status else "no reply"
        yield "provider", f"{call.provider} {call.model}: {status}, finish {call.finish or 'none'}"
        yield "reply_length", f"{call.text_length} characters"
    reply = incident.text or (call.text if call else "")
    if reply and incident.layer in REPLY_LAYERS:
        yield "preview", excerpt(reply)
        yield "starts_with_fence", str(reply.lstrip().startswith("```")).lower()
    if incident.symptom and incident.cause in TOLD_CAUSES:
        yield "symptom", excerpt(incident.symptom)
    elif incident.raised:
        yield "symptom", incident.raised
    elif call and call.tools:
        yield "symptom", excerpt(f"turn {call.turn} called {', '.join(tool.name for tool in call.tools)}")
    yield "decision", incident.decision


def _private(evidence: Evidence) -> str:
    """What the receipt knows of prompts, inputs and tools, as it is and as JSON would quote it."""
    values = [evidence.input, *(call.prompt for call in evidence.calls)]
    values += [
        value for call in evidence.calls for tool in call.tools for value in (tool.arguments, tool.result)
    ]
    return "\0".join(f"{value}\0{json.dumps(value, ensure_ascii=False, default=str)}" for value in values)


def _excerpt(text: str, private: str) -> str:
    head = text[: PREVIEW + QUOTATION]
    starts = [at for at in range(len(head) - QUOTATION + 1) if head[at : at + QUOTATION] in private]
    quoted = {at + offset for at in starts for offset in range(QUOTATION)}
    runs = groupby(enumerate(head[:PREVIEW]), key=lambda item: item[0] in quoted)
    kept = "".join("[withheld]" if hidden else "".join(char for _, char in run) for hidden, run in runs)
    return visible(kept)[:PREVIEW]
