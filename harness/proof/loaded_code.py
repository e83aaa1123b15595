"""Tells whether two runs had the same code, so that an edit is not taken for an unfaithful replay."""

import hashlib
import inspect
import sys
from collections.abc import Collection
from functools import cached_property
from pathlib import Path


class LoadedCode:
    """The project's Python files that were imported before the first case, and so by any selection."""

    def __init__(self, root: Path, left_out: Collection[Path] = ()) -> None:
        self._root, self._left_out = root, left_out
        self._modules = list(sys.modules.values())

    @cached_property
    def digest(self) -> str:
        # Not `getattr`, which would load a lazy module.
        files = [inspect.getattr_static(module, "__file__", None) for module in self._modules]
        own = {Path(file) for file in files if isinstance(file, str) and file.startswith(str(self._root))}
        digest = hashlib.sha256()
        for path in sorted(own.difference(self._left_out)):
            if "site-packages" not in path.parts and path.is_file():
                digest.update(path.read_bytes())
        return digest.hexdigest()[:16]
