"""A test of the paired difference that holds however often it is looked at.

It bets against each possible mean. A case multiplies a bettor's wealth by `1 + bet * (difference - mean)`,
which cannot be expected to grow if that mean is the true one. By Ville's inequality, the chance that it ever
reaches `1 / error` is then at most `error`. The means that no bettor has beaten are the interval
(Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting").
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

EARLY_ERROR = 0.04
FINAL_ERROR = 0.01  # for a run that was looked at all along and never stopped. Together they make 5%

# The bettors share one stake. Most of it is on a large move, since that is the one worth stopping for.
_BETS = {0.1: 0.04, 0.3: 0.08, 0.58: 0.78, 0.85: 0.1}
_ENOUGH = math.log(2 / EARLY_ERROR)  # half of the error for each direction
_HALVINGS = 30


def scale_of(scores: Sequence[float]) -> float:
    """Return the most that one case may count for, from the baseline's scores. A larger move is cut to it."""
    if not scores or (min(scores) >= 0 and max(scores) <= 1):
        return 1.0
    return max(scores) - min(scores) or abs(scores[0])


class Bets:
    """Bets that the mean difference is above one value or, with a `sign` of -1, below it."""

    def __init__(self, mean: float, sign: int, scale: float) -> None:
        self._mean, self._sign, self._scale = mean / scale, sign, scale
        self._logs = {bet: math.log(stake) for bet, stake in _BETS.items()}

    def add(self, difference: float, times: int = 1) -> None:
        """Settle the bets on a case."""
        cut = max(-1.0, min(1.0, difference / self._scale))
        gain = self._sign * (cut - self._mean) / (1 + abs(self._mean))
        for bet in self._logs:
            self._logs[bet] += times * math.log1p(bet * gain)

    @property
    def have_won(self) -> bool:
        most = max(self._logs.values())
        return most + math.log(math.fsum(math.exp(each - most) for each in self._logs.values())) >= _ENOUGH


def anytime_interval(differences: Iterable[float], scale: float) -> tuple[float, float]:
    """Return the means that these differences have not ruled out."""
    counted = Counter(differences)

    def end(sign: int) -> float:
        beaten, standing = -sign * scale, sign * scale
        for _ in range(_HALVINGS):
            bets = Bets(middle := (beaten + standing) / 2, sign, scale)
            for difference, times in counted.items():
                bets.add(difference, times)
            beaten, standing = (middle, standing) if bets.have_won else (beaten, middle)
        return beaten

    return end(1), end(-1)
