"""A scorecard's figures, derived from its rows."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from harness.errors import UsageError
from harness.suites.metric import Aggregate, Score
from harness.suites.outputs.plain import steady
from harness.suites.results.scorecard import Figure, Row, Scorecard


def score_of(row: Row, metric: str) -> Score | None:
    """Return a row's score for a metric, if it has one."""
    value = row.scores.get(metric) if row.status == "scored" else None
    return None if value is None else Score(value, row.counts.get(metric, ()))


def fill_figures(card: Scorecard, aggregates: Mapping[str, Aggregate]) -> None:
    """Set a scorecard's figures, overall and by tag. A pending metric gets none."""
    pending = card.pending
    names = [name for name in card.metrics if name not in pending]
    tagged = defaultdict(list)
    for row in card.rows:
        for tag in set(row.tags):
            tagged[tag].append(row)

    def figures(rows: list[Row]) -> dict[str, Figure]:
        return {name: _figure(rows, name, aggregates.get(name)) for name in names}

    card.figures = figures(card.rows)
    card.by_tag = {tag: figures(tagged[tag]) for tag in sorted(tagged)}


def _figure(rows: Iterable[Row], metric: str, aggregate: Aggregate | None) -> Figure:
    scores = [score for row in rows if (score := score_of(row, metric)) is not None]
    if not scores:
        return Figure(value=None, scored=0)
    try:
        value = aggregate(list(scores)) if aggregate else math.fsum(score / len(scores) for score in scores)
        finite = value is not None and math.isfinite(value)
    except Exception as error:
        raise UsageError(
            f"The aggregate of {metric} raised {type(error).__name__}: {error}. "
            "It takes the list of scores, and gives a number or None."
        ) from None
    return Figure(value=steady(float(value or 0)) if finite else None, scored=len(scores))
