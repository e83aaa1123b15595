"""Rank several scorecards by one metric, and say for each what the evidence is against the top one."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness.baselines.baseline import ready_aggregates
from harness.decide.decision import Decision, Paired, coverage_in, decide, lost_by
from harness.decide.draws import draws_of
from harness.decide.statistics import counted_interval, mean_interval, widening
from harness.gate.comparison import Comparison, compare
from harness.gate.receipt import Receipt, SuiteResult, total_cost
from harness.report.judges.usage import has_judge, is_split, judges_cost
from harness.suites.metric import Score
from harness.suites.outputs.plain import steady
from harness.suites.results.figures import score_of
from harness.suites.results.scorecard import MetricOptions, Row, Scorecard
from harness.suites.results.usage import apps_part


@dataclass
class Place:
    """One side's row in a ranking."""

    name: str
    cases: int
    covered: int  # cases that count in any figure
    cost: float  # USD, of the priced calls of all its cases
    unpriced: int
    seconds: float | None  # recorded latency a case; None is unknown
    judge_cost: tuple[float, int] | None = None  # as `cost` and `unpriced`, which then leave it out
    rank: int = 1  # sides that tie share one
    value: float | None = None  # the metric, over the cases that this side scored
    scored: int = 0
    draws: int = 0  # that those cases make
    interval: tuple[float, float] | None = None
    lost: int = 0  # ranked cases that it has no score for, though it should
    ranked_as: float | None = None  # the metric over the ranked cases, with a lost one at its worst
    decision: Decision | None = None  # against the top side, for which it is None
    paired: Paired | None = None  # this side minus the top one
    loses_coverage: bool = False  # against the top side, by more than chance explains


@dataclass
class Ranking:
    """Sides in order, the best first."""

    name: str  # the suite's, or the suites'
    metric: str | None  # None when the sides have none in common, and only coverage ranks them
    options: MetricOptions
    fraction: bool  # every score lies in 0..1
    has_code: bool  # False for a custom aggregate, of which a scorecard holds only the figure
    has_worst: bool  # a lost case can be given the worst score; else fewer lost cases rank first
    shared: int  # cases that every side has, unedited
    places: list[Place]
    includes_judge: bool = False  # in cost and latency, since a side has only totals
    left_out: list[str] = field(default_factory=list)  # variants with no verdict on all their cases

    @property
    def same_cases(self) -> bool:
        return all(place.cases == self.shared for place in self.places)


def common_metrics(cards: Sequence[Scorecard]) -> list[str]:
    """Return the metrics that mean the same on every side, in the order that the first declares them."""
    meanings = [[(name, o.better, o.aggregate) for name, o in card.metrics.items()] for card in cards]
    return [meaning[0] for meaning in meanings[0] if all(meaning in side for side in meanings)]


def variant_rankings(receipt: Receipt, only: Sequence[SuiteResult] | None = None) -> list[Ranking]:
    """Return a ranking for each suite of a run that has several variants: of all, or of those in `only`."""
    if receipt.command == "diff":  # its suites are pairs of a before and an after
        return []
    wanted = {result.card.suite for result in (receipt.suites if only is None else only)}
    groups = defaultdict(list)
    for result in receipt.suites:
        if result.card.suite in wanted and not result.orphan:
            groups[result.card.suite].append(result)
    rankings = []
    for results in groups.values():
        sides = {
            result.name: result.card
            for result in results
            if result.whole and not (result.problems or result.pending)
        }
        if len(sides) > 1:
            named = next((result.comparison.lead for result in results if result.from_stage), None)
            ranking = rank(sides, named if named in common_metrics(list(sides.values())) else None)
            ranking.left_out = [result.name for result in results if result.name not in sides]
            rankings.append(ranking)
    return rankings


def rank(sides: Mapping[str, Scorecard], metric: str | None = None) -> Ranking:
    """Rank two or more whole scorecards by one of their `common_metrics`, by default the first."""
    cards = list(sides.values())
    scale = _Scale(cards, metric or next(iter(common_metrics(cards)), None))
    rows = [row for card in cards for row in card.rows]
    parts_judge = has_judge(rows) and is_split(rows)
    places = [scale.place(name, card, parts_judge) for name, card in sides.items()]
    places.sort(key=scale.order)
    orders = [scale.order(place) for place in places]
    for place, order in zip(places[1:], orders[1:], strict=True):
        place.rank = orders.index(order) + 1
        scale.set_against(sides[places[0].name], sides[place.name], place)
    return Ranking(
        name=", ".join(dict.fromkeys(card.suite for card in cards)),
        metric=scale.metric or None,
        options=scale.options,
        fraction=scale.fraction,
        has_code=scale.has_code,
        has_worst=scale.has_worst,
        shared=len(scale.shared),
        places=places,
        includes_judge=has_judge(rows) and not parts_judge,
    )


def _key(row: Row) -> tuple[str, str]:
    return row.id, row.case


