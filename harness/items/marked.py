"""Holds a marked test to the calls that it made when it was recorded."""

from harness.baselines.call_counts import Calls, note_calls, recorded_calls
from harness.recording.scope import Scope
from harness.store.older.imported import own_file

_FIX = "If that is intended, run `harness record`."


def record_calls(scope: Scope, made: Calls) -> None:
    """Keep the number of calls that a test has made live."""
    if made.calls or made.in_teardown or scope.store.folders[-1].path.exists():
        note_calls(scope.store, scope.owner.case, made)


def changed_calls(scope: Scope, made: Calls, *, is_over: bool, has_folder_alone: bool) -> str | None:
    """Return why a replayed test fails although it passed, if its calls have changed."""
    ledger, recorded = scope.ledger, recorded_calls(scope.store, scope.owner.case)
    if recorded is not None:
        who, now, then = ("It", made.calls, recorded.calls)
        if is_over:
            who, now, then = ("Its teardown", made.in_teardown, recorded.in_teardown)
        if now != then:
            return _other_number(who, now, then)
    if ledger.repeats:
        return f"It sends a request more often than when it was recorded. {_FIX}"
    if scope.effects.out_of_step:
        return f"Its service calls come in another order than when recorded, or after other writes. {_FIX}"
    if recorded is None and is_over and (change := _unlike_its_file(scope, made.calls + made.in_teardown)):
        return change
    # Recordings that are older than the counts.
    is_idle = is_over and not (made.calls or made.in_teardown)
    if recorded is None and is_idle and has_folder_alone and scope.store.folders[-1].has_loose:
        return f"It has recordings, and made no call. {_FIX}"
    return None


def _other_number(who: str, now: int, then: int, where: str = "") -> str:
    return f"{who} made {now:,} call{'s' * (now != 1)}, and {then:,} when it was recorded{where}. {_FIX}"


def _unlike_its_file(scope: Scope, calls: int) -> str | None:
    """Return how the number of a test's calls differs from that of the imported cassettes that answer it."""
    takes = [entry.take for entry in scope.ledger.answered() if entry.take]
    if not all(take.files for take in takes):
        return None
    files = {file: number for take in takes for file, number in take.files.items()}
    own = own_file(scope.store.imported_files, scope.owner.case)
    if own is not None:
        # A file that was imported twice may have changed, and then the takes that answered know best.
        its_own = files.get(own, scope.store.imported_files[own])
        # It may use another cassette too, as for a login.
        others = {file: n for take in takes if own not in take.files for file, n in take.files.items()}
        if calls - its_own in (*others.values(), sum(others.values())):
            return None
        if calls == its_own:
            return f"It sent a request of {min(others)} in the place of one of {own}. {_FIX}"
        return _other_number("It", calls, its_own, f" in {own}")
    if not files or calls in (*files.values(), sum(files.values())):
        return None
    file = min(files)
    return _other_number("It", calls, files[file], f" in {file}")
