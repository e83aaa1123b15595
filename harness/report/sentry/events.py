"""Make a case's events for Sentry, and choose what text may leave the machine in them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from harness.errors import LAYER_OF
from harness.report.display import visible
from harness.suites.results.evidence import CallNote, Evidence
from harness.suites.results.scorecard import Row

Event = dict[str, Any]

PREVIEW = 200
QUOTATION = 24  # this many characters in a row from a prompt, an input or a tool are withheld
REPLY_LAYERS = ("transport", "model", "parser", "schema")
BATCH_CAUSES = ("count_mismatch", "shifted")  # their evidence and their replies quote the prompt's items
# Any other message is the app's own, quotes a tool, or (a bad request) often echoes the prompt.
SAFE_CAUSES = {
    *(cause for cause, layer in LAYER_OF.items() if layer in REPLY_LAYERS),
    *("auth", "credits", "rate_limit", "model_not_found", "context_growth"),
}.difference(BATCH_CAUSES)


@dataclass
class Incident:
    """One thing that went wrong in a case, and so one event."""

    level: str
    layer: str
    cause: str
    decision: str
    call: int | None = None
    symptom: str | None = None
    text: str | None = None  # the app's own copy of the reply
    raised: str | None = None


def case_events(
    row: Row, evidence: Evidence, scrub: Callable[[str], str], tags: dict[str, str], at: float
) -> Iterator[Event]:
    """Yield an event for an unscored case, for each metric that failed and for each finding."""
    for incident in _incidents(row, evidence):
        call = None if incident.call is None else evidence.calls[incident.call]
        own_tags = {"layer": incident.layer, "cause": incident.cause, "status": row.status}
        if call and call.provider:
            own_tags |= {"provider": call.provider, "model": scrub(call.model or "unknown")[:PREVIEW]}
        crumbs = [
            {"category": f"harness.{kind}", "message": scrub(said), "timestamp": at}
            for kind, said in _breadcrumbs(incident, call, evidence, scrub)
        ]
        yield {
            "event_id": uuid4().hex,
            "timestamp": at,
            "platform": "python",
            "logger": "harness",
            "level": incident.level,
            "message": f"{incident.layer}: {incident.cause}",
            "fingerprint": ["harness", incident.layer, incident.cause],
            "tags": own_tags | tags,
            "breadcrumbs": {"values": crumbs},
        }


def each_kind_first(events: list[Event]) -> list[Event]:
    """Order events so that a rare cause does not wait behind a thousand of a common one."""
    seen: defaultdict[str, Iterator[int]] = defaultdict(count)
    return sorted(events, key=lambda event: next(seen[event["message"]]))


def _incidents(row: Row, evidence: Evidence) -> Iterator[Incident]:
    if row.status == "unscored" and row.layer and row.cause:
        decision = "unscored: the case is in no numerator and no denominator"
        seen = (evidence.failed_call, evidence.reason, evidence.failed_text, row.raised)
        yield Incident("error", row.layer, row.cause, decision, *seen)
    for metric in row.failed:
        yield Incident("error", "scorer", "metric_error", f"unscored for the metric {metric}")
    decision = "scored, with this finding" if row.status == "scored" else f"{row.status}, for another cause"
    for name in row.findings:
        if name == row.cause or (name == "metric_error" and row.failed):
            continue
        layer = LAYER_OF.get(name, "schema" if name in BATCH_CAUSES else "agent")
        note = next((note for note in evidence.findings if note.name == name), None)
        yield Incident("warning", layer, name, decision, *((note.call, note.evidence) if note else ()))


def _breadcrumbs(
    incident: Incident, call: CallNote | None, evidence: Evidence, scrub: Callable[[str], str]
) -> Iterator[tuple[str, str]]:
    if call:
        status = f"HTTP {call.status}" if call.status else "no reply"
        if call.provider:
            yield "provider", f"{call.provider} {call.model}: {status}, finish {call.finish or 'none'}"
            yield "reply_length", f"{call.text_length} characters"
        else:
            yield "provider", f"{call.method} {urlsplit(call.url).hostname}: {status}"
    # A route that we do not know may say anything. With no call named, any that failed may be the source.
    sources = [call] if call else [other for other in evidence.calls if other.cause]
    quotable = incident.cause in SAFE_CAUSES and all(source.provider for source in sources)
    reply = incident.text or (call.text if call else "")
    if quotable and reply and incident.layer in REPLY_LAYERS:
        yield "preview", _excerpt(scrub(reply), evidence)
        yield "starts_with_fence", str(reply.lstrip().startswith("```")).lower()
    if quotable and incident.symptom:
        yield "symptom", _excerpt(scrub(incident.symptom), evidence)
    elif incident.raised:
        yield "symptom", incident.raised
    elif call and call.tools:
        names = ", ".join(tool.name for tool in call.tools)
        yield "symptom", _excerpt(scrub(f"turn {call.turn} called {names}"), evidence)
    yield "decision", incident.decision


def _excerpt(text: str, evidence: Evidence) -> str:
    """Cut the text, and withhold what it quotes of prompts, inputs and tools, plainly or as JSON."""
    values = [evidence.input, *(call.prompt for call in evidence.calls)]
    tools = [tool for call in evidence.calls for tool in call.tools]
    values += [tool.arguments for tool in tools] + [tool.result for tool in tools]
    private = "\0".join(f"{value}\0{json.dumps(value, ensure_ascii=False, default=str)}" for value in values)
    head = text[: PREVIEW + QUOTATION]
    starts = [at for at in range(len(head) - QUOTATION + 1) if head[at : at + QUOTATION] in private]
    quoted = {at + offset for at in starts for offset in range(QUOTATION)}
    runs = groupby(enumerate(head[:PREVIEW]), key=lambda item: item[0] in quoted)
    kept = "".join("[withheld]" if hidden else "".join(char for _, char in run) for hidden, run in runs)
    return visible(kept)[:PREVIEW]
