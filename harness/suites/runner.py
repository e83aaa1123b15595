"""Runs a case: for each sample the app, its diagnosis, the checks, then the metrics."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import pytest

from harness.data import copied
from harness.diagnose.asides import aside_failure
from harness.diagnose.diagnosis import Diagnosis
from harness.diagnose.jsontext import nodes
from harness.diagnose.layers import diagnose
from harness.diagnose.parse_log import ParseLog
from harness.diagnose.replies import Defect
from harness.diagnose.swallowed import parse_defects
from harness.errors import Unscored, UsageError
from harness.findings.registry import CheckFailed, run_checks
from harness.findings.trajectory import peak_prompt_tokens
from harness.intercept.parsers import watching_parsers
from harness.models import Call, Finding
from harness.recording.ledger import Entry
from harness.recording.problem import Problem
from harness.recording.scope import Notes, Scope
from harness.suites.calling import Caller
from harness.suites.case import Case
from harness.suites.metric import Metric, Score
from harness.suites.outputs.iterators import Endless
from harness.suites.outputs.plain import plain, plain_output
from harness.suites.reply_check import DECLARE_REPLY, checked_replies, is_checked
from harness.suites.scorers import read_result
from harness.suites.suite import Suite

_NOT_THE_APPS = (KeyboardInterrupt, pytest.skip.Exception, pytest.xfail.Exception, pytest.exit.Exception)
_ALL_ASIDE = (
    "Every model call of this case was inside harness.aside(), so none is the app's to check. Close the "
    "block before the app runs: one that is open at a generator's `yield` covers its caller too. If the app "
    "calls no model, leave the block out."
)
# `reply=` has no say on the calls of a judge or a simulated user.
_PARSE_LAST = "If it is read another way, as with a regular expression, try that before any JSON parser."
_Found = TypeVar("_Found", Diagnosis, Finding)


@dataclass
class Attempt:
    """One call of a user's function, a suite's or a metric's, with the requests and parses that it made."""

    result: Any
    error: BaseException | None
    entries: list[Entry]
    parses: ParseLog

    @property
    def calls(self) -> list[Call]:
        return [entry.call for entry in self.entries]


@dataclass
class Sample:
    """One run of the app on a case, diagnosed and scored."""

    app: Attempt  # findings count into its calls
    notes: Notes
    finished: bool = False  # the app ran to its end with every call answered
    output: Any = None
    output_extras: list[Any] = field(default_factory=list)  # what the output holds beyond that data
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    findings: list[Finding] = field(default_factory=list)
    peak_prompt_tokens: int = 0
    scores: dict[str, Score | None] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)  # what each metric said with its score
    failed: dict[str, str] = field(default_factory=dict)  # why, by metric
    counted: set[str] = field(default_factory=set)  # metrics that gave an int
    misses: list[Problem] = field(default_factory=list)  # of the metrics that were passed over
    after_misses: set[str] = field(default_factory=set)  # metrics that failed after one of those


class _CallGroup:
    """The app's own calls among a sample's, or those that the suite set aside."""

    def __init__(self, entries: list[Entry], parsed: Mapping[int, Defect | None], is_aside: bool) -> None:
        self._places = [place for place, entry in enumerate(entries) if entry.by_metric == is_aside]
        self.calls = [entries[place].call for place in self._places]
        self.parsed = {index: parsed[place] for index, place in enumerate(self._places) if place in parsed}

    def placed(self, found: _Found) -> _Found:
        """Return what was found in these calls, with its call counted among all."""
        if found.call is None:
            return found
        return replace(found, call=self._places[found.call])


