"""`harness record`, and the live run and proof that `rebuild` shares with it."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

from harness.cli.committing import refuse_to_send_markers, say_what_git_ignores, writing_in_merge
from harness.cli.options import (
    Budget,
    Keyword,
    MaxCalls,
    MaxUnpriced,
    SuiteName,
    Workers,
    limits,
    open_cassettes,
    say,
)
from harness.cli.parser import Option
from harness.decide.until_clear import Asking
from harness.gate.job import Job
from harness.gate.receipt import Receipt, SuiteResult
from harness.jobs.driver import drive
from harness.jobs.proving import run_proof
from harness.jobs.sweeping import name_stand_ins
from harness.proof.unproved import NOT_PROVED, Unproved
from harness.recording.restarts import OUTDATED, Restarts
from harness.report import display, terminal
from harness.report.destinations import publish
from harness.report.judges.usage import spending_split
from harness.store.cassettes import Cassettes
from harness.suites.results.result import CaseResult
from harness.traces.kept import has_traces
from harness.traces.serving.reproduction import reproduction_report

_MOST_PASSES = 5  # an import, a fixture, a case and its variant may each need one more


def record(
    root: Path,
    suite: SuiteName = None,
    workers: Workers = None,
    keyword: Keyword = None,
    budget: Budget = None,
    max_calls: MaxCalls = None,
    max_unpriced: MaxUnpriced = None,
    offline: Annotated[
        bool, Option("--offline", help="Send nothing: answer from imported traces, or else give no verdict.")
    ] = False,
) -> None:
    """Call the model for each request with no recording, and check that a replay matches."""
    cassettes = open_cassettes(root)
    with writing_in_merge(cassettes.project) as merge:
        settings = limits(budget, max_calls, max_unpriced)
        job = Job.new(only=suite, keyword=keyword, settings=settings, offline=offline)
        refuse_to_send_markers("record", cassettes, job, merge)
        receipt = record_and_prove("record", cassettes, job, workers)
    code = show(cassettes, receipt)
    if has_traces(cassettes.project):
        say(reproduction_report(cassettes, receipt))
    if offline and any(problem.kind == "miss" for problem in receipt.all_problems()):
        say(f"\nTo pay for what the traces lack:  {display.command('record', *filter(None, [suite]))}")
    sys.exit(code)


def _record(command: str, cassettes: Cassettes, job: Job, workers: str | None) -> Receipt:
    """Run the job, and again while a case has to start afresh. What is recorded by then is replayed."""
    restarts, again = Restarts(cassettes.project, job.id), set[str]()
    if job.sends:
        restarts.ask(Unproved(cassettes, job).effects_to_send_again())
    # A worker takes one case at a time, or some would run far ahead of their turn.
    in_turn = any(asking.until_clear for asking in job.asking.values())
    options = ["--maxschedchunk=1", *(["--dist=load"] if workers else [])] if in_turn else []
    for passes_left in reversed(range(_MOST_PASSES)):
        # Each worker sets up its own fixtures, and one recording cannot stand for them all.
        workers = "0" if restarts.has_shared else workers
        receipt = drive(command, cassettes, job, workers, options=options, needs_baselines=False)
        results = receipt.results
        again |= {_name(result) for result in results if result.effects_ran_again}
        restarted = {_name(r) for r in results if any(p.kind == "restart" for p in r.problems)}
        if not restarted or not passes_left:
            break
        if outdated := {_name(r) for r in results if any(p.message == OUTDATED for p in r.problems)}:
            say(f"{OUTDATED} So these ask the model again: {display.listed(sorted(outdated))}.", err=True)
        restarted -= outdated
        again |= restarted
        if unproved := {_name(r) for r in results if any(p.message == NOT_PROVED for p in r.problems)}:
            say(f"{NOT_PROVED} So they run live again in: {display.listed(sorted(unproved))}.", err=True)
        restarted -= unproved
        if restarted:
            say(
                "These need a new service call, so all of their service calls run live again: "
                f"{display.listed(sorted(restarted))}. Model calls that stay the same are reused.",
                err=True,
            )
    if again:
        say(f"Service calls ran live again in: {display.listed(sorted(again), 20)}.\n")
    if restarts.has_shared and (job.only or job.keyword):
        when = "Once this rebuild is accepted, run" if job.stages else "Run"
        say(f"Other tests may share that import or fixture. {when} `harness record` for all of them.\n")
    return receipt


def _name(result: CaseResult) -> str:
    if result.test:
        return result.test.id
    return f"{result.suite} {result.case}" if result.suite else "an import or a shared fixture"


def record_and_prove(command: str, cassettes: Cassettes, job: Job, workers: str | None) -> Receipt:
    """Run a job live, and then its proof."""
    live = job.model_copy(update={"mode": "live", "is_proved": True})
    try:
        receipt = _record(command, cassettes, live, workers)
    finally:
        shutil.rmtree(cassettes.project.scratch("locks"), ignore_errors=True)
    live.asking = {suite: with_stops(asking, receipt) for suite, asking in job.asking.items()}
    if not receipt.all_problems() and len(_broken(receipt)) < len(receipt.suites) + bool(receipt.tests):
        say("Checking that a replay gives the same results.", err=True)
        Unproved(cassettes, live).after_proof(receipt, run_proof(cassettes, live, receipt))
        name_stand_ins(Cassettes(cassettes.project, job.stages), receipt)
    return receipt


def _broken(receipt: Receipt) -> list[str]:
    """Return a sentence for each suite, and one for the marked tests, that came to nothing but exceptions."""
    found = [
        f"{display.one_line(suite.name)} raised {_exceptions(suite)}, and no case has a score."
        for suite in receipt.suites
        if suite.is_broken
    ]
    ran = [test for test in receipt.tests if test.outcome != "skipped"]
    if ran and all(test.outcome == "failed" and not test.calls for test in ran):
        found.append("no marked test got as far as a call.")
    return found


def _exceptions(suite: SuiteResult) -> str:
    return display.listed(sorted({row.raised for row in suite.card.rows if row.raised}))


def with_stops(asking: Asking, receipt: Receipt) -> Asking:
    """Return how a stage was asked, with where this run stopped."""
    stops = {suite.name: suite.selected for suite in receipt.manifest.suites if suite.looks == "stopped"}
    return asking.model_copy(update={"stops": asking.stops | stops, "is_open": False})


def show(cassettes: Cassettes, receipt: Receipt, last: str = "") -> int:
    """Print what a live run came to, with `last` if all went well, and return its exit code."""
    publish(receipt, cassettes)
    problems, spent = receipt.all_problems(), receipt.spending
    broken = [] if problems else _broken(receipt)
    say(terminal.render(receipt, advice=False))
    if receipt.exit_code != 2:
        cost = display.cost(spent.cost, spent.unpriced)
        say(
            f"\nSent {display.count(spent.calls, 'call')}, cost {cost}.{spending_split(spent)}"
            if spent.calls
            else "\nSent no calls."
        )
    say_what_git_ignores(cassettes.project)
    if problems:
        say(_after_problems(receipt))
        return receipt.exit_code
    say("\n".join(f"Failed: {words}" for words in broken))
    next_steps = last if last and not broken else terminal.advice_text(receipt)
    if next_steps:
        say(f"\n{next_steps}")
    return 1 if broken else 0


def _after_problems(receipt: Receipt) -> str:
    """Return when to run the command again, unless its problems say so themselves."""
    kinds, again = {problem.kind for problem in receipt.all_problems()}, f"`harness {receipt.command}` again"
    if "outage" in kinds:
        causes = {problem.cause for problem in receipt.all_problems()}
        if "auth" in causes:
            return f"The API key is missing or was refused. Set it, and run {again}."
        if "model_not_found" in causes:
            return f"The model was not found. Check its name and the server's address, and run {again}."
        return f"Run {again} when the provider answers: it asks only for what failed."
    if "unstable" in kinds:
        return f"Replay did not match the recording run. Mend that, then run {again}."
    return ""
