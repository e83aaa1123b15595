"""vcrpy's cassettes, opened by the project's own plugin and settings, but with no client patched."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.audit.vcrpy.lazy_patches import Changes, LazyPatches
from harness.audit.vcrpy.read_only import read_only
from harness.moving.cassette import OpenCassette
from harness.moving.draft import Orders


class OpenCassettes:
    """The cassettes that are open now. As under vcrpy, the innermost answers."""

    def __init__(self, root: Path, orders: Orders) -> None:
        self._root, self._orders = root, orders
        self.listeners: list[Callable[[OpenCassette], None]] = []  # each hears of a cassette as it is opened
        self._open: list[OpenCassette] = []

    def innermost(self) -> OpenCassette | None:
        """Return the cassette that vcrpy would ask, if one is open."""
        return next(reversed(self._open.copy()), None)

    @contextlib.contextmanager
    def in_place_of_patches(self) -> Iterator[None]:
        """Have each cassette join these while it is open, and leave its file and the clients alone."""
        with read_only(self._root), LazyPatches() as patches:
            patches.on_import("vcr.cassette", self._without_patches)
            yield

    def _without_patches(self, module: ModuleType) -> Changes:
        def while_open(_context: Any, cassette: Any) -> Iterator[Any]:
            opened = OpenCassette(cassette, self._root, self._orders)
            for listener in self.listeners:
                listener(opened)
            self._open.append(opened)
            try:
                yield cassette
            finally:
                self._open.remove(opened)

        return [(module.CassetteContextDecorator, "_patch_generator", while_open)]
