"""The decision on one metric: better, worse, the same within its cutoff, or unclear."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal, Self

from pydantic import model_validator

from harness.decide.draws import Draws, draws_in, has_new_replies, has_noise
from harness.decide.draws import Pairs as Pairs
from harness.decide.sequence import FINAL_ERROR, anytime_interval, scale_of
from harness.decide.statistics import (
    ERROR,
    MIN_PAIRS,
    Interval,
    by_draw,
    paired,
    paired_aggregate,
    unseen_share,
)
from harness.store.format import Stored
from harness.suites.metric import Aggregate, Score
from harness.suites.outputs.plain import steady
from harness.suites.results.figures import score_of
from harness.suites.results.scorecard import MetricOptions, Row

Decision = Literal["better", "worse", "same", "unclear", "pending"]
# How the cases came in: all at once; or under `--until-clear`, which stopped early or ran to the end.
Looks = Literal["once", "stopped", "to the end"]
Coverage = Literal["kept", "unconfirmed", "worse"]  # for the second, see `Paired.unconfirmed`

_FOR_POWER = 2  # twice the cases that would just do give four chances in five
_COLLAPSE = 1 / 3  # of the scale: a move that must not pass as merely unclear


class Paired(Stored):
    """A metric's move over the cases that are unchanged and scored on both sides."""

    n: int
    draws: int = 0  # fewer than `n` where cases share a reply
    delta: float | None
    low: float | None  # no interval: the draws are too few
    high: float | None
    could_hide: float | None = None  # no case moved on new replies, and a move this large might not show
    # Case by case the move would be clear. The draws are too few to show it, and it cannot pass for luck.
    unconfirmed: bool = False

    @model_validator(mode="after")
    def _count_cases_where_draws_are_not_given(self) -> Self:
        self.draws = self.draws or self.n
        return self


class Needed(Stored):
    """About what would settle an unclear metric, if its move is the one that was seen."""

    cases: int  # more of them
    draws: int | None = None  # that those must make, where cases share replies
    times_the_samples: int  # or that, if the noise is the model's and not the cases'
    cost: float | None  # USD for both sides; None is unknown


def scores_in(pairs: Pairs, metric: str) -> list[tuple[Score, Score]]:
    """Return the metric's scores where both sides have one."""
    both = ((score_of(old, metric), score_of(new, metric)) for old, new in pairs)
    return [(old, new) for old, new in both if old is not None and new is not None]


def move_in(
    pairs: Pairs, metric: str, aggregate: Aggregate | None, looks: Looks, baseline: Sequence[Row]
) -> Paired:
    """Return a metric's move, with an interval that allows for shared replies and for the looks taken."""
    scored, scores = [], []
    for old, new in pairs:
        before, after = score_of(old, metric), score_of(new, metric)
        if before is not None and after is not None:
            scored.append((old, new))
            scores.append((before, after))
    scale = scale_in(baseline, metric)
    draws = _draws(scored, looks, baseline)
    move = _move_of(scores, draws, aggregate, looks, scale)
    if looks == "stopped" or move.delta is None:
        return move
    moved = [place for place, (old, new) in enumerate(scores) if old != new or old.counts != new.counts]
    if moved and move.draws < move.n:
        may_be_luck = any(has_noise(*scored[place]) for place in moved)
        move.unconfirmed = _is_unconfirmed(move, scores, aggregate, looks, scale, may_be_luck=may_be_luck)
    elif not moved and any(has_new_replies(*pair) for pair in scored):
        move.could_hide = _could_hide([new for _, new in scores], draws, scale)
        if move.low is not None:
            move.low, move.high = -move.could_hide, move.could_hide
    return move


def scale_in(rows: Iterable[Row], metric: str) -> float:
    """Return the most that a case is taken to move on a metric, from the baseline's rows."""
    return scale_of([score for row in rows if (score := score_of(row, metric)) is not None])


def _draws(pairs: Pairs, looks: Looks, baseline: Sequence[Row]) -> Draws:
    """Most of the first few cases may share a reply that most of the suite does not."""
    return draws_in(pairs, len(baseline) if looks == "stopped" else 0)


def _move_of(
    scores: Sequence[tuple[float, float]],
    draws: Draws | None,
    aggregate: Aggregate | None,
    looks: Looks,
    scale: float,
) -> Paired:
    before, after = [old for old, _ in scores], [new for _, new in scores]
    error = ERROR if looks == "once" else FINAL_ERROR
    if aggregate:
        found = paired_aggregate(before, after, aggregate, error, draws)
    else:
        found = paired(before, after, error, draws)
    if looks == "stopped" and found.delta is not None and found.low is not None:
        drawn = by_draw([new - old for old, new in scores], draws)
        differences = [fmean(draw) for draw in drawn]
        is_mean = aggregate is None and len(drawn) == found.n and max(map(abs, differences)) <= scale
        found = _at_any_time(found, differences, scale, is_mean=is_mean)
    delta, low, high = (
        None if x is None else steady(round(x, 12)) for x in (found.delta, found.low, found.high)
    )
    return Paired(n=found.n, draws=len(draws or scores), delta=delta, low=low, high=high)


