"""Render the JSON that programs read. Fields may be added; none is renamed or removed."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from harness.diagnose.layers import call_cause
from harness.errors import LAYER_OF
from harness.gate.comparison import MetricChange
from harness.gate.receipt import Parent, Receipt, SuiteResult, total_cost
from harness.providers.decode import decode
from harness.report.agreement import layouts as agreement
from harness.report.judges.usage import usage_json
from harness.report.ranking import ranking_layouts, variant_rankings
from harness.store.cassettes import Store
from harness.store.takes import cost_of

OUTCOMES = ("handled", "loud", "silent", "propagated")
_PROBLEM = {"kind", "message", "case"}
_TRIAL = {"case", "kind", "damage", "clean", "damaged", "noticed"}
_CASE = {"id", "status", "layer", "cause", "scores", "findings", "tags", "calls", "repeats", "output"}


def check_json(receipt: Receipt) -> dict[str, Any]:
    """Return what `harness check --json` prints."""
    return {
        "suites": [_suite(suite) for suite in receipt.suites],
        "rankings": [ranking_layouts.as_json(ranking) for ranking in variant_rankings(receipt)],
        "tests": [test.model_dump() for test in receipt.tests],
        "problems": [problem.model_dump(include=_PROBLEM) for problem in receipt.problems],
        "objections": [objection.model_dump() for objection in receipt.objections],
        "warnings": receipt.warnings,
        "exit_code": receipt.exit_code,
    }


def _suite(suite: SuiteResult) -> dict[str, Any]:
    rows, (_, shown) = suite.card.rows, suite.shown
    counted = not any(row.uncounted for row in rows)
    cost, unpriced = total_cost(rows)
    changes = {change.id: change.differs for change in suite.comparison.cases}
    base = suite.base and {
        "ref": suite.base.ref,
        "commit": suite.base.commit,
        "differs": suite.base.comparison.differs,
        "reason": suite.baseline and suite.baseline.reason,
    }
    return {
        "name": suite.name,
        "verdict": suite.verdict,
        "differs": suite.comparison.differs,
        "whole": suite.whole,
        "decision": None if suite.problems else shown.decision,
        "lead": shown.lead,
        "stopped_early": shown.looks == "stopped",
        "calls": sum(row.calls for row in rows),
        "repeats": sum(row.repeats for row in rows),
        "misses": sum(problem.kind == "miss" for problem in suite.problems),
        "input_tokens": sum(row.input_tokens for row in rows) if counted else None,
        "output_tokens": sum(row.output_tokens for row in rows) if counted else None,
        "cost": None if unpriced else cost,
        **usage_json(rows),
        "pending": suite.card.pending,
        "unpriced": unpriced,
        "covered": sum(row.covered for row in rows),
        "metrics": {
            metric.name: _metric(metric)
            | agreement.metric_json(suite, metric.name)
            | ({"decision": None} if suite.problems else {})
            for metric in shown.metrics
            if metric.name in suite.card.metrics
        },
        "by_tag": suite.card.model_dump(include={"by_tag"})["by_tag"],
        "cases": [
            row.model_dump(include=_CASE)
            | {"differs": changes.get(row.id, []), "reason": (e := suite.evidence.get(row.id)) and e.reason}
            | {"metric_notes": e.metric_notes if e else {}, "pending": row.pending}
            for row in rows
        ],
        "newly_seen": [change.model_dump(include={"id", "words"}) for change in suite.comparison.newly_seen],
        "lost": suite.comparison.lost,
        "damaged_labels": suite.judges.damage,
        "problems": [problem.model_dump(include=_PROBLEM) for problem in suite.problems],
        "base": base,
        "parents": [_parent(parent) for parent in suite.parents],
    }


def _parent(parent: Parent) -> dict[str, Any]:
    return parent.model_dump(include={"ref", "commit", "branch", "reason", "lost"}) | {
        "differs": parent.comparison.differs,
        "decision": parent.comparison.decision,
        "metrics": {metric.name: _metric(metric) for metric in parent.comparison.metrics},
    }


def _metric(metric: MetricChange) -> dict[str, Any]:
    return {
        "value": metric.after,
        "baseline": metric.before,
        "scored": metric.scored_after,
        "material": metric.material,
        "decision": metric.decision,
        "lost": metric.lost,
        "needed": metric.needed and metric.needed.model_dump(),
        "paired": metric.paired and metric.paired.model_dump(),
        "breach": metric.breach,
    }


def faults_json(receipt: Receipt) -> dict[str, Any]:
    """Return what `harness faults --json` prints."""
    from harness.faults.damage import TRIAL_KINDS

    suites = []
    for suite in receipt.suites:
        trials = [trial for trial in receipt.trials if trial.suite == suite.name]
        counts: Counter[tuple[str, str]] = Counter((trial.kind, trial.outcome) for trial in trials)
        kinds = [kind for kind in TRIAL_KINDS if any(counts[kind, outcome] for outcome in OUTCOMES)]
        suites.append(
            {
                "name": suite.name,
                "faults": {kind: {outcome: counts[kind, outcome] for outcome in OUTCOMES} for kind in kinds},
                "silent": [t.model_dump(include=_TRIAL) for t in trials if t.outcome == "silent"],
                "swallowed": [t.model_dump(include=_TRIAL) for t in trials if t.swallowed],
            }
        )
    return {"suites": suites}


def calls_json(store: Store) -> Iterator[dict[str, Any]]:
    """Yield each recorded call as `harness calls --json` prints it."""
    for found in store:
        request = found.request()
        for take in (take for take in found.recording.takes if not take.own_server):
            call = decode(request, take.response())
            cause = call_cause(call)
            yield {
                "key": found.name.partition("-")[0],
                "sample": take.sample,
                "n": take.n,
                "recorded_at": take.recorded_at,
                "method": request.method,
                "url": request.url,
                "status": call.status,
                "provider": call.provider,
                "model": call.model,
                "text": call.text,
                "tool_calls": [{"name": tool.name, "arguments": tool.arguments} for tool in call.tool_calls],
                "finish": call.finish,
                "input_tokens": call.input_tokens,
                "output_tokens": call.output_tokens,
                "cost": cost_of(take, call),
                "error": call.error,
                "layer": LAYER_OF[cause] if cause else None,
                "cause": cause,
            }
