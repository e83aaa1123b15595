"""Says whether a case can be scored, and if not, which layer broke."""

from collections.abc import Iterable, Mapping, Sequence

from harness.diagnose.diagnosis import Diagnosis
from harness.diagnose.exceptions.blame import blame
from harness.diagnose.questions import Transcript
from harness.diagnose.replies import Defect, defect_of
from harness.models import Call, Finding
from harness.providers.jobs import given_up_jobs

# Raise this with any change that can give the same run another status or finding. Baselines note it.
DIAGNOSIS_VERSION = 4


def call_cause(call: Call) -> str | None:
    """Return what is wrong with one call on its own."""
    defect = defect_of(call)
    return defect.cause if defect else None


def transcript_of(
    calls: Sequence[Call], observed: Mapping[int, Defect | None] = {}, given: Iterable[str] = ()
) -> Transcript:
    """Join what the replies show with what their parsers, and the suite's `reply=`, made of them."""
    defects = [defect_of(call) for call in calls]
    for index in given_up_jobs(calls):
        defects[index] = Defect("timeout", "the app stopped polling before the job was done", no_answer=True)
    for index, seen in observed.items():
        own = defects[index]
        # The app can get JSON out of a malformed reply, but not what the provider never sent.
        if not (own and own.no_answer) or (own.cause == "not_json" and seen):
            defects[index] = seen or own
    return Transcript(calls, defects, given, observed.keys())


def outages(calls: Sequence[Call]) -> list[int]:
    """Return the unanswered calls that failed on the wire, which asking again may mend."""
    if not any(call.failure for call in calls):
        return []
    return [index for index in transcript_of(calls).unanswered if calls[index].failure]


def diagnose(
    calls: Sequence[Call],
    error: BaseException | None,
    observed: Mapping[int, Defect | None] = {},
    given: Iterable[str] = (),
    *,
    score_degraded: bool = False,
) -> Diagnosis:
    """Return whether a case can be scored, and its findings.

    `calls` are in the order sent. `error` is what the app raised, with its traceback.
    """
    transcript = transcript_of(calls, observed, given)
    if error is not None:
        diagnosis = blame(error, transcript)
    else:
        diagnosis = (None if score_degraded else transcript.worst(transcript.unanswered)) or Diagnosis()
    reasons = {
        (defect.cause, index): defect.reason
        for index, joined in enumerate(transcript.defects)
        for defect in (defect_of(calls[index]) if index in observed else None, joined)
        if defect
    }
    seen = [Finding(cause, reason, index) for (cause, index), reason in reasons.items()]
    diagnosis.findings = sorted(seen, key=lambda finding: (finding.name, finding.evidence))
    return diagnosis