def run_case(
    suite: Suite,
    variant: str,
    case: Case,
    fixtures: Mapping[str, Any],
    scope: Scope,
    caller: Caller,
    *,
    is_trial: bool = False,
    passes_over_judges: bool = False,
) -> list[Sample]:
    """Return the case's samples. They stop at the first that leaves a problem in the ledger.

    The trial of a fault asks only whether each sample can be scored, so it runs no checks.
    With `passes_over_judges`, a metric's misses stay out of the ledger until the end, so that the other
    metrics and samples run undisturbed.
    """
    samples: list[Sample] = []
    try:
        while len(samples) < suite.samples and not scope.ledger.problems:
            notes = Notes()
            scope.sample, scope.notes = len(samples), notes
            arguments = {**fixtures, **copied(dict(suite.variants[variant]))}
            with watching_parsers():
                run_app = partial(caller.call, scope, suite.function, _own_copy(case), **arguments)
                sample = Sample(_attempt(scope, run_app), notes)
                samples.append(sample)
                _evaluate(suite, case, sample, scope, is_trial)
                if sample.finished and sample.diagnosis.cause is None:
                    for metric in suite.metrics:
                        _score(metric, case, sample, scope, caller, passes_over_judges)
    except UsageError as error:
        scope.ledger.note(Problem(kind="usage", message=str(error)))
    except CheckFailed as error:
        scope.ledger.note(Problem(kind="error", message=str(error)))
    finally:
        scope.notes = None
        scope.ledger.problems += [miss for sample in samples for miss in sample.misses]
    return samples


def _attempt(scope: Scope, run: Callable[[], Any]) -> Attempt:
    result, error = None, None
    first_entry = scope.ledger.calls
    scope.parses = parses = ParseLog(calls_before=scope.ledger.own_calls)
    try:
        result = run()
    except _NOT_THE_APPS:
        raise
    except BaseException as raised:
        error = raised
    finally:
        scope.parses = None
    scope.end_open_calls()
    return Attempt(result, error, scope.ledger.answered(since=first_entry), parses)


def _evaluate(suite: Suite, case: Case, sample: Sample, scope: Scope, is_trial: bool) -> None:
    """Fill in a sample whose app has run: its output, diagnosis and findings."""
    app = sample.app
    if isinstance(app.error, Endless):
        raise UsageError(f"The output cannot be kept: {app.error}. Make it end, as with itertools.islice.")
    if isinstance(app.error, UsageError):
        raise app.error
    if scope.ledger.problems:
        return
    if app.error is None:
        sample.output, sample.output_extras = _comparable(suite, app.result)
    if is_trial and app.error is not None and not _blames_a_metric(app.error):
        sample.diagnosis = Diagnosis("exception")  # it is loud, whichever layer broke
    else:
        own = _diagnose(suite, case, sample)
        if not is_trial:
            _add_findings(suite, sample, own, scope)
    if sample.diagnosis.cause is None and {e.by_metric for e in app.entries if e.call.provider} == {True}:
        raise UsageError(_ALL_ASIDE)
    sample.finished = not scope.ledger.problems  # `normalize` and `reply` may have sent requests too


def _own_copy(case: Case) -> Case:
    return replace(case, input=copied(case.input), expected=copied(case.expected), extra=copied(case.extra))


def _blames_a_metric(error: BaseException) -> bool:
    return isinstance(error, Unscored) and error.layer == "scorer"


def _diagnose(suite: Suite, case: Case, sample: Sample) -> _CallGroup:
    """Give the sample its diagnosis, and return the app's own calls."""
    ran = sample.app
    parsed = parse_defects(ran.calls, ran.parses)  # the log counts all calls, aside or not
    own = _CallGroup(ran.entries, parsed, is_aside=False)
    aside = _CallGroup(ran.entries, parsed, is_aside=True)
    calls = own.calls
    observed = own.parsed
    if suite.reply:
        observed = checked_replies(suite.reply, _own_copy(case), calls, own.parsed)
    # What a simulated user says is the case's next message, and no request to mend a reply.
    given = _texts([case.input, *(call.text for call in aside.calls)])
    diagnosis = diagnose(calls, ran.error, observed, given, score_degraded=suite.score_degraded)
    undeclared = {index: defect for index, defect in own.parsed.items() if observed[index] is defect}
    if ran.error is None and _is_unread(diagnosis, calls, undeclared):
        diagnosis.reason = f"{diagnosis.reason}\n{DECLARE_REPLY}"
    failure = None
    if aside.calls or ran.error:
        failure = aside_failure(aside.calls, ran.error, aside.parsed)
    if failure and ran.error is None and _is_unread(failure, aside.calls, aside.parsed):
        failure.reason = f"{failure.reason}. {_PARSE_LAST}"
    if failure:
        sample.diagnosis = replace(aside.placed(failure), findings=diagnosis.findings)
    else:
        sample.diagnosis = own.placed(diagnosis)
    return own


