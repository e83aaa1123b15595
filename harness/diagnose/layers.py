"""Says whether a case can be scored, and if not, which layer broke."""

from collections.abc import Sequence

from harness.diagnose.blame import blame
from harness.diagnose.finding import Diagnosis, Finding
from harness.diagnose.replies import Wire, problem_of, unanswered_among
from harness.wire.call import Call

__all__ = ["Diagnosis", "Finding", "call_cause", "diagnose", "outages", "unanswered"]


def call_cause(call: Call) -> str | None:
    """What is wrong with one call on its own. Only model calls have a cause."""
    problem = problem_of(call)
    return problem.cause if problem else None


def unanswered(calls: Sequence[Call]) -> list[int]:
    """The calls that brought no answer, and that no retry or fallback model made up for."""
    return unanswered_among(calls, [problem_of(call) for call in calls])


def outages(calls: Sequence[Call]) -> list[int]:
    """The unanswered calls that failed on the wire, which asking again may mend."""
    if not any(call.failure for call in calls):
        return []
    return [index for index in unanswered(calls) if calls[index].failure]


def diagnose(
    calls: Sequence[Call], error: BaseException | None, *, score_degraded: bool = False
) -> Diagnosis:
    """`calls` are in the order sent. `error` is what the app raised, with its traceback."""
    problems = [problem_of(call) for call in calls]
    if error is None and not any(problems):
        return Diagnosis()
    wire = Wire(calls, problems, unanswered_among(calls, problems))
    if error is not None:
        diagnosis = blame(error, wire)
    else:
        diagnosis = (None if score_degraded else wire.worst(wire.unanswered)) or Diagnosis()
    seen = [
        Finding(problem.cause, problem.reason, index) for index, problem in enumerate(problems) if problem
    ]
    diagnosis.findings = sorted(seen, key=lambda finding: (finding.name, finding.evidence))
    return diagnosis
