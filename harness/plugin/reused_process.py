"""Takes the verdict from a run whose process holds an older version of a file."""

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from harness.recording.problem import Problem

if TYPE_CHECKING:
    from harness.plugin.run import Plugin

_ENTRY_POINTS = {"console_main", "_console_main"}  # pytest's script imports one, which is for one run only


def runs_pytest_once(plugin: "Plugin", parents_run: str | None) -> bool:
    """Return whether this process was started for this run alone: by a command, by xdist, or as `pytest`.

    `parents_run` is the id of the pytest process that it descends from, if any.
    """
    if plugin.job.command == os.getppid():
        return True
    if "PYTEST_XDIST_WORKER" in os.environ and parents_run == str(os.getppid()):
        return True
    main = getattr(sys.modules.get("__main__"), "__dict__", {})
    return main.get("__package__") == "pytest" or not _ENTRY_POINTS.isdisjoint(main)


class ReusedProcess:
    """The hook for a process that may have run pytest before, or may do so again."""

    def __init__(self, plugin: "Plugin") -> None:
        from harness.plugin.reuse.process_memory import process_memory

        self._plugin, self._project, self._memory = plugin, plugin.cassettes.project, process_memory()
        self._memory.begin_run(self._project.root)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        self._memory.is_running_tests = True
        try:
            return (yield)
        finally:
            self._memory.is_running_tests = False
            outdated, manifest = self._memory.end_run(), self._plugin.collection.manifest
            if manifest.selected_tests or any(suite.selected for suite in manifest.suites):
                for file, holder in outdated:
                    self._plugin.shared.note(Problem(kind="error", message=self._message(file, holder)))

    def _message(self, file: str, holder: str) -> str:
        edited, module = (self._project.shown(Path(each)) for each in (file, holder))
        fix = "Run pytest in a new process, such as a restarted kernel or worker"
        if not holder:
            return f"{edited} changed after this process read it, and the app has not read it again. {fix}."
        if holder == file:
            return (
                f"{edited} changed after this process imported it, so the old code ran. {fix}, or reload it."
            )
        return (
            f"{edited} changed after this process imported {module}, which still holds its old content. "
            f"{fix}, or reload {module}."
        )
