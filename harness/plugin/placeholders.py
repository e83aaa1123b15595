"""Gives the app placeholder keys in replay, so that it takes the branch that it took with real ones."""

import builtins
import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest


class Placeholders:
    """They are in the environment, except where an unmarked test would see them."""

    def __init__(self, values: Mapping[str, str]) -> None:
        # CI sets an absent secret to an empty text, and a worker inherits the placeholders themselves.
        self._values = {n: value for n, value in values.items() if os.environ.get(n, "") in ("", value)}
        self._real = {name: "" if os.environ.get(name) == "" else None for name in self._values}
        self._is_shown = False

    @contextlib.contextmanager
    def shown(self, is_shown: bool = True) -> Iterator[None]:
        """Put them in the environment for a while, or take them out."""
        before = self._is_shown
        self._show(is_shown)
        try:
            yield
        finally:
            self._show(before)

    def _show(self, is_shown: bool) -> None:
        self._is_shown = is_shown
        for name, value in self._values.items():
            real = self._real[name]
            if is_shown and not os.environ.get(name):
                os.environ[name] = value
            elif not is_shown and os.environ.get(name) == value:
                os.environ.pop(name) if real is None else os.environ.update({name: real})

    @contextlib.contextmanager
    def importing(self, path: Path) -> Iterator[None]:
        """Hide them from a file of unmarked tests that names one, as in `skipif`.

        What it imports still sees them, since that may be the app, which a suite will use.
        """
        source = path.read_bytes() if self._values and path.is_file() else b""
        if b"harness" in source or b"replay" in source or not any(n.encode() in source for n in self._values):
            yield
            return
        real_import = builtins.__import__

        def import_with_placeholders(*arguments: Any, **options: Any) -> Any:
            with self.shown():
                return real_import(*arguments, **options)

        with self.shown(False), pytest.MonkeyPatch.context() as patch:
            patch.setattr(builtins, "__import__", import_with_placeholders)
            yield
