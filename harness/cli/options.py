"""What several commands share: their options, the project, and how they end."""

import json
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from harness.errors import UsageError
from harness.settings import Project
from harness.tape.store import Library


def _workers(value: str | None) -> str | None:
    if value is not None and not (value.isdecimal() or value in ("auto", "logical")):
        raise UsageError(f"-n {value} is not a number of workers. Give one, or `auto`.")
    return value


SuiteName = Annotated[
    str | None, typer.Argument(metavar="[SUITE]", help="A suite or suite.variant. Default: all.")
]
Workers = Annotated[
    str | None, typer.Option("-n", metavar="N", callback=_workers, help="Workers, as in pytest.")
]
Keyword = Annotated[str | None, typer.Option("-k", metavar="EXPR", help="Select cases, as in pytest.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Budget = Annotated[float | None, typer.Option(metavar="USD", min=0, help="The most to spend. Default: 10.")]
MaxCalls = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="The most calls a case. Default: 1,000.")
]


def open_library(context: typer.Context, stages: dict[str, bool] | None = None) -> Library:
    from harness.gate.journal import finish_interrupted

    root: Path = context.obj
    project = Project.at(root)
    finish_interrupted(project)
    return Library(project, stages)


def say(text: str, *, err: bool = False) -> None:
    if text:
        typer.echo(text, err=err)


def say_json(data: Any) -> None:
    typer.echo(json.dumps(data, indent=1))


def leave(code: int) -> NoReturn:
    raise typer.Exit(code)
