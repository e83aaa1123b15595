"""The check of agents: loops, tool errors, cut results and other failures that end with a green tick."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from harness.diagnose.diagnosis import brief, listed
from harness.diagnose.envelopes import bare, unwrap
from harness.diagnose.fields import schema_violation
from harness.diagnose.jsontext import canonical, nodes, scan
from harness.findings.loops import loops
from harness.findings.thresholds import Thresholds
from harness.findings.tool_results import Bodies, cut, errors_in, rejects_arguments
from harness.findings.trajectory import Conversation, Turn, agent_conversations, largest_turn, uses_in
from harness.loading import pattern_on_use
from harness.models import Call, Finding, ToolCall

__all__ = ["Thresholds", "agent_findings"]

_MARKUP = pattern_on_use(r"<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<function=|<invoke name=|```tool_code")
_WRITTEN_CALL = pattern_on_use(r"[`\[\s]*+(?:functions\.)?([\w.-]++)\(.*\)[`\]\s]*+", re.S)
_ARGUMENTS = {"arguments", "parameters", "args", "input", "action_input", "tool_input"}


def agent_findings(calls: Sequence[Call], thresholds: Thresholds) -> list[Finding]:
    """Return the findings on a case's agents. `calls` includes the HTTP calls that tools made."""
    agents = agent_conversations(calls)
    if not agents:
        return []
    bodies = Bodies(calls)
    counted: dict[str, list[Finding]] = defaultdict(list)
    for conversation in agents:
        for finding in (
            *loops(conversation, thresholds),
            *_mismatches(conversation),
            *_errors(conversation),
            *_cuts(conversation, bodies, thresholds),
            *_calls_as_text(conversation),
        ):
            counted[finding.name].append(finding)
    least = {
        "tool_error": thresholds.tool_errors,
        "tool_schema_mismatch": thresholds.schema_mismatches,
        "tool_call_as_text": thresholds.calls_as_text,
    }
    distinct: dict[tuple[str, str], Finding] = {}
    for name, findings in counted.items():
        for finding in findings if len(findings) >= least.get(name, 1) else ():
            distinct.setdefault((name, finding.evidence), finding)
    growth = _growth(largest_turn(agents), thresholds)
    return [*growth, *(distinct[key] for key in sorted(distinct))]


def _growth(turn: Turn | None, thresholds: Thresholds) -> list[Finding]:
    """Return `context_growth` if the largest turn is over the suite's limit.

    Growth against the baseline's peak is for the gate to find.
    """
    if turn is None or (peak := turn.call.input_tokens or 0) <= thresholds.context_tokens:
        return []
    evidence = f"a turn's prompt has {peak} tokens, over the limit of {thresholds.context_tokens}"
    return [Finding("context_growth", evidence, turn.index)]


def _mismatches(conversation: Conversation) -> Iterator[Finding]:
    schemas: dict[str, Any] = {}  # a last turn often declares no tools
    reported: set[tuple[str, str]] = set()
    for turn in conversation.turns:
        schemas.update(turn.call.tools)
        for use in turn.sent:
            if (use.name, canonical(use.arguments)) in reported:
                continue
            if violation := _violation(use, schemas):
                evidence = f"{_called(use)}, as the app sent it back: {violation}"
                yield Finding("tool_schema_mismatch", evidence, turn.index)
            elif refusal := next(filter(rejects_arguments, errors_in(use)), None):
                evidence = f"{_called(use)} was refused: {brief(refusal.text)}"
                yield Finding("tool_schema_mismatch", evidence, turn.place_of(use))
        if turn.call.failure or turn.call.finish == "length":
            continue  # arguments that were cut off are the reply's fault
        for use in turn.uses:
            violation = _violation(use, schemas)
            if turn.call.tools and use.name not in schemas:
                violation = f"no such tool; declared: {listed(sorted(schemas))}"
            if violation:
                reported.add((use.name, canonical(use.arguments)))
                yield Finding("tool_schema_mismatch", f"{_called(use)}: {violation}", turn.index)


def _violation(use: ToolCall, schemas: dict[str, Any]) -> str | None:
    if use.arguments is None and use.result is not None:
        return None  # a result whose call is not in the history
    return schema_violation({} if use.arguments in (None, "") else use.arguments, schemas.get(use.name))


def _errors(conversation: Conversation) -> Iterator[Finding]:
    for turn in conversation.turns:
        for use in turn.sent:
            if error := next((e for e in errors_in(use) if use.is_error or not rejects_arguments(e)), None):
                how = "failed" if use.is_error or error.failed else "failed, with no error flag"
                yield Finding("tool_error", f"{_called(use)} {how}: {brief(error.text)}", turn.place_of(use))


def _cuts(conversation: Conversation, bodies: Bodies, thresholds: Thresholds) -> Iterator[Finding]:
    # Keyed without ids, which some clients mint anew for each request.
    known: dict[tuple[str, str], set[str]] = defaultdict(set)
    longest: dict[tuple[str, str], int] = defaultdict(int)
    for turn in conversation.turns:
        for use in turn.sent:
            if use.result is not None:
                key = use.name, canonical(use.arguments)
                known[key].add(use.result)
                longest[key] = max(longest[key], len(bare(use.result)))
                if sign := cut(use, bodies, thresholds):
                    evidence = f"the result of {_called(use)} {sign}"
                    yield Finding("tool_output_truncated", evidence, turn.place_of(use))
        for use in uses_in(turn.call.messages) if not turn.call.previous_id else ():
            key = use.name, canonical(use.arguments)
            if use.result is None or use.result in known[key]:
                continue
            known[key].add(use.result)
            if any(part.is_outdated for part in unwrap(use.result)):
                continue
            if longest[key] - (size := len(bare(use.result))) >= thresholds.lost_characters:
                sign = f"shrank from {longest[key]} characters in an earlier turn to {size}"
                yield Finding("tool_output_truncated", f"the result of {_called(use)} {sign}", turn.index)


def _calls_as_text(conversation: Conversation) -> Iterator[Finding]:
    for turn in conversation.turns:
        call = turn.call
        if call.tools and not call.tool_calls and (name := _written_call(call.text, call.tools)):
            evidence = f"the reply writes a call to {name} as text, so nothing ran: {brief(call.text)}"
            yield Finding("tool_call_as_text", evidence, turn.index)


def _written_call(text: str, tools: dict[str, Any]) -> str | None:
    if markup := _MARKUP.search(text):
        after = text[markup.end() : markup.end() + 200]
        if named := [name for name in sorted(tools) if name in after]:
            return max(named, key=len)
    if (written := _WRITTEN_CALL.fullmatch(text)) and written[1] in tools:
        return written[1]
    for candidate in scan(text).candidates:
        for node in nodes(candidate.value):
            if isinstance(node, dict) and node.keys() & _ARGUMENTS and "description" not in node:
                for field in ("name", "tool", "tool_name", "function", "action"):
                    if isinstance(name := node.get(field), str) and name in tools:
                        return name
    return None


def _called(use: ToolCall) -> str:
    if not use.name:
        return "a tool call"
    return f"{brief(use.name, 80)}({'' if use.arguments is None else brief(canonical(use.arguments), 120)})"
