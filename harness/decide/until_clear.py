"""`rebuild --until-clear`: the order in which cases are asked, and when enough have been."""

import hashlib
from collections.abc import Iterable

from harness.decide.decision import (
    coverage_change,
    coverage_in,
    decide,
    lost_by,
    move_in,
    scale_in,
    scores_in,
)
from harness.decide.sequence import Bets
from harness.store.format import Stored
from harness.suites.metric import Aggregate
from harness.suites.results.figures import score_of
from harness.suites.results.scorecard import MetricOptions, Row

_LOOKS_APART = 1.1  # times the cases, since a full look goes over them all


class Asking(Stored):
    """How a `rebuild` was asked to decide. Its stage keeps this, so that every view of it says the same."""

    lead: str | None = None
    until_clear: bool = False
    seed: int = 0
    only_for_worse: bool = False  # another metric may yet fail the run, so good news is no reason to stop
    is_open: bool = False  # it has yet to find where to stop
    stops: dict[str, list[str]] = {}  # the cases that decided, of each variant that stopped early


def shuffled(cases: Iterable[str], seed: int) -> list[str]:
    """Return the cases in a random order, in which one that is added moves no other."""
    return sorted(cases, key=lambda case: hashlib.sha256(f"{seed} {case}".encode(errors="replace")).digest())


class _Spacing:
    """Spaces out the full looks at one question. A look that finds nothing puts the next one off."""

    def __init__(self) -> None:
        self._next = 0.0

    def is_due(self, cases: int) -> bool:
        if cases < self._next:
            return False
        self._next = cases * _LOOKS_APART
        return True


class Referee:
    """Is shown each case in its turn, and says when the leading metric or the coverage has been decided.

    Its own bets take each case for a draw, which is quick. They only say when a full look is worth taking.
    """

    def __init__(
        self, baseline: Iterable[Row], metric: str, options: MetricOptions, aggregate: Aggregate | None
    ) -> None:
        self._before = {row.id: row for row in baseline}
        self.metric, self._options, self._aggregate = metric, options, aggregate
        scale = scale_in(self._before.values(), metric)
        self._pairs: list[tuple[Row, Row]] = []
        self._up, self._down = Bets(0, 1, scale), Bets(0, -1, scale)
        self._within = Bets(-options.cutoff, 1, scale), Bets(options.cutoff, -1, scale)
        self._losing = Bets(0, -1, 1.0)
        self._has_new_replies = False
        scores = (score_of(row, metric) for row in self._before.values())
        self.only_for_worse = not all(0 <= score <= 1 for score in scores if score is not None)
        self._metric_looks, self._coverage_looks = _Spacing(), _Spacing()

    def is_clear_after(self, row: Row) -> bool:
        """Take the next case, and return whether to stop."""
        old = self._before.get(row.id)
        if old is None or old.case != row.case or row.status == "no_verdict":
            return False
        self._pairs.append((old, row))
        self._has_new_replies |= old.recordings != row.recordings or old.seconds != row.seconds
        self._losing.add(coverage_change(old, row))
        for before, after in scores_in([(old, row)], self.metric):
            self.only_for_worse |= not 0 <= after <= 1
            for bets in (self._up, self._down, *self._within):
                bets.add(after - before)
        if not self._has_new_replies:  # the rest may cost nothing either
            return False
        is_likely = self._up.have_won or self._down.have_won or all(bets.have_won for bets in self._within)
        return (self._losing.have_won and self._loses_coverage()) or (is_likely and self._is_decided())

    def _loses_coverage(self) -> bool:
        if not self._coverage_looks.is_due(len(self._pairs)):
            return False
        return coverage_in(self._pairs, "stopped", list(self._before.values())) == "worse"

    def _is_decided(self) -> bool:
        """As the report will decide it."""
        if not self._metric_looks.is_due(len(self._pairs)):
            return False
        move = move_in(self._pairs, self.metric, self._aggregate, "stopped", list(self._before.values()))
        decision = decide(move, self._options, lost=lost_by(self._pairs, self.metric))
        return decision == "worse" or (decision != "unclear" and not self.only_for_worse)
