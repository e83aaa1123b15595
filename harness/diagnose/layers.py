"""Says whether a case can be scored, and if not, which layer broke."""

from collections.abc import Mapping, Sequence

from harness.diagnose.blame import blame
from harness.diagnose.finding import Diagnosis
from harness.diagnose.questions import Wire
from harness.diagnose.replies import Problem, problem_of
from harness.models import Call, Finding
from harness.providers.jobs import given_up_jobs

# Raise this with any change that can give the same run another status or finding. Baselines note it.
DIAGNOSIS_VERSION = 2


def call_cause(call: Call) -> str | None:
    """What is wrong with one call on its own."""
    problem = problem_of(call)
    return problem.cause if problem else None


def wire_of(
    calls: Sequence[Call], observed: Mapping[int, Problem | None] = {}, given: Sequence[str] = ()
) -> Wire:
    """Join what the replies show with what their parsers, and the suite's `reply=`, made of them."""
    problems = [problem_of(call) for call in calls]
    for index in given_up_jobs(calls):
        problems[index] = Problem(
            "timeout", "the app stopped polling before the job was done", no_answer=True
        )
    for index, seen in observed.items():
        own = problems[index]
        # The app can get JSON out of a malformed reply, but not what the provider never sent.
        if not (own and own.no_answer) or (own.cause == "not_json" and seen):
            problems[index] = seen or own
    return Wire(calls, problems, given, observed.keys())


def outages(calls: Sequence[Call]) -> list[int]:
    """The unanswered calls that failed on the wire, which asking again may mend."""
    if not any(call.failure for call in calls):
        return []
    return [index for index in wire_of(calls).unanswered if calls[index].failure]


def diagnose(
    calls: Sequence[Call],
    error: BaseException | None,
    observed: Mapping[int, Problem | None] = {},
    given: Sequence[str] = (),
    *,
    score_degraded: bool = False,
) -> Diagnosis:
    """`calls` are in the order sent. `error` is what the app raised, with its traceback."""
    wire = wire_of(calls, observed, given)
    if error is not None:
        diagnosis = blame(error, wire)
    else:
        diagnosis = (None if score_degraded else wire.worst(wire.unanswered)) or Diagnosis()
    reasons = {
        (problem.cause, index): problem.reason
        for index, joined in enumerate(wire.problems)
        for problem in (problem_of(calls[index]) if index in observed else None, joined)
        if problem
    }
    seen = [Finding(cause, reason, index) for (cause, index), reason in reasons.items()]
    diagnosis.findings = sorted(seen, key=lambda finding: (finding.name, finding.evidence))
    return diagnosis
