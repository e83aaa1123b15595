"""`harness prune`."""

import sys
from pathlib import Path
from typing import Annotated

from harness.baselines.journal import writing
from harness.cli.options import SuiteName, Workers, open_cassettes, say
from harness.cli.parser import Option
from harness.errors import UsageError
from harness.files import remove_with_empty_folders
from harness.gate.job import Job
from harness.gate.parents.state import Merge
from harness.jobs.driver import drive
from harness.report import display, terminal
from harness.settings import TRACES
from harness.upkeep.prune import is_clean, partly_run, perhaps_cached, uncollected, unused


def prune(
    root: Path,
    suite: SuiteName = None,
    workers: Workers = None,
    keyword: Annotated[str | None, Option("-k", hidden=True)] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List them, and delete nothing.")] = False,
    cold: Annotated[
        bool, Option("--cold", help="The app's caches are empty, so spare nothing that one might hide.")
    ] = False,
) -> None:
    """After a full clean replay, delete the recordings that nothing uses."""
    if keyword is not None:
        raise UsageError("prune takes no -k: only a full replay shows what nothing uses.")
    cassettes = open_cassettes(root)
    project = cassettes.project
    if Merge.of(project).sides and not dry_run:  # an abort would not bring the files back
        raise UsageError("A merge is under way, and either side may need these recordings. Commit it first.")
    with writing(project):
        receipt = drive("prune", cassettes, Job.new(only=suite), workers)
        if not is_clean(receipt):
            say(terminal.render(receipt))
            say("\nNothing was deleted: prune needs a clean replay. Mend or accept the above first.")
            sys.exit(receipt.exit_code)
        paths = list(unused(cassettes, receipt, suite, is_cold=cold))
        hidden = {} if cold or suite or partly_run(receipt) else perhaps_cached(cassettes, receipt)
        recordings = [path for path in paths if path.parent.parent == project.cassettes]
        traces = [path for path in paths if path.parent.name == TRACES and path not in recordings]
        say("\n".join(map(project.shown, [*recordings, *traces])))
        for path in () if dry_run else paths:
            remove_with_empty_folders(path, project.cassettes)
    found = display.count(len(recordings), "unused recording")
    if traces:
        found += f", and {display.count(len(traces), 'trace')} with no case"
    say(f"{found}. Nothing was deleted." if dry_run else f"Deleted {found}.")
    if spared := [*partly_run(receipt), *uncollected(project, receipt), *receipt.manifest.skipped_files]:
        say(f"Spared what these may use, since they did not run in full: {display.listed(spared)}")
    if hidden:
        owners = display.visible(display.listed(sorted(set(hidden.values()))))
        say(
            f"Spared {display.count(len(hidden), 'unused recording')} of {owners}, since a warm cache may "
            "hide a call that a fresh clone makes. With the app's caches emptied, run:  harness prune --cold"
        )