def _add_findings(suite: Suite, sample: Sample, own: _CallGroup, scope: Scope) -> None:
    """Give the sample the findings of its diagnosis, of the checks, and of the suite itself."""
    with scope.setting_aside():  # if a check asks a model, no metric takes that for the app's call
        checked = run_checks(scope.checks, own.calls, suite.thresholds)
    placed = [own.placed(finding) for finding in (*sample.diagnosis.findings, *checked)]
    sample.findings = [*placed, *sample.notes.findings]
    sample.peak_prompt_tokens = peak_prompt_tokens(own.calls)


def _is_unread(diagnosis: Diagnosis, calls: list[Call], parsed: Mapping[int, Defect | None]) -> bool:
    """Whether the cause is a failed parse, of a reply that may have been read in a way that we cannot see."""
    if diagnosis.call is None:
        return False
    defect = parsed.get(diagnosis.call)
    return bool(defect and defect.no_answer) and is_checked(calls[diagnosis.call], is_unread=True)


def _texts(value: Any) -> Iterator[str]:
    for node in nodes(plain(value)):
        if isinstance(node, str) and node.strip():
            yield node.strip()


def _comparable(suite: Suite, result: Any) -> tuple[Any, list[Any]]:
    try:
        return plain_output(suite.normalize(copied(result)) if suite.normalize else result)
    except UsageError as error:
        message = f"The output cannot be kept: {error}. Return plain data, or give the suite normalize=."
    except RecursionError:
        message = "The output cannot be kept: it holds itself. Return plain data."
    except Exception as error:
        message = f"normalize raised {type(error).__name__}: {error}"
    raise UsageError(message)


def _score(
    metric: Metric, case: Case, sample: Sample, scope: Scope, caller: Caller, passes_over: bool
) -> None:
    def run() -> Score | None:
        result = caller.call(scope, metric.function, _own_copy(case), copied(sample.app.result))
        if type(result) is int:
            sample.counted.add(metric.name)
        score, reason = read_result(result)
        if reason:
            sample.reasons[metric.name] = reason
        return score if score is None or isinstance(score, Score) else Score(score)

    failure, scope.metric = None, metric.name
    try:
        ran = _attempt(scope, run)
    finally:
        scope.metric = None
    if passes_over and scope.ledger.problems:
        misses = scope.ledger.take_misses_of(metric.name)
        if misses:  # whatever it made of the refusal is no score
            sample.misses += misses
            sample.scores[metric.name] = None
            sample.reasons.pop(metric.name, None)
            return
    if isinstance(ran.error, Unscored | UsageError):
        failure = str(ran.error)
    elif ran.error is not None:
        failure = f"{type(ran.error).__name__}: {ran.error}"
    elif ran.entries and not scope.ledger.problems:
        # A metric that turns its judge's outage, or an unread verdict, into a number has scored nothing.
        parsed = parse_defects(ran.calls, ran.parses)
        diagnosis = diagnose(ran.calls, None, parsed)
        failure = diagnosis.cause and f"its judge gave no answer ({diagnosis.cause}): {diagnosis.reason}"
        if _is_unread(diagnosis, ran.calls, parsed):
            failure = f"{failure}. {_PARSE_LAST}"
    if failure is None:
        sample.scores[metric.name] = ran.result
    elif sample.misses:  # it may read the verdict of a judge that has given none
        sample.scores[metric.name] = None
        sample.after_misses.add(metric.name)
    else:
        sample.scores[metric.name] = None
        sample.failed[metric.name] = failure
        sample.findings.append(Finding("metric_error", f"{metric.name}: {failure}", None))
