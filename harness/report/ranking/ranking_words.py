"""A ranking as plain text, in the words that every report uses. Each report escapes and lays them out."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.report import display
from harness.report.metric_rows import unmoved_words
from harness.report.ranking import Place, Ranking


class Cells(NamedTuple):
    """One line of the table. What does not apply is empty."""

    rank: str
    name: str
    value: str
    interval: str
    ranked_as: str
    coverage: str
    cost: str
    judge_cost: str
    latency: str
    move: str
    decision: str


def title(ranking: Ranking) -> str:
    """Return what is ranked, and by what."""
    lower = " (lower is better)" if ranking.options.better == "lower" else ""
    return f"{display.one_line(ranking.name)}, ranked by {_metric(ranking) or 'coverage'}{lower}"


def head(ranking: Ranking) -> Cells:
    """Return the names of the columns."""
    return Cells(
        rank="rank",
        name="name",
        value=_metric(ranking),
        interval="95% interval",
        ranked_as="ranked as",
        coverage="coverage",
        cost="cost with the judge" if ranking.includes_judge else "cost",
        judge_cost="judge's cost",
        latency="latency a case",
        move="against the top",
        decision="decision",
    )


def cells(ranking: Ranking, place: Place) -> Cells:
    """Return a side's line."""

    def shown(number: float | None) -> str:
        return display.value(number, ranking.fraction) if ranking.metric else ""

    interval = " to ".join(map(shown, place.interval or ()))
    if not interval and ranking.has_code and place.value is not None:
        interval = "too few groups" if place.draws < place.scored else "too few cases"
    if interval and place.draws < place.scored:
        interval += f" ({display.count(place.draws, 'group')})"
    return Cells(
        rank=str(place.rank),
        name=display.one_line(place.name, 80),
        value=shown(place.value) + (f" (of {place.scored:,})" if 0 < place.scored < place.covered else ""),
        interval=interval,
        ranked_as=shown(place.ranked_as) if place.ranked_as != place.value else "",
        coverage=f"{place.covered:,}/{place.cases:,}",
        cost="unknown" if place.unpriced and not place.cost else _cost(place),
        judge_cost=display.cost(*place.judge_cost) if place.judge_cost else "",
        latency="unknown" if place.seconds is None else _latency(place.seconds),
        move=_move(ranking, place),
        decision="worse: loses coverage" if place.loses_coverage else place.decision or "top",
    )


def rows(ranking: Ranking) -> list[tuple[str, ...]]:
    """Return the header and the sides, without the columns that are empty."""
    lines = [head(ranking), *(cells(ranking, place) for place in ranking.places)]
    return list(zip(*(column for column in zip(*lines, strict=True) if any(column[1:])), strict=True))


def notes(ranking: Ranking) -> Iterator[str]:
    """Yield what the table does and does not show, in sentences."""
    top, *others = ranking.places
    if rivals := [place.name for place in others if place.decision != "worse"]:
        yield f"The evidence does not put {display.one_line(top.name, 80)} ahead of {display.listed(rivals)}."
    if not ranking.shared:
        yield "They have no case in common, so their figures cannot be compared."
    elif not ranking.same_cases:
        how = "ranked on" if ranking.has_code else "ranked by their own figures, and share"
        yield f"Their cases differ. They are {how} the {display.count(ranking.shared, 'case')} that all have."
    if ranking.metric and any(place.lost for place in ranking.places):
        if ranking.has_worst:
            yield "For the rank, a case that lost its score counts as the worst score."
        else:
            yield "This metric has no worst score to give a lost case, so those that lost fewer rank first."
    if ranking.has_code and any(map(_shares_replies, ranking.places)):
        yield "Cases that share a reply count as one."
    if not ranking.has_code:
        yield "The aggregate is your own code, which a scorecard does not hold, so there are no intervals."
    if ranking.left_out:
        yield f"Left out, with no verdict on all their cases: {display.listed(ranking.left_out)}."


def _shares_replies(place: Place) -> bool:
    return place.draws < place.scored or (place.paired is not None and place.paired.draws < place.paired.n)


def _metric(ranking: Ranking) -> str:
    return display.one_line(ranking.metric or "", 60)


def _cost(place: Place) -> str:
    return ("over " if place.unpriced else "") + display.money(place.cost)


def _latency(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def _move(ranking: Ranking, place: Place) -> str:
    if (paired := place.paired) is None or paired.delta is None:
        return ""
    if paired.could_hide is not None or paired.low == paired.high == 0:
        return unmoved_words(paired, ranking.fraction)
    move = display.move(paired.delta, ranking.fraction) + (" pts" if ranking.fraction else "")
    draws = display.count(paired.draws, "group") if paired.draws < paired.n else ""
    if paired.low is None or paired.high is None:
        return f"{move} (only {draws})" if draws else f"{move} (too few cases)"
    low, high = (display.move(end, ranking.fraction) for end in (paired.low, paired.high))
    return f"{move} ({low} to {high}, {draws})" if draws else f"{move} ({low} to {high})"
