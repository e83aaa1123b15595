"""`harness diff`: comparing two stored scorecards, or ranking any number."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from harness.cli.options import AsJson, open_cassettes, say, say_json
from harness.cli.parser import Argument, Option
from harness.errors import UsageError
from harness.gate import stored
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.report import display, json_output, terminal
from harness.report.ranking import common_metrics, rank, ranking_layouts
from harness.settings import Project


def diff(
    root: Path,
    sides: Annotated[
        list[str], Argument(metavar="SIDE", help="A suite, a git revision, REV:SUITE or a result file.")
    ],
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The metric that leads (default: the first).")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two baselines or results, or rank more, or a suite's variants. Runs nothing."""
    project = open_cassettes(root).project
    if len(sides) == 2:
        _compare(project, sides[0], sides[1], metric, as_json)
    else:
        _rank(project, sides, metric, as_json)


def _compare(project: Project, one: str, other: str, metric: str | None, as_json: bool) -> None:
    suites, alone = stored.diff(project, one, other)
    decided = [[each.name for each in suite.comparison.metrics if each.decision] for suite in suites]
    _check_metric(metric, decided)
    for suite, names in zip(suites, decided, strict=True):
        if metric in names:
            suite.comparison.lead = metric
    job = Job.new()
    receipt = Receipt(id=job.id, command="diff", version="", started=job.started, suites=suites)
    if as_json:
        say_json({"suites": json_output.check_json(receipt)["suites"], "only_in": alone})
    else:
        say(f"Before: {one}. After: {other}.\n\n{terminal.render(receipt, advice=False)}")
        say(
            "".join(
                f"\nOnly in {side}: {display.listed(names, 20)}" for side, names in alone.items() if names
            )
        )


def _rank(project: Project, sides: list[str], metric: str | None, as_json: bool) -> None:
    groups = stored.rivals(project, sides)
    tables = [(group, common_metrics(list(group.values()))) for group in groups if len(group) > 1]
    if not tables:
        raise UsageError(
            f"There is nothing to rank in {display.listed(sides)}. Name a suite that has variants, or "
            "several sides, as in: harness diff main HEAD"
        )
    _check_metric(metric, (names for _, names in tables))
    rankings = [rank(group, metric) for group, names in tables if metric is None or metric in names]
    ranked = {place.name for ranking in rankings for place in ranking.places}
    others = [name for group in groups for name in group if name not in ranked]
    if as_json:
        say_json({"rankings": list(map(ranking_layouts.as_json, rankings)), "not_ranked": others})
    else:
        rest = [f"Not ranked: {display.listed(others, 20)}"] if others else []
        say(terminal.joined([*map(ranking_layouts.terminal_lines, rankings), rest]))


def _check_metric(metric: str | None, choices: Iterable[list[str]]) -> None:
    known = list(dict.fromkeys(name for names in choices for name in names))
    if metric is not None and metric not in known:
        raise UsageError(
            f"--metric {metric}: the sides cannot be compared on it. "
            f"They can on: {display.listed(known, 20) or 'no metric'}."
        )
