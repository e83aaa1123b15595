"""Marks a case's outages in its recordings when it ends, so that the next `record` asks again."""

from collections import defaultdict
from collections.abc import Collection

from harness.errors import LAYER_OF, HarnessError
from harness.models import Call
from harness.recording.ledger import Entry, Ledger
from harness.recording.problem import Problem
from harness.store import ask_again


def mark_outages(ledger: Ledger, *, raised: bool, intended: Collection[str] = ()) -> list[Problem]:
    """Mark the unanswered calls, and return them as problems. A test set out to meet `intended` causes."""
    askers: dict[tuple[int, bool], list[Entry]] = defaultdict(list)
    for entry in ledger.answered():
        askers[entry.sample, entry.by_metric].append(entry)
    problems: dict[str, Problem] = {}
    for entries in askers.values():
        decided = ask_again.after_case([entry.call for entry in entries], raised=raised, intended=intended)
        for index, again in decided.items():
            entry = entries[index]
            # Outside a case there is no row to leave unscored, and imports often probe for what is optional.
            if (
                again
                and entry.call.failure
                and (ledger.case is not None or ask_again.lost_answer(entry.call))
            ):
                cause = entry.call.failure
                message = _unanswered(entry.call, cause)
                problems[message] = Problem(kind="outage", message=message, case=ledger.case, cause=cause)
            if entry.take and ask_again.changes_mark(entry.take, again, is_own=entry.live):
                try:
                    ask_again.mark(entry.store, entry.found_by, entry.request, entry.take, again)
                except (HarnessError, OSError) as error:
                    problems[str(error)] = Problem(kind="storage", message=str(error), case=ledger.case)
    return list(problems.values())


def _unanswered(call: Call, cause: str) -> str:
    route = "" if call.provider else f" at {call.request.method} {call.request.url}"
    error = call.error or (call.response.error and call.response.error.message)
    detail = f": {error[:300]}" if error else "."
    return f"Unanswered ({LAYER_OF[cause]}, {cause}){route}{detail}"
