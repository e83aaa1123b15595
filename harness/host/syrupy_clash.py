"""Starting pytest beside a plugin that has one of syrupy's flags, as pytest-snapshot does.

We bring syrupy and use it as a library, but pytest loads its plugin too. Ours cannot prevent that: plugins
load in the order of their folders on the disk, and pytest 9 stops at the second that adds a flag.
"""

import re
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

_CLASH = re.compile(r"conflicting option string|option dest '\w+' already used")  # argparse's, and pytest's
_WITHOUT_SYRUPY = ("-p", "no:syrupy")
_ADVICE = """\
Plain pytest will not start here: one of its plugins has the same option as syrupy, which came with
replay-harness. We do not need syrupy's plugin, so turn it off in pytest's settings, as in pyproject.toml:

  [tool.pytest.ini_options]
  addopts = "-p no:syrupy"
"""
_needed: list[str] = []  # what an earlier start of this command has shown


class NoResult(Exception):
    """pytest ended and handed nothing over."""

    def __init__(self, status: int, output: str) -> None:
        self.status, self.output = status, output


def around_clash(run_pytest: Callable[[Sequence[str]], T]) -> T:
    """Run pytest, and once more without syrupy's plugin if two options clashed. If that helps, say so.

    `run_pytest` takes more options, and raises `NoResult` if pytest did not start.
    """
    try:
        return run_pytest(_needed)
    except NoResult as failure:
        if _needed or not _CLASH.search(failure.output):
            raise
    _needed.extend(_WITHOUT_SYRUPY)
    result = run_pytest(_needed)
    print(_ADVICE, file=sys.stderr)
    return result
