"""Lay a receipt out as spans: run, suite, case, then agents, model calls and tools. None holds their text."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from harness.gate.receipt import Receipt, SuiteResult
from harness.report.display import one_line
from harness.report.sentry.events import case_events, each_kind_first
from harness.suites.results.evidence import CallNote, Evidence
from harness.suites.results.scorecard import Row

Span = dict[str, Any]
Facts = dict[str, Any]
Times = tuple[float, float]


class Trace:
    """A run's spans and events as plain data, scrubbed and in the order to send them."""

    def __init__(self, receipt: Receipt, scrub: Callable[[str], str]) -> None:
        commit = receipt.git.commit
        self.origin = {"environment": "harness"} | ({"release": commit} if commit else {})
        self.spans: list[Span] = []
        self.events: list[dict[str, Any]] = []
        self._id, self._receipt, self._scrub = uuid4().hex, receipt, scrub
        facts = {
            "sentry.segment.name.source": "custom",
            "harness.run": receipt.id,
            "harness.version": receipt.version,
            "harness.exit_code": receipt.exit_code,
            "harness.shard": receipt.shard,
            "harness.dirty": receipt.git.dirty,
            "harness.paid_calls": receipt.spending.calls,
            "harness.paid_usd": receipt.spending.cost,
            "harness.paid_judge_calls": receipt.spending.judge_calls or None,
            "harness.paid_judge_usd": receipt.spending.judge_cost or None,
        }
        name, times = f"harness {receipt.command}", (receipt.started, receipt.started + receipt.seconds)
        run = self._span(None, "harness.run", name, times, receipt.exit_code != 0, facts)
        for suite in receipt.suites:
            self._suite(run, suite)
        self.events = each_kind_first(self.events)

    def _clean(self, value: Any) -> Any:
        return one_line(self._scrub(value), 200) if isinstance(value, str) else value

    def _span(
        self, parent: Span | None, op: str, name: str, times: Times, failed: bool, facts: Facts
    ) -> Span:
        span: Span = {
            "trace_id": self._id,
            "span_id": uuid4().hex[16:],
            **({"parent_span_id": parent["span_id"]} if parent else {}),
            "name": self._clean(name),
            "status": "error" if failed else "ok",
            "is_segment": parent is None,
            "start_timestamp": times[0],
            "end_timestamp": times[1],
        }
        self.spans.append(span)
        if parent and op.startswith("gen_ai."):
            agent = parent["attributes"].get("gen_ai.agent.name")
            facts = {"gen_ai.operation.name": op.removeprefix("gen_ai."), "gen_ai.agent.name": agent} | facts
        span["attributes"] = {
            "sentry.op": op,
            "sentry.origin": "manual",
            "sentry.platform": "python",
            "sentry.segment.id": self.spans[0]["span_id"],
            "sentry.segment.name": self.spans[0]["name"],
            **{f"sentry.{key}": value for key, value in self.origin.items()},
            "harness.command": self._receipt.command,
            **{key: self._clean(value) for key, value in facts.items() if value not in (None, "")},
        }
        return span

    def _times(self, evidence: Evidence) -> Times:
        start = evidence.started or self._receipt.started
        return start, start + evidence.seconds

    def _suite(self, run: Span, suite: SuiteResult) -> None:
        facts = {
            "harness.suite": suite.name,
            "harness.verdict": suite.verdict,
            "harness.differs": ", ".join(suite.comparison.differs),
            "harness.cases": len(suite.card.rows),
            "harness.scored": sum(row.status == "scored" for row in suite.card.rows),
            "harness.misses": sum(group.count for group in suite.misses),
            "harness.pending": ", ".join(suite.card.pending),
            **{f"harness.metric.{name}": figure.value for name, figure in suite.card.figures.items()},
        }
        cases = [(row, suite.evidence.get(row.id) or Evidence()) for row in suite.card.rows]
        times = [self._times(evidence) for _, evidence in cases] or [self._times(Evidence())]
        span = self._span(run, "harness.suite", suite.name, _covering(times), not suite.passed, facts)
        for row, evidence in cases:
            self._case(span, suite.name, row, evidence)

    def _case(self, parent: Span, suite: str, row: Row, evidence: Evidence) -> None:
        facts = {
            "harness.suite": suite,
            "harness.case": row.id,
            "harness.status": row.status,
            "harness.layer": row.layer,
            "harness.cause": row.cause,
            "harness.findings": ", ".join(row.findings),
            **{f"harness.score.{name}": score for name, score in row.scores.items()},
        }
        times = self._times(evidence)
        case = self._span(parent, "harness.case", row.id, times, row.status != "scored", facts)
        for turns in _conversations(evidence.calls, times):
            self._conversation(case, suite, turns)
        tags = {"suite": self._clean(suite), "case": case["name"], "command": self._receipt.command}
        link = {"trace": {"trace_id": self._id, "span_id": case["span_id"], "op": "harness.case"}}
        for event in case_events(row, evidence, self._scrub, tags, times[1]):
            self.events.append(event | self.origin | {"contexts": link})

    def _conversation(self, parent: Span, suite: str, turns: list[tuple[CallNote, Times]]) -> None:
        first, last = turns[0][0], turns[-1][0]
        if len(turns) > 1 or first.tools:
            agent = suite
            if first.metric is not None:  # dashboards add up tokens by agent
                agent = f"{suite} judge {first.metric}"
            facts = _model_facts(first) | {"gen_ai.agent.name": agent, "harness.turns": len(turns)}
            name, whole = f"invoke_agent {agent}", _covering([times for _, times in turns])
            parent = self._span(parent, "gen_ai.invoke_agent", name, whole, last.layer is not None, facts)
        for call, times in turns:
            self._call(parent, call, times)
            for tool in call.tools:
                facts = {
                    "gen_ai.tool.name": tool.name,
                    "harness.turn": call.turn,
                    "harness.result_seen": tool.result is not None,
                }
                instant = (times[1], times[1])  # the wire does not show how long a tool ran
                name = f"execute_tool {tool.name}"
                self._span(parent, "gen_ai.execute_tool", name, instant, tool.is_error, facts)

    def _call(self, parent: Span, call: CallNote, times: Times) -> None:
        facts: Facts = {
            "http.response.status_code": call.status,
            "harness.recorded_seconds": call.seconds,
            "harness.repeat": call.repeat,
            "harness.by_metric": call.by_metric,
            "harness.judge": call.metric,
            "harness.layer": call.layer,
            "harness.cause": call.cause,
        }
        if call.provider:
            operation = call.operation or "chat"
            op, name = f"gen_ai.{operation}", f"{operation} {call.model or call.provider}"
            facts |= _model_facts(call) | _reply_facts(call)
        else:  # its path and query may hold a tool's arguments
            op, name = "http.client", f"{call.method} {urlsplit(call.url).hostname}"
        self._span(parent, op, name, times, call.layer is not None, facts)


