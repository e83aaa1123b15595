"""A fork of the command, made once it has loaded our modules, which turns into its first pytest.

A new interpreter would load them all again.
"""

import marshal
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.jobs import pytest_main
from harness.loading import loading
from harness.suites.results.evidence import Evidence
from harness.suites.results.result import CaseResult
from harness.suites.results.scorecard import Row

_waiting: list["Standby"] = []


class Standby:
    """The command's handle on the fork. Once started, it is used as a `Popen` is."""

    def __init__(self, pid: int, orders: int) -> None:
        self._pid, self._orders = pid, orders

    def start(self, arguments: Sequence[str], folder: Path, output: Path, *, keeps_stderr: bool) -> None:
        """Have it run pytest in a folder, and print to a file."""
        with os.fdopen(self._orders, "wb") as orders:
            marshal.dump((list(arguments), str(folder), str(output), keeps_stderr), orders)

    def wait(self, timeout: float | None = None) -> int:
        """Return its exit status, or raise `TimeoutExpired`."""
        started = time.monotonic()
        while not (ended := os.waitpid(self._pid, os.WNOHANG if timeout else 0))[0]:
            if timeout and time.monotonic() - started > timeout:
                raise subprocess.TimeoutExpired("pytest", timeout)
            time.sleep(0.01)
        return os.waitstatus_to_exitcode(ended[1])

    def kill(self) -> None:
        """End it at once."""
        os.kill(self._pid, signal.SIGKILL)


def load_what_both_need() -> None:
    """Build the models of a job and a receipt, which takes longer than reading and writing them.

    pydantic reuses the schema of a part that is built already, so the parts come first.
    """
    for model in (Row, Evidence, CaseResult, Job, Receipt):
        model.model_rebuild()


def fork() -> None:
    """Fork. Call it before the command holds any lock, thread or file, since the fork exits as usual."""
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(reading)
        _waiting.append(Standby(pid, writing))
    else:
        os.close(writing)
        _become_pytest(reading)


def take_standby() -> Standby | None:
    """Return the fork, unless there is none or it has been used."""
    return _waiting.pop() if _waiting else None


def _become_pytest(pipe: int) -> NoReturn:
    try:
        with os.fdopen(pipe, "rb") as orders:
            arguments, folder, output, keeps_stderr = marshal.load(orders)
    except (EOFError, KeyboardInterrupt):  # the command had no need of pytest
        os._exit(0)
    os.chdir(folder)
    with Path(os.devnull).open("rb") as nothing, Path(output).open("ab") as file:
        os.dup2(nothing.fileno(), 0)
        for stream in (1,) if keeps_stderr else (1, 2):
            os.dup2(file.fileno(), stream)
    if not sys.flags.safe_path:
        del sys.path[0]  # the folder of the `harness` script
    sys.argv[1:] = arguments
    with loading():
        import pytest  # noqa: F401
    pytest_main.main()
