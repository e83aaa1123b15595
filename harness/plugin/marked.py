"""Holds a marked test to the calls that it made when it was recorded."""

from harness.capture.context import CaseContext
from harness.store.call_counts import note_calls, recorded_calls

_FIX = "If that is intended, run `harness record`."


def record_calls(context: CaseContext) -> None:
    """Keep the number of calls that a test has made live."""
    calls, test = context.ledger.calls - context.ledger.withdrawn, context.names.case
    if calls or context.store.folders[-1].path.exists():
        note_calls(context.store, test, calls)


def changed_calls(context: CaseContext, *, has_folder_alone: bool) -> str | None:
    """Return why a replayed test fails although it passed, if its calls have changed."""
    ledger = context.ledger
    calls, recorded = ledger.calls - ledger.withdrawn, recorded_calls(context.store, context.names.case)
    if recorded is not None and calls != recorded:
        return f"It made {calls:,} call{'s' * (calls != 1)}, and {recorded:,} when it was recorded. {_FIX}"
    if ledger.repeats:
        return f"It sends a request more often than when it was recorded. {_FIX}"
    if context.effects.out_of_step:
        return f"Its effects come in another order, or after other writes, than they were recorded. {_FIX}"
    # Recordings that are older than the counts.
    if recorded is None and not calls and has_folder_alone and context.store.folders[-1].has_loose:
        return f"It has recordings, and made no call. {_FIX}"
    return None
