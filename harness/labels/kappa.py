"""How far two raters agree beyond chance. A pair is the two grades that they gave to one output."""

import math
from collections import Counter
from collections.abc import Sequence

GradePairs = Sequence[tuple[int, int]]


def grade(score: float) -> int:
    """Return a score rounded to a whole number, a half upwards. From 0 to 1, that splits at 0.5."""
    whole = math.floor(score)
    return whole + (score - whole >= 0.5)


def cohens_kappa(pairs: GradePairs) -> float | None:
    """Return Cohen's kappa, unweighted. It is undefined unless two grades were given."""
    size, expected = len(pairs), _chance_matches(pairs)
    if expected == size * size:
        return None
    return (size * _matches(pairs) - expected) / (size * size - expected)


def luck_of(pairs: GradePairs) -> float:
    """Return how often a rater who gave the same grades blindly would agree as much, or more.

    For two grades this is Fisher's exact test, one-sided. For more it is a binomial test, whose spread is the
    wider: it errs towards luck.
    """
    size, grades = len(pairs), {each for pair in pairs for each in pair}
    if len(grades) > 2:
        return _binomial_tail(size, _matches(pairs), _chance_matches(pairs) / (size * size))
    top = max(grades, default=0)
    firsts = sum(first == top for first, _ in pairs)
    seconds = sum(second == top for _, second in pairs)
    both = sum(pair == (top, top) for pair in pairs)
    ways = sum(
        math.comb(firsts, shared) * math.comb(size - firsts, seconds - shared)
        for shared in range(both, min(firsts, seconds) + 1)
    )
    return ways / math.comb(size, seconds)


def _matches(pairs: GradePairs) -> int:
    return sum(first == second for first, second in pairs)


def _chance_matches(pairs: GradePairs) -> int:
    """Count the matches when each grade of one rater is set against each of the other's."""
    firsts = Counter(first for first, _ in pairs)
    return sum(firsts[second] for _, second in pairs)


def _binomial_tail(tries: int, least: int, chance: float) -> float:
    if least == 0:
        return 1.0
    # In logarithms, since the number of ways outgrows a float at about a thousand tries.
    logs = (
        math.log(math.comb(tries, hits)) + hits * math.log(chance) + (tries - hits) * math.log1p(-chance)
        for hits in range(least, tries + 1)
    )
    return math.fsum(map(math.exp, logs))
