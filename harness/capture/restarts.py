"""Starting a case again with its effects live, since a live effect must not follow a replayed write.

A case that needs it leaves a mark and ends. The command then runs pytest once more, so that the case's
fixtures, and whatever the app remembers, start afresh too.
"""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from harness.capture.clock import real_time
from harness.capture.effects import Effects
from harness.capture.problem import Problem
from harness.settings import Project
from harness.store.takes import timestamp


class Restarts:
    """The marks of one command, which all its processes share."""

    def __init__(self, project: Project, run: str) -> None:
        self._project, self._run = project, run
        self._since: dict[str, str] = {}

    @cached_property
    def _folder(self) -> Path:
        return self._project.scratch("locks")

    def _mark(self, effects: Effects) -> Path:
        name = hashlib.sha256(effects.name.encode(errors="replace")).hexdigest()[:24]
        return self._folder / f"{self._run}-{name}.restart"

    def since(self, effects: Effects) -> str:
        """Return when these effects were marked, or an empty text. No earlier take may answer them."""
        if effects.name not in self._since:
            mark = self._mark(effects)
            self._since[effects.name] = mark.read_text(encoding="utf-8") if mark.exists() else ""
        return self._since[effects.name]

    def ask(self, stale: Iterable[Effects]) -> Problem:
        """Mark the effects, and return the problem that ends their case."""
        for effects in stale:
            self._mark(effects).write_text(timestamp(real_time()), encoding="utf-8")
        message = (
            "Its effects had to start again, live, each time. Keep time and chance out of which it makes, "
            "and record it without -n."
        )
        return Problem(kind="restart", message=message)
