"""The commands that spend money: record and rebuild."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

from harness.capture import gateways
from harness.capture.restarts import OUTDATED, Restarts
from harness.cli.driver import drive
from harness.cli.options import (
    Budget,
    Keyword,
    MaxCalls,
    MaxUnpriced,
    SuiteName,
    Workers,
    open_cassettes,
    say,
)
from harness.cli.parser import Argument, Option
from harness.cli.proving import run_again
from harness.errors import UsageError
from harness.gate import staging
from harness.gate.job import Job
from harness.gate.journal import writing
from harness.gate.plan import calls_before, planned_costs, with_effects
from harness.gate.proof import prove
from harness.gate.receipt import Receipt
from harness.report import display, terminal
from harness.report.destinations import publish
from harness.store.cassettes import Cassettes
from harness.suites.result import CaseResult

_MOST_PASSES = 5  # an import, a fixture, a case and its variant may each need one more


def record(
    root: Path,
    suite: SuiteName = None,
    workers: Workers = None,
    keyword: Keyword = None,
    budget: Budget = None,
    max_calls: MaxCalls = None,
    max_unpriced: MaxUnpriced = None,
) -> None:
    """Call the model for what is missing, then prove that a replay gives the same."""
    cassettes = open_cassettes(root)
    with writing(cassettes.project):
        job = Job.new(only=suite, keyword=keyword, settings=_limits(budget, max_calls, max_unpriced))
        receipt = _record_and_prove("record", cassettes, job, workers)
    _show_and_exit(cassettes, receipt)


def _limits(budget: float | None, max_calls: int | None, max_unpriced: int | None) -> dict[str, float]:
    given = {"budget": budget, "max_calls": max_calls, "max_unpriced": max_unpriced}
    return {name: value for name, value in given.items() if value is not None}


def _record(command: str, cassettes: Cassettes, job: Job, workers: str | None) -> Receipt:
    """Run the job, and again while a case has to start afresh. What is recorded by then is replayed."""
    restarts, again = Restarts(cassettes.project, job.id), set[str]()
    for passes_left in reversed(range(_MOST_PASSES)):
        # Each worker sets up its own fixtures, and one recording cannot stand for them all.
        workers = "0" if restarts.has_shared else workers
        receipt = drive(command, cassettes, job, workers, hash_seed=1, needs_baselines=False)
        results = receipt.results
        again |= {_name(result) for result in results if result.effects_ran_again}
        restarted = {_name(r) for r in results if any(p.kind == "restart" for p in r.problems)}
        # What an own server answered before it proved to be the app must not stand.
        taken_for = {kind for result in results for kind in result.own_servers_taken_for}
        if "app" in taken_for:
            say(
                "A server that the tests start is taken for the app, and runs in replay. If it is only a "
                f"model, delete its note in {display.listed(gateways.notes(cassettes))}, and ask it with no "
                "other call under way.\n"
            )
        mistaken = taken_for == {"model", "app"}
        if not (restarted or mistaken) or not passes_left:
            break
        if outdated := {_name(r) for r in results if any(p.message == OUTDATED for p in r.problems)}:
            say(f"{OUTDATED} So these ask the model again: {display.listed(sorted(outdated))}.", err=True)
        restarted -= outdated
        again |= restarted
        if restarted:
            say(
                "A live effect must not follow a replayed write, so these start again with their effects "
                f"live: {display.listed(sorted(restarted))}. Model calls that stay the same are reused.",
                err=True,
            )
    if again:
        say(f"Effects that were recorded before ran live again in: {display.listed(sorted(again), 20)}.\n")
    if restarts.has_shared and (job.only or job.keyword):
        when = "Once this stage is accepted, run" if job.stages else "Run"
        say(f"Other tests may share that import or fixture. {when} `harness record` for all of them.\n")
    return receipt


def _name(result: CaseResult) -> str:
    if result.test:
        return result.test.id
    return f"{result.suite} {result.case}" if result.suite else "an import or a shared fixture"


def _record_and_prove(command: str, cassettes: Cassettes, job: Job, workers: str | None) -> Receipt:
    live = job.model_copy(update={"mode": "live", "is_proved": True})
    try:
        receipt = _record(command, cassettes, live, workers)
    finally:
        shutil.rmtree(cassettes.project.scratch("locks"), ignore_errors=True)
    if not receipt.all_problems():
        say("Proving it: a replay in reverse order, on another day, under another hash seed.", err=True)
        again = run_again(cassettes, live, receipt, hash_seed=2)
        # A live reply still holds the text that `redact` takes out, so a metric may score it otherwise.
        prove(receipt, again, scores=not cassettes.project.settings.redact)
    return receipt


def _show_and_exit(cassettes: Cassettes, receipt: Receipt, last: str = "") -> None:
    publish(receipt, cassettes)
    problems, spent = receipt.all_problems(), receipt.spending
    say(terminal.render(receipt, advice=not (problems or last)))
    if receipt.exit_code != 2:
        cost = display.cost(spent.cost, spent.unpriced)
        say(
            f"\nSent {display.count(spent.calls, 'call')}, cost {cost}."
            if spent.calls
            else "\nSent no calls."
        )
    if any(problem.kind == "outage" for problem in problems):
        say(f"Run `harness {receipt.command}` again when the provider answers: it asks only for what failed.")
    say("" if problems else last)
    sys.exit(receipt.exit_code if problems else 0)


def rebuild(
    root: Path,
    suite: Annotated[str, Argument(metavar="SUITE")],
    workers: Workers = None,
    keyword: Keyword = None,
    budget: Budget = None,
    max_calls: MaxCalls = None,
    max_unpriced: MaxUnpriced = None,
    fresh: Annotated[bool, Option("--fresh", help="Ask the model again for every request.")] = False,
    plan: Annotated[bool, Option("--plan", help="Say what it would cost, and spend nothing.")] = False,
    discard: Annotated[bool, Option("--discard", help="Drop the stage.")] = False,
) -> None:
    """Record into a stage, and show old against new. The gate stays as it is until `accept`."""
    cassettes, name = open_cassettes(root), suite.partition(".")[0]
    project = cassettes.project
    if not name or (discard and (plan or fresh)):
        raise UsageError("Name a suite, and give --discard without --plan or --fresh.")
    with writing(project):
        existed = project.stage(name).exists()
        if discard:
            staging.discard(project, name)
            return say(f"Dropped the stage of {name}." if existed else f"{name} has no stage.")
        stage = staging.read_stage(project, name)
        if stage and stage.fresh and not fresh:
            say("The stage is a fresh one, and goes on as one. To start over, use --discard.", err=True)
        fresh = fresh or bool(stage and stage.fresh)
        job = Job.new(
            only=suite,
            keyword=keyword,
            settings=_limits(budget, max_calls, max_unpriced),
            stages={name: fresh},
        )
        if plan:
            return _plan(cassettes, job, workers)
        staging.write_stage(project, name, fresh=fresh)
        try:
            receipt = _record_and_prove("rebuild", cassettes, job, workers)
        finally:
            if not existed and not any(project.stage(name).rglob("*.json")):
                staging.discard(project, name)
    if not project.stage(name).exists():
        return _show_and_exit(
            cassettes, receipt, "Every request has its recording already, so nothing is staged."
        )
    drift = "If the code is unchanged, this is how far the model alone moves each metric.\n" if fresh else ""
    promote, drop = (
        display.command("accept", name, "--reason", "..."),
        display.command("rebuild", name, "--discard"),
    )
    return _show_and_exit(cassettes, receipt, f"{drift}Promote the stage:  {promote}\nOr drop it:  {drop}")


def _plan(cassettes: Cassettes, job: Job, workers: str | None) -> None:
    """Replay, and count the requests that have no recording. What follows each is still unseen."""
    [(name, fresh)] = job.stages.items()
    replay = job.model_copy(update={"stages": {name: False}})
    receipt = drive("rebuild", cassettes, replay, workers, needs_baselines=False)
    problems = receipt.all_problems()
    if any(problem.kind not in ("miss", "error") for problem in problems):
        say(terminal.render(receipt))
        sys.exit(receipt.exit_code)
    costs = planned_costs(cassettes, receipt, name, fresh=fresh)
    known = [cost for cost in costs if cost is not None]
    price = f"about {display.money(sum(known))}" if known else "cost unknown"
    if 0 < len(known) < len(costs):
        price += f" and {len(costs) - len(known):,} at an unknown cost"
    if cases := with_effects(receipt, fresh=fresh):
        when = "will run live again" if fresh else "will run live again if a case needs a new one"
        say(f"The effects of {display.listed(cases, 20)} {when}, and may write to a real service.\n")
    if not costs:
        return say(f"{name}: 0 calls. Every request has its recording.")
    say(terminal.render(receipt, advice=False) + "\n" if problems else "")
    earlier = f" Those cases had {had:,} recordings." if (had := calls_before(receipt)) > len(costs) else ""
    return say(
        f"{name}: at least {display.count(len(costs), 'call')}, {price}. Nothing was sent.\n"
        f"That is a lower bound, since a call that follows a new reply cannot be seen yet.{earlier}"
    )
