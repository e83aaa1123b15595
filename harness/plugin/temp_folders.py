"""Gives pytest's temporary folders markers that do not depend on the order, the selection or the worker."""

import re
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from harness.store.paths import TEMP, Folders


class TempFolders:
    """A numbered folder is named for the fixture that made it, and for the name that was asked for."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._makers: list[tuple[str, Counter[str]]] = [("", Counter())]  # the test, then fixtures in set-up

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
        # That one is named for its item, and a case's variants and faults must find the same recordings.
        name = fixture if fixture == "tmp_path" else re.sub(r"[^A-Za-z\d_.-]", "_", f"{fixture}.{basename}")
        made[name] += 1
        return f"{TEMP}/{name.strip('.')}{f'.{made[name]}' if made[name] > 1 else ''}"

    def pytest_runtest_logstart(self) -> None:
        self._makers[0][1].clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        self._makers.append((fixturedef.argname, Counter()))
        try:
            return (yield)
        finally:
            self._makers.pop()
