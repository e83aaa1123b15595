"""`harness import`: a whole project's vcrpy cassettes, or the cassettes and traces that are named."""

import sys
from pathlib import Path
from typing import Annotated

from harness.baselines.journal import writing
from harness.cli.committing import say_what_git_ignores
from harness.cli.options import at_least, file_path, open_cassettes, say
from harness.cli.parser import Argument, Option
from harness.errors import UsageError
from harness.imports.vcr_file import is_cassette
from harness.report import display
from harness.traces.importing.choosing import Choice


def import_(
    root: Path,
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="PATH", help="The tests to move. Default: all. With --suite, traces or vcrpy cassettes."
        ),
    ] = None,
    suite: Annotated[
        str | None, Option(metavar="NAME", help="The suite or marked test that will use them.")
    ] = None,
    cases: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            convert=file_path,
            help="Where the traces' cases go. Default: the suite's case file, or fixtures/NAME.jsonl.",
        ),
    ] = None,
    problems: Annotated[bool, Option(help="Take only the traces in which something went wrong.")] = False,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="ID", help="Take only this trace. It may be repeated.")
    ] = None,
    sample: Annotated[
        int | None, Option(metavar="N", convert=at_least(1, int), help="Take a sample of the traces.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The sample's seed. Default: 0.")] = 0,
    dry_run: Annotated[bool, Option(help="Say what the traces hold, and write nothing.")] = False,
) -> None:
    """Take in production traces as cases, or vcrpy cassettes as recordings, scrubbed on the way."""
    files, choice = [Path(path) for path in paths or []], Choice(problems, tuple(ids or ()), sample, seed)
    traces = [] if suite is None else [path for path in files if not is_cassette(path)]
    if not traces and (cases or dry_run or choice != Choice()):
        raise UsageError(
            f"That option is for traces:  {display.command('import', 'TRACES', '--suite', 'NAME')}"
        )
    if suite is None:
        _move_tests(root, paths or [])
        return
    name = suite.partition(".")[0]
    if not name or name.startswith("_"):
        raise UsageError(f"--suite {suite}: give the name of the suite's or the marked test's function.")
    if not traces:
        _import_cassettes(root, files, name)
    elif len(traces) < len(files):
        cassette = next(path for path in files if path not in traces)
        raise UsageError(
            f"{cassette} is a vcrpy cassette, and {traces[0]} is not. Import each kind by itself."
        )
    else:
        from harness.traces.importing.command import import_traces

        cassettes = open_cassettes(root)
        with writing(cassettes.project):
            say(import_traces(cassettes, files, name, cases, choice, dry_run=dry_run))
        say_what_git_ignores(cassettes.project)


def _move_tests(root: Path, paths: list[str]) -> None:
    from harness.moving.move import move
    from harness.moving.observe import observe
    from harness.moving.report import render

    for path in paths:
        _refuse_cassette(path)
    project = open_cassettes(root).project
    with writing(project):
        orders = observe(project, paths)
        result = move(project, orders, paths)
    say(render(project, orders, result))
    say_what_git_ignores(project)
    if orders.refused or any(moved.error for moved in result.outcome.tests.values()):
        sys.exit(1)


def _refuse_cassette(path: str) -> None:
    if Path(path).is_file() and not path.endswith(".py"):
        raise UsageError(
            f"{path} is no test file. If it holds traces or a cassette, say who will use it:  "
            f"{display.command('import', path, '--suite', 'NAME')}\n"
            "Or give each test its own cassette:  harness import"
        )


def _import_cassettes(root: Path, files: list[Path], name: str) -> None:
    from harness.imports.vcr_import import import_cassettes
    from harness.recording.traffic.telemetry import is_telemetry

    if not files:
        raise UsageError(f"Name the traces or cassettes for {name}. To move every test, leave --suite out.")
    cassettes = open_cassettes(root)
    with writing(cassettes.project):
        imported = import_cassettes(files, cassettes, name, unrecorded=is_telemetry)
    folder = cassettes.project.shown(cassettes.project.folder(name))
    say(
        f"Imported {display.count(imported.added, 'call')} into {folder}/. "
        f"{imported.already_there:,} were there already, and {imported.skipped:,} were skipped."
    )
    if imported.rivals:
        say(
            f"\nAnother reply to the same request came before that of {display.listed(imported.rivals)}. "
            "A suite gets the first. A marked test gets that of the cassette with its own name, and with no "
            "such cassette it has no recording. To give each test what vcrpy gave it, run:  harness import"
        )
