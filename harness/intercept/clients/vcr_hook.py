"""Refuses a vcrpy cassette inside a scope.

vcrpy's stubs lie above our hooks and by default ignore the body, so they would answer an edited prompt.
"""

import contextlib
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.host.vcr_patches import cassette_in_place
from harness.recording.effects import Effects
from harness.recording.problem import Problem
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.settings import Project

# The path of the cassette that an import or a wide fixture has opened, by its effects.
_opened_by: weakref.WeakKeyDictionary[Effects, str] = weakref.WeakKeyDictionary()


def patch(vcr_patch: ModuleType, recorder: Recorder) -> list[tuple[type, str, Any]]:
    """Return the attribute to set, so that a cassette is seen just before its patches go in."""
    build = vcr_patch.CassettePatcherBuilder.build

    def build_unless_in_a_scope(builder: Any) -> Iterator[Any]:
        for index, patcher in enumerate(build(builder)):
            if index == 0:
                _meet_cassette(recorder, str(builder._cassette._path))
            yield patcher

    return [(vcr_patch.CassettePatcherBuilder, "build", build_unless_in_a_scope)]


def _meet_cassette(recorder: Recorder, path: str) -> None:
    scope = recorder.scope()
    if scope is None or scope is recorder.strays:
        return
    if scope.effects.is_shared:
        # Unmarked tests may share it, and must get what they would without us. Those of ours fail later.
        _opened_by[scope.effects] = path
    else:
        recorder.refuse(scope, _problem(scope, path))


def note_cassettes(scope: Scope) -> None:
    """Take a case's verdict if a cassette is open, or was in the imports and fixtures that it builds on."""
    if scope.ledger.problems:
        return
    path = cassette_in_place()
    if path is not None:
        scope.ledger.note(_problem(scope, path))
    elif _opened_by:
        for effects in scope.effects.with_earlier():
            if effects in _opened_by:
                scope.ledger.note(_problem(scope, _opened_by[effects], f"was opened by the {effects.name}"))


def _problem(scope: Scope, path: str, how: str = "is open") -> Problem:
    return Problem(kind="blocked", message=two_recorders(scope.store.cassettes.project, path, how))


def two_recorders(project: Project, path: str, how: str = "is open") -> str:
    """Return why nothing of ours runs with this cassette, and what to change."""
    with contextlib.suppress(OSError, ValueError):  # a persister of the project's may take any name
        path = project.shown(Path(path).absolute())
    return (
        f"The vcrpy cassette {path} {how}, so vcrpy would answer in place of harness, and an edited prompt "
        "could pass.\nRemove the `vcr` marker or the `use_cassette` that opens it. To keep its replies, "
        "first run `harness import` while the test has vcrpy alone."
    )
