"""Says whether the calls that a suite set aside, such as a simulated user's, leave its case fit to score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.diagnose.diagnosis import Diagnosis
from harness.diagnose.exceptions.blame import blame
from harness.diagnose.layers import transcript_of
from harness.diagnose.questions import Transcript
from harness.diagnose.replies import Defect, given_up
from harness.models import Call, Message

RAISED_ASIDE = "It was raised inside harness.aside()."  # a note on the exception
_BROKEN = ("control_bytes", "truncated", "refusal", "empty")  # whoever reads the reply


def aside_failure(
    calls: Sequence[Call], error: BaseException | None, observed: Mapping[int, Defect | None]
) -> Diagnosis | None:
    """Return why the app was not given a fair conversation, if it was not."""
    transcript = transcript_of(calls, observed)
    found: Diagnosis | None
    if error is not None and RAISED_ASIDE in getattr(error, "__notes__", ()):
        found = blame(error, transcript)
    else:
        broken = (index for index in transcript.replies if _stayed_broken(index, transcript))
        found = transcript.worst(sorted({*transcript.unanswered, *broken}))
    return found and replace(found, reason=f"inside harness.aside(): {found.reason}")


def _stayed_broken(index: int, transcript: Transcript) -> bool:
    """Return whether a turn was broken and never sent again.

    Only a retry mends a turn. A later turn does not, since the app has heard this one by then.
    """
    calls, defect = transcript.calls, transcript.defects[index]
    if not defect or given_up(calls[index]) or not (calls[index].failure or defect.cause in _BROKEN):
        return False
    retries = (i for i in transcript.replies if i > index and _history(calls[i]) == _history(calls[index]))
    return next(retries, None) is None  # a retry that is broken too answers for itself


def _history(call: Call) -> tuple[str | None, list[Message]]:
    return call.previous_id, [message for message in call.messages if message.role != "system"]
