"""The `harness` command."""

import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import accepting, checking, recording, starting, upkeep
from harness.errors import HarnessError
from harness.report.words import visible

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

for command in (
    starting.init,
    recording.record,
    checking.check,
    accepting.accept,
    recording.rebuild,
    checking.diff,
    checking.show,
    checking.calls,
    checking.report,
    checking.faults,
    upkeep.import_,
    upkeep.prune,
):
    app.command(command.__name__.rstrip("_"))(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("replay-harness"))
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print it.")
    ] = False,
) -> None:
    """Record every model call once, replay offline, and fail on any change of behaviour."""


def run(root: Path) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(obj=root, prog_name="harness")
    except HarnessError as error:
        print(visible(str(error)), file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"{error.filename or 'A file'} cannot be used: {error.strerror}.", file=sys.stderr)
        sys.exit(HarnessError.exit_code)
