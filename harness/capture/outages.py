"""Settles a case's outages when it ends: marks them for the next `record`, and names them."""

from collections import defaultdict
from collections.abc import Collection

from harness.capture.ledger import Entry, Ledger
from harness.capture.problem import Kind, Problem
from harness.errors import LAYER_OF, HarnessError
from harness.models import Call
from harness.store import ask_again


def settle(ledger: Ledger, *, raised: bool, intended: Collection[str] = ()) -> list[Problem]:
    """Return the unanswered calls as problems. A test set out to meet the `intended` causes."""
    askers: dict[tuple[int, bool], list[Entry]] = defaultdict(list)
    for entry in ledger.answered():
        askers[entry.sample, entry.by_metric].append(entry)
    problems: dict[str, Kind] = {}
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
                problems[_unanswered(entry.call, entry.call.failure)] = "outage"
            # Another case's mark stands: that case may not retry as this one did.
            if entry.take and again != entry.take.ask_again and (again or entry.live):
                try:
                    ask_again.mark(entry.store, entry.key, entry.request, entry.take, again)
                except (HarnessError, OSError) as error:
                    problems[str(error)] = "storage"
    return [Problem(kind=kind, message=message, case=ledger.case) for message, kind in problems.items()]


def _unanswered(call: Call, cause: str) -> str:
    route = "" if call.provider else f" at {call.request.method} {call.request.url}"
    detail = f": {call.error[:300]}" if call.error else "."
    return f"Unanswered ({LAYER_OF[cause]}, {cause}){route}{detail}"
