"""Tells whether two runs had the same code, so that an edit is not taken for an unfaithful replay."""

import functools
import hashlib
import inspect
import sys
from pathlib import Path


def code_digest(root: Path) -> str:
    """Return a digest of the project's Python files that this process has imported."""
    return _digest(root, len(sys.modules))


@functools.lru_cache(maxsize=1)
def _digest(root: Path, _modules_loaded: int) -> str:
    # Not `getattr`, which would load a lazy module.
    files = [inspect.getattr_static(module, "__file__", None) for module in list(sys.modules.values())]
    in_project = {file for file in files if isinstance(file, str) and file.startswith(str(root))}
    digest = hashlib.sha256()
    for path in map(Path, sorted(in_project)):
        if "site-packages" not in path.parts and path.is_file():
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
