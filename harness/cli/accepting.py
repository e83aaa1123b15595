"""The one command that moves a baseline."""

import sys
from pathlib import Path
from typing import Annotated

from harness.baselines import journal
from harness.baselines.staging import asking_in
from harness.cli.committing import (
    last_step,
    resolve_accepted,
    resolve_accepted_vcr,
    say_what_git_ignores,
    writing_in_merge,
)
from harness.cli.options import Workers, open_cassettes, say
from harness.cli.parser import Argument, Option
from harness.errors import UsageError
from harness.gate.git import lacks_attribute
from harness.gate.job import Job
from harness.jobs.driver import drive
from harness.jobs.proving import run_proof
from harness.proof.unproved import Unproved
from harness.report import display, terminal
from harness.report.destinations import publish
from harness.upkeep import accept as rules

_FOLD = "A pull request will show recordings and usage in full. To fold them in .gitattributes:  harness init"


def accept(
    root: Path,
    reason: Annotated[str, Option(metavar="TEXT", help="Why the baseline moves. Reviewers will read it.")],
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="SUITE|PATH", help="A suite or suite.variant; with --vcr, test paths. Default: all."
        ),
    ] = None,
    workers: Workers = None,
    keyword: Annotated[str | None, Option("-k", hidden=True)] = None,
    allow_unscored: Annotated[
        bool, Option("--allow-unscored", help="Accept cases with no score too.")
    ] = False,
    allow_no_calls: Annotated[bool, Option(help="Accept a suite that made no call.")] = False,
    vcr: Annotated[bool, Option(help="Accept the stale requests of tests that use vcrpy.")] = False,
) -> None:
    """Make today's results the baseline, with a rebuild's new recordings if there are any."""
    rules.check_accept_allowed(reason, keyword)
    if vcr:
        from harness.cli.auditing import accept_vcr

        accept_vcr(root, reason, names or [], workers)
        return resolve_accepted_vcr(root)
    if names and len(names) > 1:
        raise UsageError(f"accept takes one suite, or none for all, and was given {display.listed(names)}.")
    suite = names[0] if names else None
    cassettes = open_cassettes(root)
    project = cassettes.project
    with writing_in_merge(project) as merge:
        stages = rules.stages_to_promote(project, suite)
        job = Job.new(only=suite, stages=stages, asking=asking_in(project, stages), is_proved=True)
        receipt = drive("accept", cassettes, job, workers)
        rules.excuse_conflicts(project, receipt)
        refusals = list(
            rules.refusals(
                receipt, allow_unscored=allow_unscored, allow_no_calls=allow_no_calls, stages=stages
            )
        )
        if not (refusals or receipt.all_problems()) and (
            stages or any(map(rules.needs_writing, receipt.suites))
        ):
            run_proof(cassettes, job, receipt)
        publish(receipt, cassettes)
        if receipt.all_problems():
            say(terminal.render(receipt))
            say("\nNot accepted: no baseline was written.")
            sys.exit(receipt.exit_code)
        if refusals:
            say(terminal.render(receipt, advice=False))
            say("".join(f"\nNot accepted: {display.visible(refusal)}" for refusal in refusals))
            sys.exit(1)
        ran = {result.card.suite for result in receipt.suites if not result.orphan}
        ran |= {test.suite for test in receipt.tests}
        change = rules.journal_for(cassettes, receipt, [name for name in stages if name in ran], reason)
        if not (change.files or change.stages):
            say(terminal.render(receipt, advice=False))
            resolve_accepted(merge, receipt, change)
            say_what_git_ignores(project)
            return say("\nThere is nothing to accept.")
        journal.commit(project, change)
        Unproved(cassettes, job).after_accept(receipt)
        resolve_accepted(merge, receipt, change)
    say(terminal.render(receipt, advice=False, accepted=True))
    say_what_git_ignores(project)
    folders = [project.shown(project.folder(name)) for name in change.stages]
    lines = [f"Moved the rebuild's recordings to {folder}/." for folder in folders]
    if change.stages and suite and "." in suite:
        lines.append(
            f"Its other variants see those recordings too: {display.command('check', change.stages[0])}"
        )
    for result in filter(rules.needs_writing, receipt.suites):
        head = project.shown(project.baseline(result.name))
        lines.append(f"{'Removed' if result.orphan else 'Wrote'} {head} and its folder.")
    bookkeeping = ("baselines/suite/usage/case.json", "cassettes/suite/key.json")
    if any(lacks_attribute(project.root, "linguist-generated", path) for path in bookkeeping):
        lines.append(_FOLD)
    return say("\n".join(["", *lines, last_step(project)]))
