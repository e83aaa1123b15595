"""Scratch projects as a user has them, and what a command costs in one."""

import contextlib
import ctypes
import os
import statistics
import sys
import tempfile
import time
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from tests.support.project import UserProject

_REPOSITORY = str(Path(__file__).parents[1])
# Installing us brings these. The plugins of our dev tools would pad both sides of a ratio.
_USUAL_PLUGINS = {"anyio", "pytest-xdist", "replay-harness", "syrupy", "time-machine"}
_PR_SET_CHILD_SUBREAPER = 36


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


def measured(project, program, *arguments, code=0, env=None):
    """Run a command, and return its cost."""
    if sys.platform == "linux":  # so that the seal's supervisor, which outlives pytest, is counted too
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = project.start(program, *arguments, env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        usages = [usage]
        with contextlib.suppress(ChildProcessError):
            while True:
                usages.append(os.wait4(-1, 0)[2])
        output.seek(0)
        text = output.read()
    assert process.returncode == code, text[-3000:]
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(sum(each.ru_utime + each.ru_stime for each in usages), wall, megabytes, text)


def medians(rounds, *sides):
    """Call the sides in turn, so that all see the same machine, and return the median of each."""
    results = [[side() for side in sides] for _ in range(rounds)]
    return [statistics.median(values) for values in zip(*results, strict=True)]


def row(measure, target, ours, theirs, unit="s", more=""):
    """Return a line of the table. Its ratio is `ours` over `theirs`, which are in seconds."""
    scale = 1e3 if unit == "ms" else 1
    detail = f"{ours * scale:.3g} {unit} against {theirs * scale:.3g} {unit}{more}"
    return f"| {measure} | {target} | {ours / theirs:.2f} | {detail} |"
