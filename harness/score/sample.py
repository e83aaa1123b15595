"""Running one sample of a case: the app, its diagnosis, then the metrics."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from harness.capture.ledger import Entry, Ledger
from harness.capture.problem import Problem
from harness.diagnose.agents import agent_findings, peak_prompt_tokens
from harness.diagnose.finding import Diagnosis, Finding
from harness.diagnose.layers import diagnose, unanswered
from harness.errors import Unscored, UsageError
from harness.score.calling import Caller
from harness.score.case import Case
from harness.score.metric import Metric, Score
from harness.score.plain import copied, plain
from harness.score.running import Running, running
from harness.score.scorecard import Row
from harness.score.suite import Suite

_NOT_THE_APPS = (KeyboardInterrupt, pytest.skip.Exception, pytest.xfail.Exception, pytest.exit.Exception)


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
    suite: Suite, case: Case, arguments: Mapping[str, Any], ledger: Ledger, caller: Caller, before: Row | None
) -> Sample:
    with running(ledger) as state:
        sample, result = Sample(state), None
        try:
            result = caller.call(ledger, suite.function, _own_copy(case), **arguments)
        except _NOT_THE_APPS:
            raise
        except BaseException as error:
            sample.error = error
        ledger.end_open_calls()
        sample.entries = ledger.answered(ledger.sample)
        if isinstance(sample.error, UsageError):
            ledger.note(Problem(kind="usage", message=str(sample.error)))
        if ledger.problems:
            return sample
        _diagnose(suite, sample, before)
        if sample.error is None:
            sample.output = _comparable(suite, result, ledger)
        sample.finished = not ledger.problems
        if sample.finished and sample.diagnosis and sample.diagnosis.cause is None:
            for metric in suite.metrics:
                _score(metric, _own_copy(case), copied(result), sample, caller)
        return sample


def _own_copy(case: Case) -> Case:
    return replace(case, input=copied(case.input), expected=copied(case.expected), extra=copied(case.extra))


def _diagnose(suite: Suite, sample: Sample, before: Row | None) -> None:
    calls = [entry.call for entry in sample.entries]
    sample.diagnosis = diagnose(calls, sample.error, score_degraded=suite.score_degraded)
    sample.peak_prompt_tokens = peak_prompt_tokens(calls)
    of_agents = agent_findings(
        calls,
        suite.thresholds,
        baseline_peak=(before.peak_prompt_tokens or None) if before else None,
        baseline_had_growth=before is not None and "context_growth" in before.findings,
    )
    sample.findings = [*sample.diagnosis.findings, *of_agents, *sample.running.findings]


def _comparable(suite: Suite, result: Any, ledger: Ledger) -> Any:
    try:
        return plain(suite.normalize(copied(result)) if suite.normalize else result, typed=True)
    except UsageError as error:
        message = f"The output cannot be kept: {error}. Return plain data, or give the suite normalize=."
    except RecursionError:
        message = "The output cannot be kept: it holds itself. Return plain data."
    except Exception as error:
        message = f"normalize raised {type(error).__name__}: {error}"
    ledger.note(Problem(kind="usage", message=message))
    return None


def _score(metric: Metric, case: Case, output: Any, sample: Sample, caller: Caller) -> None:
    ledger = sample.running.ledger
    first, score, failure = len(ledger.entries), None, None
    ledger.by_metric = True
    try:
        score = _as_score(caller.call(ledger, metric.function, case, output))
    except _NOT_THE_APPS:
        raise
    except BaseException as error:
        failure = (
            str(error) if isinstance(error, Unscored | UsageError) else f"{type(error).__name__}: {error}"
        )
    finally:
        ledger.end_open_calls()
        ledger.by_metric = False
    if failure is None:
        failure = _judge_failure(entry for entry in ledger.entries[first:] if entry.exchange)
    sample.scores[metric.name] = None if failure is not None else score
    if failure is not None:
        sample.failed[metric.name] = failure
        sample.findings.append(Finding("metric_error", f"{metric.name}: {failure}", None))


def _judge_failure(entries: Iterable[Entry]) -> str | None:
    """A metric that turns its judge's outage into a number has not scored anything."""
    calls = [entry.call for entry in entries]
    if calls and unanswered(calls):
        diagnosis = diagnose(calls, None)
        return f"its judge gave no answer ({diagnosis.cause}): {diagnosis.reason}"
    return None


def _as_score(value: Any) -> Score | None:
    if value is None or (isinstance(value, Score) and math.isfinite(value)):
        return value
    if not hasattr(value, "__float__") or not math.isfinite(value):
        raise UsageError(f"it gave {repr(value)[:80]}, which is not a bool, a finite number or None")
    return Score(float(value))
