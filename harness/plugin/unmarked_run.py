"""A run of files that hold no suite and no marked test, whose imports are left alone as their tests are."""

import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from harness.capture.own_servers import address_of
from harness.errors import DamagedFile
from harness.settings import Project
from harness.store.cassettes import Store
from harness.suites.plain import as_text

_MARKER = re.compile(rb"""mark\.replay\b|(?:marker|mark,)\W+replay["']|\bharness\.suite\(""")
_TEST = re.compile(rb"\bdef (test\w*)\(")
_SUITE = re.compile(rb"\bsuite\b")
_IMPORT = re.compile(rb"\b(?:import|from) harness\b")


def _may_hold_ours(path: Path) -> bool:
    source = path.read_bytes() if path.is_file() else b""
    return bool(_MARKER.search(source) or (_IMPORT.search(source) and _SUITE.search(source)))


def is_unmarked_run(project: Project, invoked: Path, arguments: Iterable[str]) -> bool:
    """Return whether pytest was sent to part of the project, where no file names a suite or the marker."""
    places = [Path(os.path.normpath(invoked / each.partition("::")[0])) for each in arguments] or [invoked]
    if any(project.root.is_relative_to(place) or not os.path.exists(place) for place in places):  # noqa: PTH110
        return False
    # A suite or a marker may be imported from elsewhere, but what was recorded for it names it.
    heads = b"".join(path.read_bytes() for path in project.baselines.glob("*.json") if path.is_file())
    folders = {path.name.encode() for path in project.cassettes.glob("*/")}
    return not any(
        _may_hold_ours(path)
        or as_text(project.shown(path)).encode(errors="replace") in heads
        or folders.intersection(_TEST.findall(path.read_bytes()))
        for place in places
        for path in _files(place)
        if path.is_file()
    )


def _files(place: Path) -> Iterator[Path]:
    yield place
    yield from (folder / "conftest.py" for folder in place.parents)
    yield from place.rglob("*.py")


class UnmarkedImports:
    """Tells the requests that such a run must still replay from those that it lets go."""

    def __init__(self, root: Path, shared: Store) -> None:
        self._root, self._shared = root, shared
        self.let_go: list[str] = []  # by host and port

    def is_ours(self, url: str, test_file: Path | None) -> bool:
        """Return whether a request, sent as the test file or a conftest.py is imported, may be a suite's too.

        The app's is, if `record` saw one to that server. The test file's own is not.
        """
        address, is_own = address_of(url), test_file and _importing_now() == str(test_file)
        if not is_own and (self._recorded is None or address in self._recorded):
            return True
        if any(map(_may_hold_ours, self._imported())):  # as when a helper holds the marker under another name
            return True
        self.let_go.append("{}:{}".format(*address))
        return False

    @cached_property
    def _recorded(self) -> set[tuple[str, int]] | None:
        try:
            return {address_of(found.request().url) for found in self._shared}
        except DamagedFile:  # it may be this request's
            return None

    def _imported(self) -> Iterator[Path]:
        """Yield the project's own files that have been imported so far."""
        prefix = f"{self._root}{os.sep}"
        for name, module in list(sys.modules.items()):
            file = inspect.getattr_static(module, "__file__", None)  # a lazy module must stay so
            is_own = isinstance(file, str) and file.startswith(prefix) and "site-packages" not in file
            if is_own and name.partition(".")[0] not in ("harness", "replay_harness"):
                yield Path(str(file))


def _importing_now() -> str | None:
    """Return the innermost file whose top level is running on this thread."""
    frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "<module>")
    return next((frame.f_globals.get("__file__") for frame in frames), None)
