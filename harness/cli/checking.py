"""The commands that replay and only look: check, report, show, faults and calls."""

import re
import sys
from pathlib import Path
from typing import Annotated, Literal

from harness.baselines.staging import asking_in, read_stage
from harness.cli.options import (
    AsJson,
    Keyword,
    SuiteName,
    Workers,
    file_path,
    open_cassettes,
    say,
    say_json,
)
from harness.cli.parser import Argument, Option
from harness.errors import UsageError
from harness.files import write_whole
from harness.gate.git import merge_base
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.jobs.driver import drive
from harness.jobs.waiting_stages import try_waiting_stages
from harness.report import json_output, terminal
from harness.report.destinations import publish
from harness.store.cassettes import Cassettes
from harness.upkeep.accept import excuse_conflicts

Base = Annotated[str | None, Option(metavar="REF", help="Also compare with the baseline at the merge base.")]
Staged = Annotated[bool, Option("--staged", help="Use the rebuild's new recordings.")]


def _file(name: str, purpose: str) -> Option:
    return Option(name, metavar="FILE", convert=file_path, help=purpose)


def check(
    root: Path,
    names: Annotated[
        list[str] | None,
        Argument(metavar="SUITE|FILE", help="One suite (default: all), and result files for --merge."),
    ] = None,
    workers: Workers = None,
    keyword: Keyword = None,
    as_json: AsJson = False,
    base: Base = None,
    fail_on: Annotated[
        Literal["worse"] | None,
        Option(help="Also exit 1 if the branch is worse than its --base, or has loosened the gate."),
    ] = None,
    markdown: Annotated[Path | None, _file("--markdown", "Write a summary for a pull request.")] = None,
    junit: Annotated[Path | None, _file("--junitxml", "Write JUnit XML.")] = None,
    copy: Annotated[
        Path | None, _file("--receipt", "Write the result file here too, for --merge or diff.")
    ] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Run the Ith of N parts, from 1.")] = None,
    remote: Annotated[
        list[str] | None, Option("--tx", metavar="SPEC", help="A remote worker, as in pytest-xdist.")
    ] = None,
    merge: Annotated[
        bool, Option("--merge", help="Judge the result files of all shards as one run.")
    ] = False,
) -> None:
    """Replay and compare. Exits 0 same, 1 changed, 2 bad usage or input, 3 no verdict."""
    cassettes = open_cassettes(root)
    receipts = [name for name in names or () if merge and (name.endswith(".json") or Path(name).is_file())]
    suites = [name for name in names or () if name not in receipts]
    if len(suites) > 1 or (merge and (shard or not receipts)):
        raise UsageError(
            "Give one suite at most and, with --merge and no --shard, the result file of each shard."
        )
    if fail_on and not base:
        raise UsageError("--fail-on worse needs something to compare with. Add --base, as in --base main.")
    if fail_on and (keyword or shard):
        raise UsageError(
            "--fail-on worse judges whole suites, so it takes no -k or --shard. "
            "With shards, give it to --merge."
        )
    job = Job.new(
        only=suites[0] if suites else None,
        keyword=keyword,
        shard=_shard(shard),
        base=_base(cassettes, base),
        fails_on_worse=bool(fail_on),
        merge=[str(Path(name).resolve()) for name in receipts],
    )
    options = ["--dist=load", *(f"--tx={worker}" for worker in remote)] if remote else []
    if junit:
        options.append(f"--junitxml={junit.resolve()}")
    receipt = drive("check", cassettes, job, "0" if merge else workers, options=options)
    try_waiting_stages(cassettes, job, receipt, workers)
    publish(receipt, cassettes)
    if as_json:
        say_json(json_output.check_json(receipt))
    if not as_json or receipt.exit_code > 1:
        say(terminal.render(receipt) or "This shard has no cases.", err=as_json)
    if copy:
        receipt.write(copy)
    if markdown:
        from harness.report import markdown as view

        write_whole(markdown, view.render(receipt))
    sys.exit(receipt.exit_code)


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)) or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard {text}: write it as I/N with I from 1 to N, as in 2/4.")
    return int(match[1]), int(match[2])


def _base(cassettes: Cassettes, ref: str | None) -> tuple[str, str] | None:
    return (ref, merge_base(cassettes.project.root, ref)) if ref else None


