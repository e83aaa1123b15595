"""Starting a case again with its effects live, since a live effect must not follow a replayed write.

A case that needs it leaves a mark and ends. The command then runs pytest once more, so that the case's
fixtures, and whatever the app remembers, start afresh too.
"""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from harness.host.clock import real_time
from harness.recording.effects import Effects
from harness.recording.problem import Problem
from harness.settings import Project
from harness.store.takes import timestamp

OUTDATED = (
    "A recorded model reply is tied to the run that got it, by a signature, a masked value or an id that the "
    "provider has forgotten, and no live call can follow it."
)


class Restarts:
    """The marks of one command, which all its processes share."""

    def __init__(self, project: Project, run: str) -> None:
        self._project, self._run = project, run
        self._marks: dict[str, list[str]] = {}

    @cached_property
    def _folder(self) -> Path:
        return self._project.scratch("locks")

    def _mark(self, effects: Effects) -> Path:
        name = hashlib.sha256(effects.name.encode(errors="replace")).hexdigest()[:24]
        return self._folder / f"{self._run}-{name}.{'shared' if effects.is_shared else 'restart'}"

    def marks(self, effects: Effects) -> list[str]:
        """Return each time when an earlier pass marked these effects. No older take may answer them."""
        if effects.name not in self._marks:
            mark = self._mark(effects)
            self._marks[effects.name] = mark.read_text(encoding="utf-8").split() if mark.exists() else []
        return self._marks[effects.name]

    @property
    def has_shared(self) -> bool:
        """Whether an import or a wide fixture has been marked."""
        return any(self._folder.glob(f"{self._run}-*.shared"))

    def asks_models_again(self, effects: Effects) -> bool:
        """Return whether an earlier pass found the case's model replies outdated."""
        return bool(self.marks(_replies(effects)))

    def ask_models_again(self, effects: Effects) -> Problem:
        """Mark the case's model replies, and return the problem that ends it."""
        return self.ask([_replies(effects)]).model_copy(update={"message": OUTDATED})

    def is_forgotten(self, key: str) -> bool:
        """Return whether an earlier pass found that the provider no longer knows this request's reply."""
        return bool(self.marks(_turn(key)))

    def forget(self, keys: Iterable[str]) -> Problem:
        """Mark the replies to these requests for every case, and return the problem that ends this one."""
        return self.ask(map(_turn, keys)).model_copy(update={"message": OUTDATED})

    def clear_all_but(self, effects: Effects) -> None:
        """Remove the marks that would have a later run ask the model again. That of `effects` is harmless."""
        for mark in self._folder.glob(f"{self._run}-*.restart"):
            if mark != self._mark(effects):
                mark.unlink()

    def ask(self, stale: Iterable[Effects]) -> Problem:
        """Mark the effects, and return the problem that ends their case."""
        for effects in stale:
            times = [*self.marks(effects), timestamp(real_time())]
            self._mark(effects).write_text(" ".join(times), encoding="utf-8")
        message = (
            "Its service calls had to run again each time. Which calls it makes must not depend on time or "
            "chance. If pytest sets up and tears down one of its fixtures twice, give that fixture "
            "another scope."
        )
        return Problem(kind="restart", message=message)


def _replies(effects: Effects) -> Effects:
    return Effects(f"{effects.name}\0replies", is_shared=effects.is_shared)


def _turn(key: str) -> Effects:
    return Effects(f"{key}\0turn")
