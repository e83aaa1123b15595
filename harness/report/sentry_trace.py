"""The spans of a run: run, suite, case, then agents, model calls and tools. No text of theirs is in one."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from harness.gate.receipt import Receipt, SuiteResult
from harness.report.sentry_events import case_events
from harness.report.words import one_line
from harness.score.evidence import CallNote, Evidence
from harness.score.scorecard import Row

Span = dict[str, Any]
Times = tuple[float, float]


class Trace:
    def __init__(self, receipt: Receipt, scrub: Callable[[str], str]) -> None:
        self.id = uuid4().hex
        self.origin = {"environment": "harness"} | (
            {"release": receipt.git.commit} if receipt.git.commit else {}
        )
        self.spans: list[Span] = []
        self.events: list[dict[str, Any]] = []
        self._receipt = receipt
        self._scrub = scrub
        self._run()
        self._put_each_kind_of_event_first()

    def _clean(self, text: str) -> str:
        return one_line(self._scrub(text), 200)

    def _span(
        self, parent: Span | None, op: str, name: str, times: Times, failed: bool, facts: dict[str, Any]
    ) -> Span:
        span: Span = {
            "trace_id": self.id,
            "span_id": uuid4().hex[16:],
            "name": self._clean(name),
            "status": "error" if failed else "ok",
            "is_segment": parent is None,
            "start_timestamp": times[0],
            "end_timestamp": times[1],
        }
        if parent:
            span["parent_span_id"] = parent["span_id"]
        self.spans.append(span)
        span["attributes"] = {
            "sentry.op": op,
            "sentry.origin": "manual",
            "sentry.segment.id": self.spans[0]["span_id"],
            "sentry.segment.name": self.spans[0]["name"],
            **{f"sentry.{key}": value for key, value in self.origin.items()},
            "harness.command": self._receipt.command,
            **{
                key: self._clean(value) if isinstance(value, str) else value
                for key, value in facts.items()
                if value is not None
            },
        }
        return span

    def _run(self) -> None:
        receipt = self._receipt
        facts = {
            "harness.run": receipt.id,
            "harness.version": receipt.version,
            "harness.exit_code": receipt.exit_code,
            "harness.shard": receipt.shard,
            "harness.dirty": receipt.git.dirty,
            "harness.paid_calls": receipt.spending.calls,
            "harness.paid_usd": receipt.spending.cost,
        }
        times = (receipt.started, receipt.started + receipt.seconds)
        run = self._span(
            None, "harness.run", f"harness {receipt.command}", times, receipt.exit_code != 0, facts
        )
        for suite in receipt.suites:
            self._suite(run, suite)

    def _suite(self, run: Span, suite: SuiteResult) -> None:
        facts = {
            "harness.suite": suite.name,
            "harness.verdict": suite.verdict,
            "harness.differs": ", ".join(suite.comparison.differs) or None,
            "harness.cases": len(suite.card.rows),
            "harness.scored": sum(row.status == "scored" for row in suite.card.rows),
            "harness.misses": sum(group.count for group in suite.misses),
            **{f"harness.metric.{name}": figure.value for name, figure in suite.card.figures.items()},
        }
        cases = [(row, suite.evidence.get(row.id) or Evidence()) for row in suite.card.rows]
        times = [self._times(evidence) for _, evidence in cases] or [self._times(Evidence())]
        span = self._span(run, "harness.suite", suite.name, _covering(times), not suite.passed, facts)
        for row, evidence in cases:
            self._case(span, suite.name, row, evidence)

    def _times(self, evidence: Evidence) -> Times:
        start = evidence.started or self._receipt.started
        return start, start + evidence.seconds

    def _case(self, parent: Span, suite: str, row: Row, evidence: Evidence) -> None:
        facts = {
            "harness.suite": suite,
            "harness.case": row.id,
            "harness.status": row.status,
            "harness.layer": row.layer,
            "harness.cause": row.cause,
            "harness.findings": ", ".join(row.findings) or None,
            **{f"harness.score.{name}": score for name, score in row.scores.items()},
        }
        times = self._times(evidence)
        case = self._span(parent, "harness.case", row.id, times, row.status != "scored", facts)
        for turns in _conversations(evidence.calls, times):
            self._conversation(case, suite, turns)
        for event in case_events(row, evidence, self._scrub):
            event["tags"] |= {
                "suite": self._clean(suite),
                "case": case["name"],
                "command": self._receipt.command,
            }
            context = {"trace_id": self.id, "span_id": case["span_id"], "op": "harness.case"}
            self.events.append(event | self.origin | {"timestamp": times[1], "contexts": {"trace": context}})
            for crumb in event["breadcrumbs"]["values"]:
                crumb["timestamp"] = times[1]

    def _conversation(self, case: Span, suite: str, turns: list[tuple[CallNote, Times]]) -> None:
        parent = case
        if len(turns) > 1 or turns[0][0].tools:
            facts = {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": suite,
                "gen_ai.request.model": turns[0][0].model,
                "harness.turns": len(turns),
            }
            whole = _covering([times for _, times in turns])
            failed = turns[-1][0].layer is not None
            parent = self._span(case, "gen_ai.invoke_agent", f"invoke_agent {suite}", whole, failed, facts)
        for call, times in turns:
            self._call(parent, call, times)
            for tool in call.tools:
                facts = {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": tool.name,
                    "harness.turn": call.turn,
                    "harness.result_seen": tool.result is not None,
                }
                instant = (times[1], times[1])  # the wire does not show how long a tool ran
                self._span(
                    parent, "gen_ai.execute_tool", f"execute_tool {tool.name}", instant, tool.is_error, facts
                )

    def _call(self, parent: Span, call: CallNote, times: Times) -> None:
        facts: dict[str, Any] = {
            "http.response.status_code": call.status,
            "harness.recorded_seconds": call.seconds,
            "harness.repeat": call.repeat,
            "harness.by_metric": call.by_metric,
        }
        if call.provider is None:  # a tool's own traffic, whose path and query may hold its arguments
            self._span(
                parent, "http.client", f"{call.method} {urlsplit(call.url).hostname}", times, False, facts
            )
            return
        operation = call.operation or "chat"
        facts |= {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": call.provider,
            "gen_ai.request.model": call.model,
            "gen_ai.response.finish_reasons": [call.finish] if call.finish else None,
            "gen_ai.usage.input_tokens": call.input_tokens,
            "gen_ai.usage.output_tokens": call.output_tokens,
            "harness.recorded_usd": call.cost,
            "harness.turn": call.turn,
            "harness.layer": call.layer,
            "harness.cause": call.cause,
        }
        name = f"{operation} {call.model or call.provider}"
        self._span(parent, f"gen_ai.{operation}", name, times, call.layer is not None, facts)

    def _put_each_kind_of_event_first(self) -> None:
        """If sending is cut short, a rare cause has not waited behind a thousand of a common one."""
        seen: Counter[str] = Counter()

        def rank(event: dict[str, Any]) -> int:
            seen[kind := " ".join(event["fingerprint"])] += 1
            return seen[kind]

        self.events.sort(key=rank)


def _covering(times: list[Times]) -> Times:
    return min(start for start, _ in times), max(end for _, end in times)


def _conversations(calls: list[CallNote], case: Times) -> list[list[tuple[CallNote, Times]]]:
    """Calls have a latency and no start: lay them end to end, shrunk to fit the case in a replay."""
    clock, end = case
    total = sum(call.seconds or 0.0 for call in calls)
    scale = min(1.0, (end - clock) / total) if total else 0.0
    groups = defaultdict(list)
    for index, call in enumerate(calls):
        start, clock = clock, min(end, clock + (call.seconds or 0.0) * scale)
        key = ("alone", index) if call.conversation is None else ("together", call.conversation)
        groups[key].append((call, (start, clock)))
    return list(groups.values())
