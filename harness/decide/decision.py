"""The decision on one metric: better, worse, the same within its cutoff, or unclear."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from harness.decide.sequence import FINAL_ERROR, anytime_interval
from harness.decide.statistics import ERROR, MIN_PAIRS, Interval, paired, paired_aggregate
from harness.store.format import Stored
from harness.suites.metric import Aggregate, Score
from harness.suites.outputs.plain import steady
from harness.suites.results.figures import score_of
from harness.suites.results.scorecard import MetricOptions, Row

Decision = Literal["better", "worse", "same", "unclear", "pending"]
# How the cases came in: all at once; or under `--until-clear`, which stopped early or ran to the end.
Looks = Literal["once", "stopped", "to the end"]
Pairs = Sequence[tuple[Row, Row]]  # the cases that are unchanged, before and after

_FOR_POWER = 2  # twice the cases that would just do give four chances in five


class Paired(Stored):
    """A metric's move over the cases that are unchanged and scored on both sides."""

    n: int
    delta: float | None
    low: float | None  # no interval: the cases are too few
    high: float | None


class Needed(Stored):
    """About what would settle an unclear metric, if its move is the one that was seen."""

    cases: int  # more of them
    times_the_samples: int  # or that, if the noise is the model's and not the cases'
    cost: float | None  # USD for both sides; None is unknown


def scores_in(pairs: Pairs, metric: str) -> list[tuple[Score, Score]]:
    """Return the metric's scores where both sides have one."""
    both = ((score_of(old, metric), score_of(new, metric)) for old, new in pairs)
    return [(old, new) for old, new in both if old is not None and new is not None]


def move_of(
    scores: Sequence[tuple[float, float]], aggregate: Aggregate | None, looks: Looks, scale: float
) -> Paired:
    """Return the move, with an interval that allows for the looks that were taken."""
    before, after = [old for old, _ in scores], [new for _, new in scores]
    error = ERROR if looks == "once" else FINAL_ERROR
    found = paired_aggregate(before, after, aggregate, error) if aggregate else paired(before, after, error)
    if looks == "stopped" and found.delta is not None and found.low is not None:
        differences = [new - old for old, new in scores]
        is_mean = aggregate is None and max(map(abs, differences)) <= scale
        found = _at_any_time(found, differences, scale, is_mean=is_mean)
    delta, low, high = (
        None if x is None else steady(round(x, 12)) for x in (found.delta, found.low, found.high)
    )
    return Paired(n=found.n, delta=delta, low=low, high=high)


def _at_any_time(found: Interval, differences: list[float], scale: float, *, is_mean: bool) -> Interval:
    """The bets are on the mean of moves within the scale. Another interval needs them to agree."""
    assert found.delta is not None and found.low is not None and found.high is not None
    low, high = anytime_interval(differences, scale)
    if is_mean:
        return replace(found, low=min(low, found.delta), high=max(high, found.delta))
    return replace(
        found,
        low=found.low if low > 0 else min(found.low, low),
        high=found.high if high < 0 else max(found.high, high),
    )


def lost_by(pairs: Pairs, metric: str) -> int:
    """Return how many cases had a score and have none, also where the metric no longer applies."""
    return sum(score_of(old, metric) is not None and score_of(new, metric) is None for old, new in pairs)


def decide(move: Paired, options: MetricOptions, *, lost: int, is_untouched: bool = False) -> Decision:
    """Return the decision. The cases that were lost may be the very ones that would have gone worse."""
    if move.low is None or move.high is None:
        return "same" if move.n and is_untouched and not lost else "unclear"
    if -options.cutoff <= move.low and move.high <= options.cutoff:
        return "unclear" if lost else "same"
    if move.low <= 0 <= move.high:
        return "unclear"
    if (move.low > 0) != (options.better == "higher"):
        return "worse"
    return "unclear" if lost else "better"


def coverage_change(old: Row, new: Row) -> float:
    """Return -1 for a case that is scored less fully than it was, and 1 for more. An outage is neither."""
    if {old.layer, new.layer} & {"provider", "transport"}:
        return 0.0
    then, now = ((row.status == "scored", row.covered, -len(row.failed)) for row in (old, new))
    return float((now > then) - (now < then))


def loses_coverage(pairs: Pairs, looks: Looks) -> bool:
    """Return whether more cases lose their scores than chance explains."""
    changes = [(0.0, coverage_change(*pair)) for pair in pairs if pair[1].status != "no_verdict"]
    if not any(change < 0 for _, change in changes):
        return False
    high = move_of(changes, None, looks, 1.0).high
    return high is not None and high < 0


def needed_for(move: Paired, options: MetricOptions, pairs: Pairs) -> Needed | None:
    """Return what it would take for the interval to leave zero or to fit within the cutoff."""
    if move.delta is None or not move.n:
        return None
    if move.low is None or move.high is None:
        total = 2.0 * MIN_PAIRS
    elif wanted := max(abs(move.delta), options.cutoff - abs(move.delta)):
        total = _FOR_POWER * move.n * max(1.0, (move.high - move.low) / 2 / wanted) ** 2
    else:
        return None  # nothing fits within a cutoff of 0
    cases, rows = _rounded(total - move.n), [row for pair in pairs for row in pair]
    is_priced = not any(row.unpriced or row.cost is None for row in rows)
    cost = math.fsum(row.cost or 0 for row in rows) / move.n * cases if is_priced else None
    return Needed(cases=cases, times_the_samples=_rounded(total / move.n), cost=cost)


def _rounded(number: float) -> int:
    """Up, to two digits, since it is a rough figure."""
    step = 10 ** max(0, len(str(int(number))) - 2)
    return int(math.ceil(number / step) * step)
