"""The app's calls, tokens, cost and latency, apart from those of its judges."""

from collections.abc import Sequence

from harness.gate.receipt import Spending, total_cost
from harness.report import display
from harness.suites.results.scorecard import Row, Usage
from harness.suites.results.usage import apps_part

USED_AGAIN = "replies used again"
_JUDGES_COST = "judge's cost"
_WITH_JUDGE = "cost with the judge"


def judges_cost(rows: Sequence[Row]) -> tuple[float, int]:
    """Return the USD of the judges' priced calls, and the number of their others."""
    parts = _judges_parts(rows)
    return sum(part.cost for part in parts), sum(part.unpriced for part in parts)


def judges_calls(rows: Sequence[Row]) -> int:
    """Return how many calls the judges made."""
    return sum(part.calls for part in _judges_parts(rows))


def _judges_parts(rows: Sequence[Row]) -> list[Usage]:
    return [row.judge for row in rows if row.judge]


def is_split(rows: Sequence[Row]) -> bool:
    """Return whether every row tells its judges' usage from the app's."""
    return all(row.judge is not None or not row.calls for row in rows)


def has_judge(rows: Sequence[Row]) -> bool:
    """Return whether a metric is known to make calls in these rows."""
    return any(row.pending or (row.judge and row.judge.calls) for row in rows)


def usage_json(rows: Sequence[Row]) -> dict[str, float | None]:
    """Return the judges' parts of a suite's `calls` and `cost`. None is unknown."""
    if not is_split(rows):
        return {"judge_calls": None, "judge_cost": None}
    cost, unpriced = judges_cost(rows)
    return {"judge_calls": judges_calls(rows), "judge_cost": None if unpriced else float(cost)}


def usage_facts(rows: Sequence[Row], others: Sequence[Row]) -> dict[str, str]:
    """Return one side's usage by label. A label means the same for the `others`, if they have it too."""
    rows, others = _with_split_of(rows, others), _with_split_of(others, rows)
    if not has_judge([*rows, *others]):
        return _amounts(rows)
    total = {_WITH_JUDGE: display.cost(*total_cost(rows))}
    if not is_split(rows):
        return total
    facts = _amounts([apps_part(row) for row in rows])
    if any(row.pending for row in rows):  # the cases that are left would understate it
        return facts | {_JUDGES_COST: "pending"}
    facts["judge's calls"] = f"{judges_calls(rows):,}"
    facts[_JUDGES_COST] = display.cost(*judges_cost(rows))
    if not is_split(others):
        facts |= total
    return facts


def _amounts(rows: Sequence[Row]) -> dict[str, str]:
    return {
        "calls": f"{sum(row.calls for row in rows):,}",
        USED_AGAIN: f"{sum(row.repeats for row in rows):,}",
        "tokens": display.tokens(rows),
        "cost": display.cost(*total_cost(rows)),
        "recorded latency": f"{sum(row.seconds for row in rows):,.1f} s",
    }


def _with_split_of(rows: Sequence[Row], others: Sequence[Row]) -> Sequence[Row]:
    """Give a row that has only totals the judges' part of a row that made the very same calls."""
    if is_split(rows):
        return rows
    known = {(row.calls, *row.recordings): row.judge for row in others if row.judge and not row.pending}
    return [
        row.model_copy(update={"judge": row.judge or known.get((row.calls, *row.recordings))}) for row in rows
    ]


def case_usage(row: Row, other: Row | None = None) -> str:
    """Return what one case used, in a line. `other` is the row that it is shown beside."""
    app = apps_part(row)
    words = (
        f"{display.count(app.calls, 'call')}, {display.tokens([app])} tokens, "
        f"cost {display.cost(*total_cost([app]))}, {app.seconds:,.1f} s"
    )
    if row.pending:
        return f"{words}; the judge is pending"
    if has_judge([row]):
        return f"{words}; the judge: {_calls_and_cost(judges_calls([row]), *judges_cost([row]))}"
    if other and has_judge([other]) and not is_split([row]):
        return f"{words}, the judge included"
    return words


def spending_split(spent: Spending) -> str:
    """Return the sentences that follow a live run's total, if a judge had a part in it."""
    if not spent.judge_calls:
        return ""
    if spent.unpriced == spent.calls:  # the total has said that the cost is unknown
        return f" The judge sent {spent.judge_calls:,} of them."
    cost = max(0.0, round(spent.cost - spent.judge_cost, 9))
    app = _calls_and_cost(spent.calls - spent.judge_calls, cost, spent.unpriced - spent.judge_unpriced)
    judge = _calls_and_cost(spent.judge_calls, spent.judge_cost, spent.judge_unpriced)
    return f" The app: {app}. The judge: {judge}."


def _calls_and_cost(calls: int, cost: float, unpriced: int) -> str:
    return f"{display.count(calls, 'call')}, cost {display.cost(cost, unpriced)}"
