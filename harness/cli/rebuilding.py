"""`harness rebuild`: record into a stage, and decide on the change."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Literal

from harness.baselines import staging
from harness.cli.committing import refuse_to_send_markers, writing_in_merge
from harness.cli.options import (
    AsJson,
    Budget,
    Keyword,
    MaxCalls,
    MaxUnpriced,
    Workers,
    limits,
    open_cassettes,
    say,
    say_json,
)
from harness.cli.parser import Argument, Option
from harness.cli.planning import show_plan
from harness.cli.recording import record_and_prove, show, with_stops
from harness.decide.decision import may_be_worse
from harness.decide.statistics import MIN_PAIRS
from harness.decide.until_clear import Asking
from harness.errors import UsageError
from harness.gate.comparison import Comparison, MetricChange
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.host.clock import real_time
from harness.report import display, json_output
from harness.report.metric_rows import unconfirmed_words
from harness.report.notes.next_steps import accept_command
from harness.store.cassettes import Cassettes
from harness.store.takes import timestamp
from harness.upkeep.accept import newly_unscored

_STALE_SECONDS = 24 * 3600


def rebuild(
    root: Path,
    suite: Annotated[str, Argument(metavar="SUITE")],
    workers: Workers = None,
    keyword: Keyword = None,
    budget: Budget = None,
    max_calls: MaxCalls = None,
    max_unpriced: MaxUnpriced = None,
    fresh: Annotated[bool, Option("--fresh", help="Ask the model again for every request.")] = False,
    until_clear: Annotated[
        bool, Option("--until-clear", help="Ask in a random order, and stop once the decision is clear.")
    ] = False,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The metric that decides (default: the first).")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Chooses the order for --until-clear.")] = 0,
    fail_on: Annotated[
        Literal["worse"] | None,
        Option(help="Exit 1 if the coverage or any metric is worse. --metric names one."),
    ] = None,
    as_json: AsJson = False,
    plan: Annotated[bool, Option("--plan", help="Say what it would cost, and spend nothing.")] = False,
    discard: Annotated[bool, Option("--discard", help="Drop the rebuild's new recordings.")] = False,
) -> None:
    """Record a changed prompt or model, and compare old with new. Nothing counts until `accept`."""
    cassettes, name = open_cassettes(root), suite.partition(".")[0]
    project = cassettes.project
    if not name or (discard and (plan or fresh or until_clear)):
        raise UsageError("Name a suite, and give --discard without --plan, --fresh or --until-clear.")
    if (plan or discard) and (as_json or fail_on):
        raise UsageError(
            "--json and --fail-on are for a run's decision. Leave them out with --plan or --discard."
        )
    if until_clear and keyword:
        raise UsageError("--until-clear draws from the whole suite, so it takes no -k.")
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        with writing_in_merge(project) as merge:
            existed = project.stage(name).exists()
            if discard:
                staging.discard(project, name)
                return say(f"Dropped the rebuild of {name}." if existed else f"{name} has no rebuild.")
            stage = staging.read_stage(project, name)
            if stage and stage.fresh:
                say(
                    "Going on with the last rebuild, which was --fresh. To start over, use --discard.",
                    err=True,
                )
            elif stage and fresh and fail_on:
                drop = display.command("rebuild", name, "--discard")
                raise UsageError(
                    f"{name} has a rebuild, whose replies would not be asked for again. Drop it:  {drop}"
                )
            fresh = fresh or bool(stage and stage.fresh)
            settings = limits(budget, max_calls, max_unpriced)
            job = Job.new(only=suite, keyword=keyword, settings=settings, stages={name: fresh})
            refuse_to_send_markers("rebuild", cassettes, job, merge)
            if plan:
                return show_plan(cassettes, job, workers)
            earlier = stage.asking if stage and stage.asking else Asking()
            asking = Asking(
                lead=metric or earlier.lead,
                until_clear=until_clear,
                seed=seed,
                only_for_worse=bool(fail_on and not metric),
                is_open=until_clear,
                stops={variant: cases for variant, cases in earlier.stops.items() if not job.covers(variant)},
            )
            job.asking = {name: asking} if until_clear or asking.lead or asking.stops else {}
            receipt = _stage(cassettes, job, workers)
        code = show(cassettes, receipt, _next_steps(cassettes, job, receipt))
        if fail_on and not code:
            code = _fail_on_worse(receipt, metric) or (fresh and _fail_if_stale(cassettes, name)) or 0
    if as_json:
        say_json(json_output.check_json(receipt) | {"exit_code": code, "sent": receipt.spending.model_dump()})
    sys.exit(code)


def _stage(cassettes: Cassettes, job: Job, workers: str | None) -> Receipt:
    project, [(name, fresh)] = cassettes.project, job.stages.items()
    earlier = staging.read_stage(project, name)
    staging.write_stage(project, name, fresh=fresh, asking=job.asking.get(name))
    try:
        receipt = record_and_prove("rebuild", cassettes, job, workers)
    finally:
        if not earlier and not any(project.stage(name).rglob("*.json")):
            staging.discard(project, name)
    if earlier and receipt.exit_code == 2:  # a mistyped option must not stay with the stage
        staging.write_stage(project, name, fresh=fresh, asking=earlier.asking)
    elif project.stage(name).exists():  # again, since a secret may have been taken out of its baselines
        asking = with_stops(job.asking[name], receipt) if job.asking else None
        staging.write_stage(project, name, fresh=fresh, asking=asking)
    return receipt


def _next_steps(cassettes: Cassettes, job: Job, receipt: Receipt) -> str:
    [(name, fresh)] = job.stages.items()
    if (stage := staging.read_stage(cassettes.project, name)) is None:
        words = "Every request has its recording already, so there is nothing to rebuild."
        if any(suite.is_in_conflict for suite in receipt.suites):
            words += f"\nSettle the baseline:  {display.command('accept', name, '--reason', '...')}"
        return words
    drift = "If the code is unchanged, this is how far the model alone moves each metric.\n" if fresh else ""
    if stage.asking and stage.asking.stops:
        step = f"To accept it, first ask for the other cases:  {display.command('rebuild', name)}"
    elif any(suite.breaches for suite in receipt.suites):
        step = "It cannot be accepted while a metric is past its limit."
    else:
        lost = any(map(newly_unscored, receipt.suites))
        step = f"Keep the rebuild:  {accept_command(name, lost=lost)}"
    look = f"See each case:  {display.command('report', name, '--staged')}"
    return f"{drift}{look}\n{step}\nOr drop it:  {display.command('rebuild', name, '--discard')}"


def _fail_on_worse(receipt: Receipt, only: str | None) -> int:
    """A run that could not have come out worse must not pass for one that did not."""
    worse, undecided, unconfirmed = [], [], []
    for suite in receipt.suites:
        metrics = [each for each in suite.comparison.metrics if each.paired and only in (None, each.name)]
        sides = [(f" against {parent.ref}", parent.comparison) for parent in suite.parents]
        if not any(parent.stands_in for parent in suite.parents):
            sides.insert(0, ("", suite.comparison))
        for against, comparison in sides:
            worse += [f"{suite.name} {what}{against}" for what in _worse_in(comparison, only)]
            unconfirmed += [f"{suite.name} {what}{against}" for what in _unconfirmed_in(comparison, only)]
        if not any(_could_tell(each, len(suite.card.rows)) for each in metrics):
            undecided.append(suite.name)
    if worse:
        say(f"\nFailed, since these are worse: {display.listed(worse, 20)}.")
    elif unconfirmed:
        say(f"\nNo verdict: {unconfirmed_words(unconfirmed)}")
    elif undecided:
        lacking = (
            f"a metric that most cases, and {MIN_PAIRS} or more, have a score for, now and in the baseline"
        )
        say(f"\nNo verdict: --fail-on worse needs {lacking}. There is none in {display.listed(undecided)}.")
    return 1 if worse else 3 if undecided or unconfirmed else 0


def _worse_in(comparison: Comparison, only: str | None) -> list[str]:
    metrics = [each for each in comparison.metrics if each.paired and only in (None, each.name)]
    worse = [each.name for each in metrics if each.decision == "worse"]
    return ["coverage", *worse] if comparison.loses_coverage else worse


def _unconfirmed_in(comparison: Comparison, only: str | None) -> list[str]:
    metrics = [each for each in comparison.metrics if only in (None, each.name)]
    fallen = [each.name for each in metrics if may_be_worse(each.paired, each.options)]
    return ["coverage", *fallen] if comparison.may_lose_coverage else fallen


def _could_tell(metric: MetricChange, cases: int) -> bool:
    compared = metric.paired.n if metric.paired else 0
    is_enough = compared >= MIN_PAIRS or (compared == cases and metric.decision == "same")
    return is_enough and metric.lost < compared


def _fail_if_stale(cassettes: Cassettes, suite: str) -> int:
    """A stage that is resumed says how the model was when it was asked."""
    staged = cassettes.folder(cassettes.project.stage(suite), suite)
    oldest = min((take.recorded_at for found in staged for take in found.recording.takes), default=None)
    if oldest is None or oldest > timestamp(real_time() - _STALE_SECONDS):
        return 0
    drop = display.command("rebuild", suite, "--discard")
    say(f"\nNo verdict: the rebuild has replies from {oldest[:10]}. To ask the model now, drop it:  {drop}")
    return 3
