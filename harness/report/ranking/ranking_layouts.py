"""Lay out a ranking for the terminal, in Markdown and as JSON."""

from collections.abc import Iterator
from typing import Any

from harness.report import display, markdown_escape
from harness.report.markdown_escape import code, prose
from harness.report.ranking import Place, Ranking, ranking_words


def terminal_lines(ranking: Ranking) -> Iterator[str]:
    """Yield the title, the table and its notes."""
    rows = ranking_words.rows(ranking)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield f"{ranking_words.title(ranking)}:"
    yield from ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield from (f"  {note}" for note in ranking_words.notes(ranking))


def markdown_blocks(ranking: Ranking, most: int) -> Iterator[str]:
    """Yield a heading, the table's first `most` sides, and its notes."""
    head, *rows = ranking_words.rows(ranking)
    # Two dollar signs can open a formula.
    lines = [[rank, code(name), *(cell.replace("$", "\\$") for cell in rest)] for rank, name, *rest in rows]
    yield f"### {prose(ranking_words.title(ranking))}"
    yield markdown_escape.table([prose(cell) for cell in head], lines[:most])
    if len(lines) > most:
        yield f"Not shown: {display.count(len(lines) - most, 'variant')}."
    yield prose(" ".join(ranking_words.notes(ranking)), 2000)


def as_json(ranking: Ranking) -> dict[str, Any]:
    """Return an item of `rankings`."""
    return {
        "name": ranking.name,
        "metric": ranking.metric,
        "better": ranking.options.better,
        "same_cases": ranking.same_cases,
        "shared_cases": ranking.shared,
        "left_out": ranking.left_out,
        "rows": [_place_json(place) for place in ranking.places],
    }


def _place_json(place: Place) -> dict[str, Any]:
    low, high = place.interval or (None, None)
    judge_cost, judge_unpriced = place.judge_cost or (0.0, 0)
    return {
        "rank": place.rank,
        "name": place.name,
        "value": place.value,
        "low": low,
        "high": high,
        "ranked_as": place.ranked_as,
        "cases": place.cases,
        "covered": place.covered,
        "scored": place.scored,
        "draws": place.draws,
        "lost": place.lost,
        "cost": None if place.unpriced or judge_unpriced else place.cost + judge_cost,
        "judge_cost": judge_cost if place.judge_cost and not judge_unpriced else None,
        "unpriced": place.unpriced + judge_unpriced,
        "seconds_per_case": place.seconds,
        "decision": place.decision,
        "loses_coverage": place.loses_coverage,
        "paired": place.paired and place.paired.model_dump(),
    }
