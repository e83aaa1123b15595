"""What several commands share: their options, the project, and how they end."""

import json
import sys
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from harness.baselines.journal import finish_interrupted
from harness.cli.parser import Argument, Option
from harness.errors import UsageError
from harness.settings import Project
from harness.store.cassettes import Cassettes


def _workers(value: str) -> str:
    if not (value.isdecimal() or value in ("auto", "logical")):
        raise UsageError(f"-n {value} is not a number of workers. Give one, or `auto`.")
    return value


def at_least(least: int, kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (value := kind(text)) >= least:  # NaN too
            raise ArgumentTypeError(f"{text} is not {least} or more")
        return value

    return number


def file_path(text: str) -> Path:
    """Return an option's path, which may not be a folder."""
    if (path := Path(text)).is_dir():
        raise ArgumentTypeError(f"{text} is a folder, not a file")
    return path


SuiteName = Annotated[str | None, Argument(metavar="SUITE", help="A suite or suite.variant. Default: all.")]
Workers = Annotated[str | None, Option("-n", metavar="N", convert=_workers, help="Workers, as in pytest.")]
Keyword = Annotated[str | None, Option("-k", metavar="EXPR", help="Select cases, as in pytest.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]
Budget = Annotated[
    float | None, Option(metavar="USD", convert=at_least(0, float), help="The most to spend. Default: 10.")
]
MaxCalls = Annotated[
    int | None, Option(metavar="N", convert=at_least(1, int), help="The most calls a case. Default: 1,000.")
]
MaxUnpriced = Annotated[
    int | None,
    Option(metavar="N", convert=at_least(0, int), help="The most calls of unknown price. Default: 1,000."),
]


def limits(budget: float | None, max_calls: int | None, max_unpriced: int | None) -> dict[str, float]:
    """Return the settings that were given as options."""
    given = {"budget": budget, "max_calls": max_calls, "max_unpriced": max_unpriced}
    return {name: value for name, value in given.items() if value is not None}


def open_cassettes(root: Path) -> Cassettes:
    """Return the project's cassettes, after finishing any accept that was killed."""
    project = Project.at(root)
    finish_interrupted(project)
    return Cassettes(project)


def say(text: str, *, err: bool = False) -> None:
    """Print the text, unless it is empty."""
    if text:
        print(text, file=sys.stderr if err else sys.stdout, flush=True)


def say_json(data: Any) -> None:
    """Print data as JSON on stdout."""
    say(json.dumps(data, indent=1))
