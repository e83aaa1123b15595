"""Patches for modules that the project may not have imported yet."""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import wrapt

from harness.host.patches import Patches

Changes = Iterable[tuple[Any, str, Any]]


class LazyPatches(Patches):
    """vcrpy notes each client's own functions as it is imported, so we must not import it first."""

    def on_import(self, name: str, changes_for: Callable[[ModuleType], Changes]) -> None:
        """Patch a module now or when it is imported, unless the stack has closed by then."""
        pending = [changes_for]

        def patch(module: ModuleType) -> None:
            if pending:
                self.set(pending.pop()(module))

        self.callback(pending.clear)
        wrapt.register_post_import_hook(patch, name)
