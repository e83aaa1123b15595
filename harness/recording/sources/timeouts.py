"""Whether a recorded reply still fits the client's timeout. Replay does not wait, so none would ever fire."""

import math

from harness.models import Request
from harness.store.format import Take

_SLACK = 1.05  # a timeout that is worked out from a deadline is never twice the same


def misfit(request: Request, take: Take) -> str | None:
    """Return why the client would not have got this take, in words that follow the request, or None.

    Only a timeout that has changed counts, so nothing rests on how well the wait was measured.
    """
    now, then = request.timeouts, take.timeouts
    if now is None or then is None or now == then or take.token:
        return None
    has_timed_out = take.ending == "timeout"
    for limit, old_limit, waited in (
        (_seconds(now.read), _seconds(then.read), take.silence),
        (_seconds(now.total), _seconds(then.total), 0.0 if has_timed_out else take.seconds),
    ):
        if limit < waited and limit * _SLACK < old_limit:
            return (
                f"would now time out: the client's timeout is {_shown(limit)}, and the recorded reply kept "
                f"it waiting for {_shown(waited)}. Raise it again or, to keep it, run `harness record`"
            )
        may_have_fired = has_timed_out and old_limit <= take.seconds * _SLACK
        if may_have_fired and limit > old_limit * _SLACK:
            return (
                f"is recorded as a timeout after {_shown(old_limit)}, and the client's timeout is now "
                f"{_shown(limit)}, so it might get a reply. Run `harness record`"
            )
    return None


def _seconds(limit: float | None) -> float:
    return math.inf if limit is None else limit


def _shown(seconds: float) -> str:
    return "off" if seconds == math.inf else f"{round(seconds, 3):g} s"