class _Scale:
    """One metric, over all the sides."""

    def __init__(self, cards: Sequence[Scorecard], metric: str | None) -> None:
        self.metric = metric or ""
        self.options = cards[0].metrics[metric] if metric else MetricOptions()
        self.shared = set.intersection(*({_key(row) for row in card.rows} for card in cards))
        self._aggregate = ready_aggregates(cards[0]).get(self.metric)
        self._widening = widening(len(cards))
        self._seen: dict[tuple[str, str], list[Score]] = defaultdict(list)
        for row in (row for card in cards for row in card.rows):
            if (score := score_of(row, self.metric)) is not None:
                self._seen[_key(row)].append(score)
        values = [score for scores in self._seen.values() for score in scores]
        figures = [figure.value or 0 for card in cards if (figure := card.figures.get(self.metric))]
        self.fraction = all(0 <= value <= 1 for value in (*values, *figures))
        self.has_code = self._aggregate is not None or self.options.aggregate is None
        self.has_worst = bool(metric) and self.fraction and self.has_code

    def place(self, name: str, card: Scorecard, parts_judge: bool) -> Place:
        """Return what can be said of a side without the order."""
        rows = [apps_part(row) for row in card.rows] if parts_judge else card.rows
        seconds = math.fsum(row.seconds for row in rows)
        is_timed = bool(rows) and all(row.seconds or not row.calls for row in rows)
        covered = sum(row.covered for row in rows)
        place = Place(name, len(rows), covered, *total_cost(rows), seconds / len(rows) if is_timed else None)
        place.judge_cost = judges_cost(rows) if parts_judge else None
        scores = self._scores(rows)
        draws = draws_of([row for row in rows if score_of(row, self.metric) is not None])
        place.scored, place.draws = len(scores), len(draws)
        ranked = [row for row in rows if _key(row) in self.shared] or rows
        lost = [row for row in ranked if self._is_lost(row)]
        place.lost = len(lost)
        if not self.has_code:
            figure = card.figures.get(self.metric)  # a merge may have left it unknown
            place.value = place.ranked_as = figure.value if figure else None
            return place
        place.value = self._figure(scores)
        stand_ins = [self._worst(row) for row in lost if self.has_worst]
        place.ranked_as = self._figure([*self._scores(ranked), *stand_ins])
        if self._aggregate:
            place.interval = counted_interval(scores, self._aggregate, draws)
        else:
            place.interval = mean_interval(scores, is_fraction=self.fraction, draws=draws)
        return place

    def order(self, place: Place) -> tuple[float, ...]:
        """Return a key that sorts the best side first."""
        sign = -1 if self.options.better == "higher" else 1
        figure = math.inf if place.ranked_as is None else sign * place.ranked_as
        return (figure, place.lost) if self.has_worst else (place.lost, figure)

    def set_against(self, top: Scorecard, card: Scorecard, place: Place) -> None:
        """Set a side's decision. Lost coverage counts against whichever of the two lost it."""
        place.paired, place.decision = self._decide(self._compare(top, card))
        own = {_key(row): row for row in card.rows}
        pairs = [(row, own[_key(row)]) for row in top.rows if _key(row) in own]
        place.loses_coverage = coverage_in(pairs, "once", top.rows, self._widening) == "worse"
        if place.loses_coverage:
            place.decision = "worse"
        elif lost_by([(row, tops) for tops, row in pairs], self.metric):
            is_worse = self.has_worst and self._decide(self._compare(self._at_worst(top), card))[1] == "worse"
            place.decision = "worse" if is_worse else "unclear"

    def _compare(self, top: Scorecard, card: Scorecard) -> Comparison:
        only = {"metrics": {self.metric: self.options} if self.metric else {}}
        aggregates = {self.metric: self._aggregate} if self._aggregate else {}
        return compare(top.model_copy(update=only), card.model_copy(update=only), aggregates)

    def _decide(self, comparison: Comparison) -> tuple[Paired | None, Decision]:
        """The top side was picked for its figure, luck included, so the interval must hold for any pair."""
        change = next(iter(comparison.metrics), None)
        if change is None or (move := change.paired) is None:
            return None, "unclear"
        if move.low is None or move.high is None:
            return move, change.decision or "unclear"
        if move.could_hide is not None:  # no case moved, so there was no luck to pick
            return move, change.decision or "unclear"
        more, end = (move.high - move.low) / 2 * (self._widening - 1), 1.0 if self.fraction else math.inf
        ends = {"low": steady(max(-end, move.low - more)), "high": steady(min(end, move.high + more))}
        move = move.model_copy(update=ends)
        return move, decide(move, self.options, lost=change.lost)

    def _scores(self, rows: Sequence[Row]) -> list[Score]:
        return [score for row in rows if (score := score_of(row, self.metric)) is not None]

    def _figure(self, scores: list[Score]) -> float | None:
        if not scores:
            return None
        value = self._aggregate(scores) if self._aggregate else math.fsum(x / len(scores) for x in scores)
        return None if value is None else steady(value)

    def _is_lost(self, row: Row) -> bool:
        """A metric that does not apply on one side, and does on another, is lost too: the app abstained."""
        should_have = row.status != "scored" or self.metric in row.failed or _key(row) in self._seen
        return should_have and score_of(row, self.metric) is None

    def _worst(self, row: Row) -> Score:
        if self._aggregate is None:
            return Score(self.options.better == "lower")
        counts = [score.counts for score in self._seen.get(_key(row), ())]
        positives = max((hits + misses for hits, _, misses in counts), default=0)
        return Score(0, (0, max([1, *(false_alarms for _, false_alarms, _ in counts)]), positives))

    def _at_worst(self, card: Scorecard) -> Scorecard:
        def filled(row: Row) -> Row:
            worst = self._worst(row)
            scoring = {"scores": {self.metric: worst}, "counts": {self.metric: list(worst.counts)}}
            return row.model_copy(update={"status": "scored", **scoring})

        return card.model_copy(update={"rows": [filled(r) if self._is_lost(r) else r for r in card.rows]})
