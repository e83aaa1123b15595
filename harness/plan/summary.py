"""What a rebuild would send, summed up from its rehearsal."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from harness.gate.receipt import Receipt
from harness.providers.prices import forecast
from harness.suites.results.planned import PlannedCall

_MARGIN = 1.25  # since new replies may be longer


class Total(NamedTuple):
    """The sum of some planned calls."""

    calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float  # of those that have a price
    unpriced: int

    @classmethod
    def of(cls, planned: Iterable[PlannedCall]) -> "Total":
        """Return the sum."""
        calls = list(planned)
        return cls(
            calls=len(calls),
            input_tokens=sum(call.input_tokens for call in calls),
            cached_tokens=sum(call.cached_tokens for call in calls),
            output_tokens=sum(call.output_tokens for call in calls),
            cost=math.fsum(call.cost or 0 for call in calls),
            unpriced=sum(call.cost is None for call in calls),
        )


def planned_calls(receipt: Receipt) -> list[PlannedCall]:
    """Return each call that a rebuild would pay for. One that several cases share counts once."""
    calls = [call for result in receipt.results for call in result.planned]
    for problem in receipt.problems:
        if problem.request and problem.case is None:  # an import's or a shared fixture's: not rehearsed
            expected = forecast(problem.request.request(), None)._asdict()
            identity, is_effect = problem.model_dump_json(), expected["model"] is None
            calls.append(PlannedCall(identity=identity, basis="guess", is_effect=is_effect, **expected))
    calls.sort(key=lambda call: call.basis != "seen")
    return list({call.identity: call for call in reversed(calls)}.values())


def budget_for(cost: float) -> float:
    """Return a round budget with room to spare."""
    step = 10.0 ** (math.floor(math.log10(cost * _MARGIN)) - 1)
    return math.ceil(cost * _MARGIN / step) * step


def with_effects(receipt: Receipt, *, fresh: bool) -> list[str]:
    """Return the cases that have effects, and of which a rebuild would send anything."""
    cases = set()
    for suite in receipt.suites:
        missing = {problem.case for problem in suite.problems}
        for row in (*suite.card.rows, *(suite.baseline.rows if suite.baseline else ())):
            if row.out_of_step or (row.effects and (fresh or row.repeats or row.id in missing)):
                cases.add(row.id)
    return sorted(cases)
