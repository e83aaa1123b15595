"""After a live run: which failed takes the next `record` asks for again."""

from collections import defaultdict
from collections.abc import Collection

from harness.capture.ledger import Entry, Ledger
from harness.capture.problem import Problem
from harness.diagnose.layers import outages
from harness.errors import LAYER_OF, HarnessError
from harness.store.takes import failed, lost_answer


def settle(ledger: Ledger, *, raised: bool, intended: Collection[str] = ()) -> list[Problem]:
    """`intended` names the causes that a test set out to record."""
    askers: dict[tuple[int, bool], list[Entry]] = defaultdict(list)
    for entry in ledger.answered():
        askers[entry.sample, entry.by_metric].append(entry)
    problems = {}
    for entries in askers.values():
        unanswered = set(outages([entry.call for entry in entries]))
        last_try = {entry.key: entry for entry in entries}
        for index, entry in enumerate(entries):
            call = entry.call
            if not failed(call):
                continue
            again = index in unanswered and call.failure not in intended
            if raised and not call.provider:  # whatever a tool's error was, the case could not get past it
                again = failed(last_try[entry.key].call)
            # Outside a case there is no row to leave unscored, and imports often probe for what is optional.
            if again and call.failure and (ledger.case is not None or lost_answer(call)):
                route = "" if call.provider else f" at {call.request.method} {call.request.url}"
                detail = f": {call.error[:300]}" if call.error else "."
                message = f"Unanswered ({LAYER_OF[call.failure]}, {call.failure}){route}{detail}"
                problems[message] = Problem(kind="outage", message=message, case=ledger.case)
            if entry.take and again != entry.take.ask_again and (again or entry.live):
                try:
                    entry.set_ask_again(again)
                except (HarnessError, OSError) as error:
                    problems[str(error)] = Problem(kind="storage", message=str(error), case=ledger.case)
    return list(problems.values())
