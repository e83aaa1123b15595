"""The paired difference between two runs, with a 95% interval.

The method is Bonett and Price's adjusted Wald interval for paired proportions, extended to any score:
add two made-up cases, one that rose and one that fell as far as the case that moved most, and take
2.05 standard errors either side of that sample's difference. With a few dozen pass-or-fail cases, a plain
t interval or percentile bootstrap is too narrow, since a move that was not seen counts as impossible.

Cases that are one draw count as one observation: the sum of their moves. With no `draws`, each case is one.

When no case moved at all, the interval is 0 to 0: a statement about these cases only.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from operator import itemgetter
from statistics import NormalDist, fmean, stdev
from typing import Any

from harness.decide.draws import Draws
from harness.suites.metric import Aggregate, Score

MIN_PAIRS = 5
ERROR = 0.04  # the interval is approximate, and at a nominal 5% it errs more often than that on some suites

_SEED = 0
_MOST_RESAMPLES = 2000
_FEWEST_RESAMPLES = 20
_LARGE_SUITE = 5000
_ONE_FIGURE_ERROR = 0.05
_ONE_FIGURE_RESAMPLES = 200
_WORK = 500_000  # large suites get fewer resamples, so that the work stays near this


@dataclass(frozen=True)
class Interval:
    """`delta` is after minus before. `low` and `high` are None when the draws are too few."""

    n: int
    delta: float | None
    low: float | None
    high: float | None


def paired(
    before: Sequence[float], after: Sequence[float], error: float = ERROR, draws: Draws | None = None
) -> Interval:
    """Return the mean difference over cases. For scores of 0 and 1 the interval is Bonett and Price's."""
    differences = [new - old for old, new in zip(before, after, strict=True)]
    n = len(differences)
    if n >= MIN_PAIRS and not any(differences):
        return Interval(n, 0.0, 0.0, 0.0)
    drawn = by_draw(differences, draws)
    if len(drawn) < MIN_PAIRS:
        return Interval(n, fmean(differences) if n else None, None, None)
    # The made-up draws are of the usual size. As large as the largest, they would drown all the others.
    moved = [draw for draw in drawn if any(draw)]
    furthest = max(abs(fmean(draw)) for draw in moved) * fmean(map(len, moved))
    furthest = max(furthest, *map(abs, differences))  # the moves within a draw may cancel
    # A draw's sum is set against the mean sum, so one that outweighs the rest widens the interval to match.
    size = n / len(drawn)
    padded = [total / size for total in (*map(math.fsum, drawn), furthest, -furthest)]
    centre = fmean(padded)
    spread = math.hypot(*(difference - centre for difference in padded)) / len(padded)
    return _around(n, fmean(differences), centre, _normal(error) * spread, [*before, *after])