def _model_facts(call: CallNote) -> Facts:
    model = call.model or call.reply_model or "unknown"
    return {"gen_ai.provider.name": call.provider, "gen_ai.request.model": model}


def _reply_facts(call: CallNote) -> Facts:
    tokens = [number for number in (call.input_tokens, call.output_tokens) if number is not None]
    return {
        # Sentry's dashboards need a response model, even where the reply names none.
        "gen_ai.response.model": call.reply_model or call.model or "unknown",
        "gen_ai.response.finish_reasons": call.finish and json.dumps([call.finish]),
        "gen_ai.usage.input_tokens": call.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": call.cache_read_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": call.cache_write_tokens or None,
        "gen_ai.usage.output_tokens": call.output_tokens,
        "gen_ai.usage.total_tokens": sum(tokens) if tokens else None,
        "harness.recorded_usd": call.cost,
        "harness.turn": call.turn,
    }


def _covering(times: list[Times]) -> Times:
    return min(start for start, _ in times), max(end for _, end in times)


def _conversations(calls: list[CallNote], case: Times) -> list[list[tuple[CallNote, Times]]]:
    """Group the calls and time them. They have no start, so lay them end to end, shrunk to fit the case."""
    clock, end = case
    total = sum(call.seconds or 0.0 for call in calls)
    scale = min(1.0, (end - clock) / total) if total else 0.0
    groups = defaultdict(list)
    for index, call in enumerate(calls):
        start, clock = clock, min(end, clock + (call.seconds or 0.0) * scale)
        key = ("alone", index) if call.conversation is None else ("together", call.conversation)
        groups[key].append((call, (start, clock)))
    return list(groups.values())