def _leaves_out_zero(move: Paired) -> bool:
    return move.low is not None and move.high is not None and (move.low > 0 or move.high < 0)


def is_collapse(move: Paired, scale: float) -> bool:
    """Return whether a move is too large to pass for want of evidence."""
    return abs(move.delta or 0) > _COLLAPSE * scale + 1e-9  # a third exactly, after rounding, is not


def _is_unconfirmed(
    move: Paired,
    scores: Sequence[tuple[float, float]],
    aggregate: Aggregate | None,
    looks: Looks,
    scale: float,
    *,
    may_be_luck: bool = True,
) -> bool:
    if move.draws == move.n or _leaves_out_zero(move):
        return False
    if move.low is not None and may_be_luck and not is_collapse(move, scale):
        return False
    return _leaves_out_zero(_move_of(scores, None, aggregate, looks, scale))


def _could_hide(scores: Sequence[Score], draws: Draws, scale: float) -> float:
    """A case with nothing to count, such as a true negative under recall, is no evidence about the figure."""
    counted = by_draw([not score.counts or any(score.counts) for score in scores], draws)
    sizes = [int(sum(draw)) for draw in counted if any(draw)]
    share = unseen_share(sizes) if sizes else 1.0
    return steady(round(share * scale, 12))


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
    if move.could_hide is not None or (-options.cutoff <= move.low and move.high <= options.cutoff):
        return "unclear" if lost else "same"
    if move.low <= 0 <= move.high:
        return "unclear"
    if (move.low > 0) != (options.better == "higher"):
        return "worse"
    return "unclear" if lost else "better"


def may_be_worse(move: Paired | None, options: MetricOptions) -> bool:
    """Return whether the cases fell, and only their few draws keep that from being called worse."""
    if move is None or not move.unconfirmed:
        return False
    return ((move.delta or 0) > 0) != (options.better == "higher")


def coverage_change(old: Row, new: Row) -> float:
    """Return -1 for a case that is scored less fully than it was, and 1 for more. An outage is neither."""
    if {old.layer, new.layer} & {"provider", "transport"}:
        return 0.0
    then, now = ((row.status == "scored", row.covered, -len(row.failed)) for row in (old, new))
    return float((now > then) - (now < then))


def coverage_in(pairs: Pairs, looks: Looks, baseline: Sequence[Row], widening: float = 1.0) -> Coverage:
    """Return whether more draws lose their scores than chance explains. A ranking widens the interval."""
    judged = [(old, new) for old, new in pairs if new.status != "no_verdict"]
    changes = [(0.0, coverage_change(*pair)) for pair in judged]
    if math.fsum(change for _, change in changes) >= 0:
        return "kept"
    move = _move_of(changes, _draws(judged, looks, baseline), None, looks, 1.0)
    if move.low is not None and move.high is not None:
        more = (move.high - move.low) / 2 * (widening - 1)
        if move.high + more < 0:
            return "worse"
    if _is_unconfirmed(move, changes, None, looks, 1.0):
        return "unconfirmed"
    return "kept"


def needed_for(move: Paired, options: MetricOptions, pairs: Pairs) -> Needed | None:
    """Return what it would take for the interval to leave zero or to fit within the cutoff."""
    if move.delta is None or not move.n:
        return None
    if move.low is None or move.high is None:
        total = 2.0 * MIN_PAIRS * move.n / move.draws
    elif wanted := max(abs(move.delta), options.cutoff - abs(move.delta)):
        total = _FOR_POWER * move.n * max(1.0, (move.high - move.low) / 2 / wanted) ** 2
    else:
        return None  # nothing fits within a cutoff of 0
    cases, rows = _rounded(total - move.n), [row for pair in pairs for row in pair]
    is_priced = not any(row.unpriced or row.cost is None for row in rows)
    cost = math.fsum(row.cost or 0 for row in rows) / move.n * cases if is_priced else None
    draws = math.ceil(cases * move.draws / move.n) if move.draws < move.n else None
    return Needed(cases=cases, draws=draws, times_the_samples=_rounded(total / move.n), cost=cost)


def _rounded(number: float) -> int:
    """Up, to two digits, since it is a rough figure."""
    step = 10 ** max(0, len(str(int(number))) - 2)
    return int(math.ceil(number / step) * step)
