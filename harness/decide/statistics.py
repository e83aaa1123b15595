"""The paired difference between two runs, with a 95% interval.

The method is Bonett and Price's adjusted Wald interval for paired proportions, extended to any score:
add two made-up cases, one that rose and one that fell as far as the case that moved most, and take
2.05 standard errors either side of that sample's difference. With a few dozen pass-or-fail cases, a plain
t interval or percentile bootstrap is too narrow, since a move that was not seen counts as impossible.

When no case moved at all, the interval is 0 to 0: a statement about these cases only.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import itemgetter
from statistics import NormalDist, fmean, stdev

from harness.suites.metric import Aggregate, Score

MIN_PAIRS = 5
ERROR = 0.04  # the interval is approximate, and at a nominal 5% it errs more often than that on some suites

_SEED = 0
_MOST_RESAMPLES = 2000
_FEWEST_RESAMPLES = 20
_LARGE_SUITE = 5000
_ONE_FIGURE_ERROR = 0.05
_ONE_FIGURE_RESAMPLES = 200
_DRAWS = 500_000  # large suites get fewer resamples, so that the work stays near this


@dataclass(frozen=True)
class Interval:
    """`delta` is after minus before. `low` and `high` are None when the cases are too few."""

    n: int
    delta: float | None
    low: float | None
    high: float | None


def paired(before: Sequence[float], after: Sequence[float], error: float = ERROR) -> Interval:
    """Return the mean difference over cases. For scores of 0 and 1 the interval is Bonett and Price's."""
    differences = [new - old for old, new in zip(before, after, strict=True)]
    n = len(differences)
    if n < MIN_PAIRS:
        return Interval(n, fmean(differences) if n else None, None, None)
    largest = max(map(abs, differences))
    if not largest:
        return Interval(n, 0.0, 0.0, 0.0)
    padded = [*differences, largest, -largest]
    centre = fmean(padded)
    spread = math.hypot(*(difference - centre for difference in padded)) / len(padded)
    return _around(n, fmean(differences), centre, _normal(error) * spread, [*before, *after])


