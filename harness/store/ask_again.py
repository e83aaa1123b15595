"""Decides which failed takes the next `record` replaces, and keeps that in `Take.ask_again`."""

from collections.abc import Collection, Sequence

from harness.diagnose.layers import outages
from harness.models import Call, Request
from harness.store.cassettes import Store
from harness.store.format import Take

_REFUSED_FOR_NOW = (403, 408)
# An error that the request itself caused is what a cassette was kept for.
_LASTING_FAILURES = ("bad_request", "model_not_found")


def is_due(take: Take, run_started: str) -> bool:
    """Return whether an earlier run marked it. This run's own is served again, so all cases see one reply."""
    return take.ask_again and take.recorded_at < run_started


def with_take(old: list[Take], take: Take, own: Collection[int], run_started: str) -> list[Take]:
    """Return the recording's takes with a new one. `own` numbers those that its case has just recorded."""
    takes = [take]
    for other in old:
        if other.sample != take.sample:
            takes.append(other)
        elif other.n < take.n:
            made_good = other.n in own and not take.ask_again and take.status not in _REFUSED_FOR_NOW
            takes.append(other.model_copy(update={"ask_again": False}) if made_good else other)
        elif other.n > take.n and not is_due(other, run_started):
            takes.append(other)
    return takes


def after_case(calls: Sequence[Call], *, raised: bool, intended: Collection[str]) -> dict[int, bool]:
    """Return, for each failed call of a case that has ended, whether to ask again."""
    unanswered, last_try = set(outages(calls)), {call.key: call for call in calls}

    def again(index: int, call: Call) -> bool:
        if raised and not call.provider:  # whatever a tool's error was, the case could not get past it
            return _failed(last_try[call.key])
        return index in unanswered and call.failure not in intended

    return {index: again(index, call) for index, call in enumerate(calls) if _failed(call)}


def after_import(calls: Sequence[Call]) -> list[bool]:
    """Return whether to ask again for each of a cassette's replies to one request."""
    outage = [
        bool(call.provider and call.failure and call.failure not in _LASTING_FAILURES) for call in calls
    ]
    answered = max((index for index, failed in enumerate(outage) if not failed), default=-1)
    return [index > answered for index in range(len(calls))]


def changes_mark(take: Take, again: bool, *, is_own: bool) -> bool:
    """Return whether a case's decision is written. Another's mark stands: that case may not retry."""
    return again != take.ask_again and (again or is_own)


def mark(store: Store, key: str, request: Request, take: Take, again: bool) -> None:
    """Set the mark of a take that is on disk."""

    def edit(takes: list[Take]) -> list[Take]:
        return [
            each.model_copy(update={"ask_again": again})
            if (each.sample, each.n) == (take.sample, take.n)
            else each
            for each in takes
        ]

    store.change(key, request, edit)


def lost_answer(call: Call) -> bool:
    """Return whether a call failed, and went to a model or was a POST that may have."""
    return call.failure is not None and (call.provider is not None or call.request.method == "POST")


def _failed(call: Call) -> bool:
    """The provider or the network failed. Of other traffic, only what a later try might mend."""
    return call.failure is not None or (
        call.provider is None and (call.response.ending == "cancelled" or call.status in _REFUSED_FOR_NOW)
    )