def stages_asked_for(cassettes: Cassettes, suite: str | None, staged: bool) -> dict[str, bool]:
    if not staged:
        return {}
    name = (suite or "").partition(".")[0]
    if not name or (stage := read_stage(cassettes.project, name)) is None:
        raise UsageError(
            "--staged needs the name of a suite that has a rebuild. `harness rebuild SUITE` makes one."
        )
    return {name: stage.fresh}


def _exit_on_problems(receipt: Receipt) -> None:
    if receipt.all_problems():
        say(terminal.render(receipt), err=True)
        sys.exit(receipt.exit_code)


def report(
    root: Path,
    suite: SuiteName = None,
    out: Annotated[Path, _file("--out", "Where to write it.")] = Path("harness-report.html"),
    workers: Workers = None,
    keyword: Keyword = None,
    base: Base = None,
    staged: Staged = False,
    source: Annotated[Path | None, _file("--receipt", "Show this result file, and run nothing.")] = None,
) -> None:
    """Replay, and write one self-contained HTML file."""
    from harness.report import html

    cassettes = open_cassettes(root)
    if source:
        receipt = Receipt.read(source)
    else:
        stages = stages_asked_for(cassettes, suite, staged)
        job = Job.new(only=suite, keyword=keyword, full=True, base=_base(cassettes, base), stages=stages)
        job.asking = asking_in(cassettes.project, stages)
        receipt = drive("report", cassettes, job, workers)
        if staged:
            excuse_conflicts(cassettes.project, receipt)
        try_waiting_stages(cassettes, job, receipt, workers)
    if receipt.exit_code == 2:
        _exit_on_problems(receipt)
    write_whole(out, html.render(receipt))
    say("\n".join([*map(terminal.headline, receipt.suites), f"Wrote {out}."]))


def show(
    root: Path,
    suite: Annotated[str, Argument(metavar="SUITE")],
    case: Annotated[str, Argument(metavar="CASE")],
    staged: Staged = False,
) -> None:
    """Show one case: its calls, replies, findings, stages and scores."""
    from harness.report.case_details import case_details

    cassettes = open_cassettes(root)
    job = Job.new(only=suite, case=case, full=True, stages=stages_asked_for(cassettes, suite, staged))
    receipt = drive("show", cassettes, job, "0", needs_baselines=False)
    say("\n\n".join(case_details(result, row) for result in receipt.suites for row in result.card.rows))
    say("\n".join(f"{result.name}: the case is skipped." for result in receipt.suites if result.skipped))
    _exit_on_problems(receipt)


def faults(
    root: Path,
    suite: SuiteName = None,
    workers: Workers = None,
    keyword: Keyword = None,
    as_json: AsJson = False,
    seed: Annotated[int, Option(metavar="N", help="Chooses what is damaged.")] = 0,
    fail_on: Annotated[
        Literal["silent", "propagated", "loud"] | None,
        Option(help="Exit 1 if any case has this outcome, or a worse one."),
    ] = None,
) -> None:
    """Damage replies during replay, and say what the app did about it."""
    from harness.report.terminal_tables import faults_text

    cassettes = open_cassettes(root)
    job = Job.new(only=suite, keyword=keyword, faults=seed)
    receipt = drive("faults", cassettes, job, workers, needs_baselines=False)
    receipt.keep(cassettes.project)
    _exit_on_problems(receipt)
    say_json(json_output.faults_json(receipt)) if as_json else say(faults_text(receipt))
    worst_first = ["silent", "propagated", "loud"]
    failing = worst_first[: worst_first.index(fail_on) + 1] if fail_on else []
    sys.exit(int(any(trial.outcome in failing for trial in receipt.trials)))


def calls(root: Path, suite: Annotated[str, Argument(metavar="SUITE")], as_json: AsJson = False) -> None:
    """List a suite's recordings, decoded, with their age."""
    from harness.report.terminal_tables import calls_text

    cassettes, name = open_cassettes(root), suite.partition(".")[0]
    if not name or not cassettes.project.folder(name).is_dir():
        known = sorted(path.name for path in cassettes.project.cassettes.glob("[!_]*/"))
        raise UsageError(f"{suite} has no recordings. These have: {', '.join(known) or 'none yet'}.")
    store = cassettes.store_for_runs(name)
    listed = sorted(json_output.calls_json(store), key=lambda call: call["recorded_at"])
    listed = cassettes.scrubber.data(listed)  # a rule may be newer than the recordings
    say_json(listed) if as_json else say(calls_text(listed))
