"""Whether a stage that waits can still be accepted."""

from harness.baselines.staging import check_stage_is_current, check_stage_is_whole, read_stage
from harness.errors import DamagedFile, UsageError
from harness.gate.receipt import SuiteResult
from harness.store.cassettes import Cassettes
from harness.store.format import StoredRequest


def is_outdated(cassettes: Cassettes, suite: SuiteResult) -> bool:
    """Return whether a suite's stage lacks a request that this run missed, or `accept` would refuse it."""
    name = suite.card.suite
    store = cassettes.store(name)
    # Only each case's first miss counts. A later one may be the app's fallback, which no rebuild would send.
    missed: dict[str | None, StoredRequest] = {}
    for problem in suite.problems:
        if problem.request and problem.folder == name:
            missed.setdefault(problem.case, problem.request)
    try:
        note = read_stage(cassettes.project, name)
        if note:
            check_stage_is_current(cassettes.project, name, note)
            check_stage_is_whole(name, note, None)
        if not missed:
            return False
        staged = {store.identify(found.request()).key for found in store.waiting or ()}
    except (DamagedFile, UsageError):
        return True
    return any(store.identify(request.request()).key not in staged for request in missed.values())
