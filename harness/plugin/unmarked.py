"""Finds the files that hold no suite and no marked test, before they are imported, to leave them alone.

Only a file's text can tell that early. If the text misleads and a call goes live, the run has no verdict.
"""

import contextlib
import importlib
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.baselines import call_counts
from harness.host.patches import Patches
from harness.settings import Project
from harness.suites.outputs.plain import as_text

_MARKER = re.compile(rb"""mark\.replay\b|(?:marker|mark,)\W+replay["']|\bharness\.suite\(""")
_TEST = re.compile(rb"\bdef (test\w*)\(")
_SUITE = re.compile(rb"\bsuite\b")
_IMPORT = re.compile(rb"\b(?:import|from) harness\b")


class UnmarkedFiles:
    """What a project's files, and its recordings, show of where the suites and marked tests are."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._holds_ours: dict[Path, bool] = {}

    def has(self, path: Path) -> bool:
        """Return whether a path is a test file, or a folder with a `conftest.py`, with nothing of ours."""
        if (path / "conftest.py").is_file():
            return self.are_all_in(path, [])
        if path.suffix != ".py" or not path.is_file():
            return False
        # One with no test is the app's, which pytest imports for its doctests.
        has_tests = _TEST.search(path.read_bytes()) is not None
        return has_tests and not any(map(self._may_hold_ours, [path, *_conftests_above(path)]))

    def has_recorded_tests(self, path: Path) -> bool:
        """Return whether a baseline or a marked test's count names this file, or one in this folder."""
        return as_text(self._project.shown(path))[:-1].encode(errors="replace") in self._notes

    def are_all_in(self, invoked: Path, arguments: Iterable[str]) -> bool:
        """Return whether pytest was sent to a part of the project that has only such files."""
        places = [Path(os.path.normpath(invoked / each.partition("::")[0])) for each in arguments]
        for place in places or [invoked]:
            if self._project.root.is_relative_to(place) or not os.path.exists(place):  # noqa: PTH110
                return False
            if any(map(self._may_hold_ours, [place, *_conftests_above(place), *place.rglob("*.py")])):
                return False
        return True

    def _may_hold_ours(self, path: Path) -> bool:
        if path not in self._holds_ours:
            self._holds_ours[path] = path.is_file() and self._shows_ours(path, path.read_bytes())
        return self._holds_ours[path]

    def _shows_ours(self, path: Path, source: bytes) -> bool:
        if _MARKER.search(source):
            return True
        if path.name == "conftest.py":
            return False
        if _IMPORT.search(source) and _SUITE.search(source):
            return True
        # A suite or a marker may be imported from elsewhere, but what was recorded for it names it.
        return self.has_recorded_tests(path) or not self._folders.isdisjoint(_TEST.findall(source))

    @cached_property
    def _notes(self) -> bytes:
        """The baselines' heads and the marked tests' counts, which name their files."""
        counts = self._project.cassettes.glob(f"*/{call_counts.FOLDER}/*.json")
        notes = [*self._project.baselines.glob("*.json"), *counts]
        return b"".join(path.read_bytes() for path in notes if path.is_file())

    @cached_property
    def _folders(self) -> set[bytes]:
        """The folders of recordings. In format 1, only its name leads from one to its test."""
        return {path.name.encode() for path in self._project.cassettes.glob("*/")}


def _conftests_above(path: Path) -> list[Path]:
    return [folder / "conftest.py" for folder in path.parents]


@contextlib.contextmanager
def around_imports(
    path: Path, owning: Callable[[], contextlib.AbstractContextManager[Any]]
) -> Iterator[None]:
    """Enter `owning` for each module that a test file imports. That may be the app, which a suite uses.

    The file's own code runs outside it. For a folder, that file is its `conftest.py`.
    """
    machinery = vars(importlib)["_bootstrap"]
    find_and_load, collector = machinery._find_and_load, threading.current_thread()
    own_name = "conftest" if path.is_dir() else path.stem
    is_inside = False

    # Both `import` and `importlib.import_module` come here, for a module that is not loaded yet.
    def find_and_load_owned(name: str, *arguments: Any) -> Any:
        nonlocal is_inside
        __tracebackhide__ = True
        is_the_file = name.rpartition(".")[2] == own_name
        if is_inside or is_the_file or threading.current_thread() is not collector:
            return find_and_load(name, *arguments)
        is_inside = True
        try:
            with owning():
                return find_and_load(name, *arguments)
        finally:
            is_inside = False

    with Patches() as patches:
        patches.set([(machinery, "_find_and_load", find_and_load_owned)])
        yield