def paired_aggregate(
    before: Sequence[float], after: Sequence[float], aggregate: Aggregate, error: float = ERROR
) -> Interval:
    """Return the difference in `aggregate`, such as F1, with an interval from a seeded bootstrap."""
    moves = [_move(old, new) for old, new in zip(before, after, strict=True)]
    n = len(moves)
    observed = _figures(aggregate, before, after) if n else None
    if observed is None:
        return Interval(n, None, None, None)
    delta = observed[1] - observed[0]
    if n < MIN_PAIRS:
        return Interval(n, delta, None, None)
    largest = max(moves)
    if not any(largest):
        return Interval(n, delta, delta, delta)

    moved = moves.index(largest)
    olds, news = [*before, before[moved], after[moved]], [*after, after[moved], before[moved]]
    adjusted = _figures(aggregate, olds, news)
    wanted = max(_FEWEST_RESAMPLES, min(_MOST_RESAMPLES, _DRAWS // n))
    resamples = _resample(aggregate, olds, news, wanted)
    if adjusted is None or len(resamples) < wanted / 2:
        return Interval(n, delta, None, None)
    margin = _student(error, len(resamples) - 1) * stdev(new - old for old, new in resamples)
    seen = [figure for pair in (observed, *resamples) for figure in pair]
    return _around(n, delta, adjusted[1] - adjusted[0], margin, seen)


def _move(old: float, new: float) -> tuple[float, float]:
    """How far a case moved: in its score, then in the counts that a Score carries."""
    counts = getattr(old, "counts", ()), getattr(new, "counts", ())
    if len(counts[0]) != len(counts[1]):
        return abs(new - old), math.inf
    return abs(new - old), math.dist(*counts)


def _figures(
    aggregate: Aggregate, olds: Sequence[float], news: Sequence[float]
) -> tuple[float, float] | None:
    old, new = aggregate(list(olds)), aggregate(list(news))
    if old is None or new is None or not math.isfinite(new - old):
        return None
    return float(old), float(new)


def _resample(
    aggregate: Aggregate, olds: list[float], news: list[float], times: int
) -> list[tuple[float, float]]:
    generator = random.Random(_SEED)
    resamples = []
    for _ in range(times):
        pick = _picker(generator, len(olds))
        try:
            figures = _figures(aggregate, pick(olds), pick(news))
        except ZeroDivisionError:  # a hand-written ratio, on a resample that happens to hold no positives
            continue
        if figures is not None:
            resamples.append(figures)
    return resamples


def _picker(generator: random.Random, n: int) -> Callable[[list[float]], Sequence[float]]:
    if n < _LARGE_SUITE:
        return itemgetter(*generator.choices(range(n), k=n))
    # Double or nothing: each case twice or not at all has the same variance, and is far quicker to draw.
    coins = generator.randbytes(n).translate(b"\0\1" * 128)
    return lambda scores: list(compress(scores, coins)) * 2


def _normal(error: float) -> float:
    return NormalDist().inv_cdf(1 - error / 2)


def _student(error: float, freedom: int) -> float:
    """Student's point (Cornish-Fisher): a standard error from few resamples is itself uncertain."""
    z = _normal(error)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def _around(n: int, delta: float, centre: float, margin: float, values: Sequence[float]) -> Interval:
    low, high = min(centre - margin, delta), max(centre + margin, delta)
    if min(values) >= 0 and max(values) <= 1:  # fractions cannot move by more than 1
        low, high = max(low, -1.0), min(high, 1.0)
    return Interval(n, delta, low, high)


def mean_interval(scores: Sequence[float], *, is_fraction: bool) -> tuple[float, float] | None:
    """Return a 95% interval for one run's mean score, or None when the cases are too few.

    For pass or fail it is Wilson's. For graded scores it is Student's, after adding two made-up cases at
    each end of the scale, as Agresti and Coull do: a score that was not seen is not impossible. A scale
    with no ends gets one case at each side, as far out again as the furthest score.
    """
    n = len(scores)
    if n < MIN_PAIRS:
        return None
    mean = fmean(scores)
    if is_fraction and set(scores) <= {0, 1}:
        z = _normal(_ONE_FIGURE_ERROR)
        centre = (n * mean + z * z / 2) / (n + z * z)
        margin = z * math.sqrt(n * mean * (1 - mean) + z * z / 4) / (n + z * z)
    else:
        reach = max(abs(score - mean) for score in scores)
        padded = [*scores, *([0.0, 1.0] * 2 if is_fraction else [mean - 2 * reach, mean + 2 * reach])]
        centre = fmean(padded)
        margin = _student(_ONE_FIGURE_ERROR, n - 1) * stdev(padded) / math.sqrt(len(padded))
    floor = 0.0 if min(scores) >= 0 else -math.inf
    return _holding(mean, max(floor, centre - margin), min(centre + margin, 1.0 if is_fraction else math.inf))


def counted_interval(scores: Sequence[Score], aggregate: Aggregate) -> tuple[float, float] | None:
    """Return a 95% interval for one run's precision, recall or F1, or None when the cases are too few.

    It is a seeded bootstrap over cases, with four made-up ones of the usual size: two right and two wrong.
    """
    if len(scores) < MIN_PAIRS or (value := aggregate(list(scores))) is None:
        return None
    size = fmean(
        hits + max(wrong) for hits, *wrong in (score.counts for score in scores) if hits or any(wrong)
    )
    padded: list[float] = [*scores, *[Score(1, (size, 0, 0)), Score(0, (0, size, size))] * 2]
    generator = random.Random(_SEED)
    times = max(_FEWEST_RESAMPLES, min(_ONE_FIGURE_RESAMPLES, _DRAWS // len(padded)))
    drawn = (aggregate(list(_picker(generator, len(padded))(padded))) for _ in range(times))
    figures = [figure for figure in drawn if figure is not None]
    centre, margin = aggregate(padded) or 0.0, _student(ERROR, len(figures) - 1) * stdev(figures)
    return _holding(value, max(0.0, centre - margin), min(1.0, centre + margin))


def widening(sides: int) -> float:
    """Return how much wider a paired interval must be to hold for every pair of some sides (Bonferroni)."""
    return _normal(ERROR / math.comb(sides, 2)) / _normal(ERROR)


def _holding(value: float, low: float, high: float) -> tuple[float, float]:
    return min(low, value), max(high, value)