def paired_aggregate(
    before: Sequence[float],
    after: Sequence[float],
    aggregate: Aggregate,
    error: float = ERROR,
    draws: Draws | None = None,
) -> Interval:
    """Return the difference in `aggregate`, such as F1, with an interval from a seeded bootstrap of draws."""
    moves = [_move(old, new) for old, new in zip(before, after, strict=True)]
    n = len(moves)
    observed = _figures(aggregate, before, after) if n else None
    if observed is None:
        return Interval(n, None, None, None)
    delta = observed[1] - observed[0]
    largest = max(moves)
    if n >= MIN_PAIRS and not any(largest):
        return Interval(n, delta, delta, delta)
    olds, news = by_draw(before, draws), by_draw(after, draws)
    if len(olds) < MIN_PAIRS:
        return Interval(n, delta, None, None)

    # The made-up draws repeat the case that moved most, for as many cases as move in a draw that does.
    moving = [sum(draw) for draw in by_draw([any(move) for move in moves], draws)]
    copies, moved = round(fmean(filter(None, moving))), moves.index(largest)
    was, became = [before[moved]] * copies, [after[moved]] * copies
    olds, news = [*olds, was, became], [*news, became, was]
    adjusted = _figures(aggregate, _cases(olds), _cases(news))
    wanted = max(_FEWEST_RESAMPLES, min(_MOST_RESAMPLES, _WORK // n))
    resamples = _resample(aggregate, olds, news, wanted)
    if adjusted is None or len(resamples) < wanted / 2:
        return Interval(n, delta, None, None)
    margin = _student(error, len(resamples) - 1) * stdev(new - old for old, new in resamples)
    seen = [figure for pair in (observed, *resamples) for figure in pair]
    return _around(n, delta, adjusted[1] - adjusted[0], margin, seen)


def unseen_share(sizes: Sequence[int]) -> float:
    """Return the largest share of cases that may move, given that draws of these sizes showed no move."""
    return float(1 - ERROR ** (1 / _worth(sizes)))


def by_draw(values: Sequence[float], draws: Draws | None) -> list[list[float]]:
    """Return the cases' values as a list for each draw."""
    if draws is None:
        return [[value] for value in values]
    return [[values[place] for place in draw] for draw in draws]


def _cases(drawn: Sequence[list[float]]) -> list[float]:
    return list(chain.from_iterable(drawn))


def _worth(sizes: Sequence[int]) -> float:
    """How many equal draws these are worth (Kish's effective sample size)."""
    return sum(sizes) ** 2 / sum(size * size for size in sizes)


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
    aggregate: Aggregate, olds: list[list[float]], news: list[list[float]], times: int
) -> list[tuple[float, float]]:
    generator = random.Random(_SEED)
    resamples = []
    for _ in range(times):
        pick = _picker(generator, len(olds))
        try:
            figures = _figures(aggregate, _cases(pick(olds)), _cases(pick(news)))
        except ZeroDivisionError:  # a hand-written ratio, on a resample that happens to hold no positives
            continue
        if figures is not None:
            resamples.append(figures)
    return resamples


def _picker(generator: random.Random, n: int) -> Callable[[list[Any]], Sequence[Any]]:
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


def mean_interval(
    scores: Sequence[float], *, is_fraction: bool, draws: Draws | None = None
) -> tuple[float, float] | None:
    """Return a 95% interval for one run's mean score, or None when the draws are too few.

    For pass or fail it is Wilson's. For graded scores it is Student's, after adding two made-up cases at
    each end of the scale, as Agresti and Coull do: a score that was not seen is not impossible. A scale
    with no ends gets one case at each side, as far out again as the furthest score.
    """
    sizes = [len(draw) for draw in by_draw(scores, draws)]
    if len(sizes) < MIN_PAIRS:
        return None
    mean, n = fmean(scores), _worth(sizes)
    if is_fraction and set(scores) <= {0, 1}:
        z = _normal(_ONE_FIGURE_ERROR)
        centre = (n * mean + z * z / 2) / (n + z * z)
        margin = z * math.sqrt(n * mean * (1 - mean) + z * z / 4) / (n + z * z)
    else:
        reach = max(abs(score - mean) for score in scores)
        made_up = [0.0, 1.0] * 2 if is_fraction else [mean - 2 * reach, mean + 2 * reach]
        total = n + len(made_up)
        centre = (n * mean + math.fsum(made_up)) / total
        weight = math.sqrt(n / len(scores))
        distances = [(score - centre) * weight for score in scores] + [score - centre for score in made_up]
        spread = math.hypot(*distances) / math.sqrt((total - 1) * total)
        margin = _student(_ONE_FIGURE_ERROR, len(sizes) - 1) * spread
    floor = 0.0 if min(scores) >= 0 else -math.inf
    return _holding(mean, max(floor, centre - margin), min(centre + margin, 1.0 if is_fraction else math.inf))


def counted_interval(
    scores: Sequence[Score], aggregate: Aggregate, draws: Draws | None = None
) -> tuple[float, float] | None:
    """Return a 95% interval for one run's precision, recall or F1, or None when the draws are too few.

    It is a seeded bootstrap over draws, with four made-up ones of the usual size: two right and two wrong.
    """
    real = by_draw(scores, draws)
    if len(real) < MIN_PAIRS or (value := aggregate(list(scores))) is None:
        return None
    size = fmean(
        hits + max(wrong) for hits, *wrong in (score.counts for score in scores) if hits or any(wrong)
    )
    size *= len(scores) / _worth([len(draw) for draw in real])
    right: list[float] = [Score(1, (size, 0, 0))]
    wrong: list[float] = [Score(0, (0, size, size))]
    padded = [*real, right, wrong, right, wrong]
    generator = random.Random(_SEED)
    times = max(_FEWEST_RESAMPLES, min(_ONE_FIGURE_RESAMPLES, _WORK // len(_cases(padded))))
    drawn = (aggregate(_cases(_picker(generator, len(padded))(padded))) for _ in range(times))
    figures = [figure for figure in drawn if figure is not None]
    centre, margin = aggregate(_cases(padded)) or 0.0, _student(ERROR, len(figures) - 1) * stdev(figures)
    return _holding(value, max(0.0, centre - margin), min(1.0, centre + margin))


def widening(sides: int) -> float:
    """Return how much wider a paired interval must be to hold for every pair of some sides (Bonferroni)."""
    return _normal(ERROR / math.comb(sides, 2)) / _normal(ERROR)


def _holding(value: float, low: float, high: float) -> tuple[float, float]:
    return min(low, value), max(high, value)
