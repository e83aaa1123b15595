"""`harness import`: a whole project's vcrpy cassettes, or the files that are named."""

import sys
from pathlib import Path
from typing import Annotated

from harness.baselines.journal import writing
from harness.cli.committing import say_what_git_ignores
from harness.cli.options import open_cassettes, say
from harness.cli.parser import Argument, Option
from harness.errors import UsageError
from harness.report import display


def import_(
    root: Path,
    paths: Annotated[
        list[str] | None,
        Argument(metavar="PATH", help="The tests to move. Default: all. With --suite, vcrpy cassettes."),
    ] = None,
    suite: Annotated[
        str | None, Option(metavar="NAME", help="The suite or marked test that will use the cassettes.")
    ] = None,
) -> None:
    """Take in vcrpy cassettes, each for its own test, scrubbed on the way."""
    if suite is None:
        _move_tests(root, paths or [])
    else:
        _import_files(root, [Path(path) for path in paths or []], suite)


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
            f"{path} is no test file. If it is a cassette, say who will use it:  "
            f"{display.command('import', path, '--suite', 'NAME')}\n"
            "Or give each test its own cassette:  harness import"
        )


def _import_files(root: Path, files: list[Path], suite: str) -> None:
    from harness.imports.vcr_import import import_cassettes
    from harness.recording.traffic.telemetry import is_telemetry

    name = suite.partition(".")[0]
    if not name or name.startswith("_"):
        raise UsageError(f"--suite {suite}: give the name of the suite's or the marked test's function.")
    if not files:
        raise UsageError(f"Name the cassettes for {name}. To move every test, leave --suite out.")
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
            "such cassette it misses. To give each test what vcrpy gave it, run:  harness import"
        )
