"""What a rebuild would send, as far as a replay can see."""

from harness.gate.receipt import Receipt
from harness.providers.prices import estimate
from harness.store.cassettes import Cassettes


def planned_costs(cassettes: Cassettes, receipt: Receipt, suite: str, *, fresh: bool) -> list[float | None]:
    """Return the cost of each call, or None where it is unknown. Identical requests count once."""
    misses = [problem for problem in receipt.all_problems() if problem.kind == "miss"]
    requests = [problem.request.request() for problem in misses if problem.request]
    distinct = {cassettes.keying_for(suite).key(request): request for request in requests}.values()
    costs = [estimate(request.method, request.url, request.body) for request in distinct]
    costs += [None for problem in misses if not problem.request]
    if fresh:
        evidence = (each for result in receipt.suites for each in result.evidence.values())
        again = {note.key for each in evidence for note in each.calls}
        again -= set(cassettes.folder(cassettes.project.stage(suite)).names())
        recordings = (found.recording for found in cassettes.store(suite) if found.name in again)
        costs += [take.cost for recording in recordings for take in recording.takes]
    return costs


def calls_before(receipt: Receipt) -> int:
    """Return how many recordings the cases that now miss had in their baselines."""
    recordings = set()
    for suite in receipt.suites:
        missing = {problem.case for problem in suite.problems}
        for row in suite.baseline.rows if suite.baseline else ():
            if row.id in missing:
                recordings.update(row.recordings)
    return len(recordings)


def with_effects(receipt: Receipt, *, fresh: bool) -> list[str]:
    """Return the cases that have effects, and of which a rebuild would send anything."""
    cases = set()
    for suite in receipt.suites:
        missing = {problem.case for problem in suite.problems}
        for row in (*suite.card.rows, *(suite.baseline.rows if suite.baseline else ())):
            if row.out_of_step or (row.effects and (fresh or row.repeats or row.id in missing)):
                cases.add(row.id)
    return sorted(cases)
