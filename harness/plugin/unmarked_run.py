"""A run of files that hold no suite and no marked test, whose imports are left alone as their tests are."""

import contextlib
import inspect
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from harness.capture.context import CaseContext
from harness.capture.recorder import Recorder
from harness.errors import DamagedFile
from harness.settings import Project
from harness.store import call_counts
from harness.suites.plain import as_text

_MARKER = re.compile(rb"""mark\.replay\b|(?:marker|mark,)\W+replay["']|\bharness\.suite\(""")
_TEST = re.compile(rb"\bdef (test\w*)\(")
_SUITE = re.compile(rb"\bsuite\b")
_IMPORT = re.compile(rb"\b(?:import|from) harness\b")


def _may_hold_ours(source: bytes) -> bool:
    return bool(_MARKER.search(source) or (_IMPORT.search(source) and _SUITE.search(source)))


def is_unmarked_run(project: Project, invoked: Path, arguments: Iterable[str]) -> bool:
    """Return whether pytest was sent to part of the project, where no file names a suite or the marker."""
    places = [Path(os.path.normpath(invoked / each.partition("::")[0])) for each in arguments] or [invoked]
    if any(project.root.is_relative_to(place) or not os.path.exists(place) for place in places):  # noqa: PTH110
        return False
    # A suite or a marker may be imported from elsewhere, but what was recorded for it names it.
    notes = [*project.baselines.glob("*.json"), *project.cassettes.glob(f"*/{call_counts.FOLDER}/*.json")]
    named = b"".join(path.read_bytes() for path in notes if path.is_file())
    folders = {path.name.encode() for path in project.cassettes.glob("*/")}  # format 1 has no such note
    sources = ((path, path.read_bytes()) for place in places for path in _files(place) if path.is_file())
    return not any(
        _may_hold_ours(source)
        or as_text(project.shown(path))[:-1].encode(errors="replace") in named
        or folders.intersection(_TEST.findall(source))
        for path, source in sources
    )


def _files(place: Path) -> Iterator[Path]:
    yield place
    yield from (folder / "conftest.py" for folder in place.parents)
    yield from place.rglob("*.py")


class UnmarkedImports:
    """Tells the requests that such a run must still replay from those that it lets go."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._root = recorder, recorder.cassettes.project.root
        self.has_let_go = False

    @contextlib.contextmanager
    def owning_only_ours(self, context: CaseContext) -> Iterator[None]:
        """Give `context` only the requests that may be a suite's too."""
        recorder, before = self._recorder, self._recorder.claim_unowned
        sent = recorder.unowned_sends, recorder.own_servers.spawns
        recorder.claim_unowned = lambda url: context if self._is_ours(url) else None
        try:
            with context.at_close:
                yield
        finally:
            recorder.claim_unowned = before
            self.has_let_go |= sent != (recorder.unowned_sends, recorder.own_servers.spawns)

    def _is_ours(self, url: str) -> bool:
        if self._recorded is None or _route(self._recorder.cassettes.scrubber.url(url)) in self._recorded:
            return True
        # As when a helper has the marker by another name.
        return any(_may_hold_ours(path.read_bytes()) for path in self._imported() if path.is_file())

    @cached_property
    def _recorded(self) -> set[str] | None:
        """The routes on which `record` saw a call that belongs to no case."""
        try:
            return {_route(found.request().url) for found in self._recorder.shared}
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


def _route(url: str) -> str:
    return url.partition("?")[0]
