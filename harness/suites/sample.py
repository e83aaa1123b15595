"""Running one sample of a case: the app, its diagnosis, then the metrics."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from harness.capture.ledger import Entry, Ledger
from harness.capture.problem import Problem
from harness.diagnose.agents import agent_findings, peak_prompt_tokens
from harness.diagnose.batches import batch_findings
from harness.diagnose.finding import Diagnosis
from harness.diagnose.jsontext import nodes
from harness.diagnose.layers import diagnose
from harness.diagnose.swallowed import parse_problems
from harness.errors import Unscored, UsageError
from harness.models import Finding
from harness.suites.attempt import Attempt, attempt
from harness.suites.calling import Caller
from harness.suites.case import Case
from harness.suites.metric import Metric, Score
from harness.suites.plain import copied, plain
from harness.suites.reply_check import broken_replies
from harness.suites.running import Running, running
from harness.suites.scorecard import Row
from harness.suites.suite import Suite


@dataclass
class Sample:
    running: Running
    entries: list[Entry] = field(default_factory=list)  # the app's; findings count into these
    finished: bool = False  # the app ran to its end with every call answered
    output: Any = None
    error: BaseException | None = None
    diagnosis: Diagnosis | None = None
    findings: list[Finding] = field(default_factory=list)
    peak_prompt_tokens: int = 0
    scores: dict[str, Score | None] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)  # why, by metric


def run_sample(
    suite: Suite,
    case: Case,
    arguments: Mapping[str, Any],
    ledger: Ledger,
    caller: Caller,
    before: Row | None,
) -> Sample:
    """Run the app once on a case, diagnose it and, if it can be scored, apply the metrics."""

    with running(ledger) as state:
        ran = attempt(ledger, lambda: caller.call(ledger, suite.function, _own_copy(case), **arguments))
        sample = Sample(state, ran.entries, error=ran.error)
        try:
            if isinstance(ran.error, UsageError):
                raise ran.error
            if ledger.problems:
                return sample
            if ran.error is None:
                sample.output = _comparable(suite, ran.result)
            _diagnose(suite, case, sample, ran, before)
        except UsageError as error:
            ledger.note(Problem(kind="usage", message=str(error)))
        sample.finished = not ledger.problems
        if sample.finished and sample.diagnosis and sample.diagnosis.cause is None:
            for metric in suite.metrics:
                _score(metric, case, ran.result, sample, caller)
        return sample


def _own_copy(case: Case) -> Case:
    return replace(case, input=copied(case.input), expected=copied(case.expected), extra=copied(case.extra))


def _diagnose(suite: Suite, case: Case, sample: Sample, ran: Attempt, before: Row | None) -> None:
    calls = ran.calls
    broken = broken_replies(suite.reply, _own_copy(case), calls) if suite.reply else {}
    observed = {**parse_problems(calls, ran.log, sample.output), **broken}
    given = _texts(case.input) if observed else []
    sample.diagnosis = diagnose(calls, ran.error, observed, given, score_degraded=suite.score_degraded)
    sample.peak_prompt_tokens = peak_prompt_tokens(calls)
    of_agents = agent_findings(
        calls,
        suite.thresholds,
        baseline_peak=(before.peak_prompt_tokens or None) if before else None,
        baseline_had_growth=before is not None and "context_growth" in before.findings,
    )
    sample.findings = [
        *sample.diagnosis.findings,
        *batch_findings(calls),
        *of_agents,
        *sample.running.findings,
    ]


def _texts(value: Any) -> list[str]:
    return [node for node in nodes(plain(value)) if isinstance(node, str) and node.strip()]


def _comparable(suite: Suite, result: Any) -> Any:
    try:
        return plain(suite.normalize(copied(result)) if suite.normalize else result, typed=True)
    except UsageError as error:
        message = f"The output cannot be kept: {error}. Return plain data, or give the suite normalize=."
    except RecursionError:
        message = "The output cannot be kept: it holds itself. Return plain data."
    except Exception as error:
        message = f"normalize raised {type(error).__name__}: {error}"
    raise UsageError(message)


def _score(metric: Metric, case: Case, output: Any, sample: Sample, caller: Caller) -> None:
    def run() -> Score | None:
        return _as_score(caller.call(ledger, metric.function, _own_copy(case), copied(output)))

    ledger, failure = sample.running.ledger, None
    ledger.by_metric = True
    try:
        ran = attempt(ledger, run)
    finally:
        ledger.by_metric = False
    if (error := ran.error) is not None:
        is_ours = isinstance(error, Unscored | UsageError)
        failure = str(error) if is_ours else f"{type(error).__name__}: {error}"
    elif ran.entries and not ledger.problems:
        # A metric that turns its judge's outage, or an unread verdict, into a number has scored nothing.
        diagnosis = diagnose(ran.calls, None, parse_problems(ran.calls, ran.log, ran.result))
        failure = diagnosis.cause and f"its judge gave no answer ({diagnosis.cause}): {diagnosis.reason}"
    sample.scores[metric.name] = None if failure is not None else ran.result
    if failure is not None:
        sample.failed[metric.name] = failure
        sample.findings.append(Finding("metric_error", f"{metric.name}: {failure}", None))


def _as_score(value: Any) -> Score | None:
    if value is None or (isinstance(value, Score) and math.isfinite(value)):
        return value
    if not hasattr(value, "__float__") or not math.isfinite(value):
        raise UsageError(f"it gave {repr(value)[:80]}, which is not a bool, a finite number or None")
    return Score(float(value))
