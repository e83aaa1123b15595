"""Gives pytest's temporary folders markers that do not depend on the order, the selection or the worker."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from harness.rewrite.paths import TEMP, Folders


class TempFolders:
    """A numbered folder is named for the fixture that made it, and for the name that was asked for."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._item = ""
        self._of_item: set[str] = set()  # markers that end with it
        # The item, then the fixtures that are being set up, each with the names that it has used.
        self._makers: list[tuple[pytest.FixtureDef[Any] | None, dict[str, int]]] = [(None, {})]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        factory: Any = getattr(session.config, "_tmp_path_factory", None)  # none under `-p no:tmpdir`
        if factory is None:
            return
        get_base, make = factory.getbasetemp, factory.mktemp

        def getbasetemp() -> Path:
            base: Path = get_base()
            if TEMP not in self._folders.by_marker:
                self._folders.add(TEMP, base)
            return base

        def mktemp(basename: str, numbered: bool = True) -> Path:
            made: Path = make(basename, numbered)
            if numbered:
                self._folders.add(self._marker(str(basename)), made)
            return made

        factory.getbasetemp, factory.mktemp = getbasetemp, mktemp
        if getattr(factory, "_basetemp", None):  # a conftest.py has asked for it already
            getbasetemp()

    def _marker(self, basename: str) -> str:
        fixture, made = self._makers[-1]
        if fixture and fixture.argname == "tmp_path":
            name = fixture.argname
        else:  # without the item's name, since a case's variants and faults must find the same recordings
            name = basename.replace(self._item, "test") if self._item else basename
            name = re.sub(r"[^A-Za-z\d_.-]", "_", f"{fixture.argname}.{name}" if fixture else name).strip(".")
        made[name] = made.get(name, 0) + 1
        marker = f"{TEMP}/{name}.{made[name]}" if made[name] > 1 else f"{TEMP}/{name}"
        if fixture is None or fixture.scope == "function":
            self._of_item.add(marker)
        return marker

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self._of_item:
            self._folders.drop(self._of_item)
        self._item, self._of_item, self._makers = nodeid.rpartition("::")[2], set(), [(None, {})]

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[Any]") -> Generator[None, Any, Any]:
        self._makers.append((fixturedef, {}))
        try:
            return (yield)
        finally:
            self._makers.pop()
