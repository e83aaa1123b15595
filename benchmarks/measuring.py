"""Scratch projects as a user has them, and what a command costs in one."""

import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from tests.support.project import UserProject

_REPOSITORY = str(Path(__file__).parents[1])
# Installing us brings these. The plugins of our dev tools would pad both sides of a ratio.
_USUAL_PLUGINS = {"anyio", "pytest-xdist", "replay-harness", "syrupy", "time-machine"}
_WEIGH = str(Path(__file__).with_name("weigh.py"))


class Cost(NamedTuple):
    cpu: float  # seconds, of every process that the command started
    wall: float
    megabytes: float  # the peak of the largest process
    output: str


def new_project(scratch, provider):
    project = UserProject(tempfile.mkdtemp(dir=scratch), provider)
    plugins = entry_points(group="pytest11")
    others = (each.name for each in plugins if each.dist.name.replace("_", "-") not in _USUAL_PLUGINS)
    project.env |= {"PYTHONPATH": _REPOSITORY, "PYTEST_ADDOPTS": " ".join(f"-p no:{name}" for name in others)}
    return project


def measured(project, program, *arguments, code=0):
    """Run a command, and return its cost. The program is one beside this Python, or a whole path."""
    command = [sys.executable, "-I", _WEIGH, Path(sys.executable).parent / program, *arguments]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert done.returncode == code, done.stdout[-3000:]
    return Cost(*map(float, done.stderr.split()), done.stdout)


def medians(rounds, *sides):
    """Call the sides in turn, so that all see the same machine, and return the median of each."""
    results = [[side() for side in sides] for _ in range(rounds)]
    return [statistics.median(values) for values in zip(*results, strict=True)]


def row(measure, target, ours, theirs, unit="s", more=""):
    """Return a line of the table. Its ratio is `ours` over `theirs`, which are in seconds."""
    scale = 1e3 if unit == "ms" else 1
    detail = f"{ours * scale:.3g} {unit} against {theirs * scale:.3g} {unit}{more}"
    return f"| {measure} | {target} | {ours / theirs:.2f} | {detail} |"
