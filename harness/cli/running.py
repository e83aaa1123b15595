"""`harness run`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from harness.cli.options import Budget, MaxCalls, MaxUnpriced, limits
from harness.cli.parser import AfterDashes, Argument, Option
from harness.settings import Project


def run(
    root: Path,
    name: Annotated[str, Argument("NAME", "Any name for the recordings. A suite's gives its model calls.")],
    command: Annotated[list[str], AfterDashes("COMMAND")],
    record: Annotated[bool, Option(help="Send what has no recording, and keep the replies.")] = False,
    budget: Budget = None,
    max_calls: MaxCalls = None,
    max_unpriced: MaxUnpriced = None,
) -> None:
    """Run any program on recordings. Exits as it did, or with 3 if anything was refused."""
    from harness.standalone.command import run_command

    project = Project.at(root)
    settings = project.settings.model_copy(update=limits(budget, max_calls, max_unpriced))
    sys.exit(run_command(replace(project, settings=settings), name, command, record=record))
