"""Finds the root of a project. Both the entry points and the package ask, and it imports neither.

PYTEST_DONT_REWRITE: or pytest warns that the command has imported its plugin already.
"""

import json
import os
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

VCR_BASELINE = "baselines/_vcr"  # the folder that `harness accept --vcr` writes

_PACKAGE_FILES = ("pyproject.toml", "setup.py")
_ROOT_MARKERS = (*_PACKAGE_FILES, "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini", ".git")


def find_root(start: Path) -> Path:
    """Return the root of the project that holds a folder, or else the folder itself.

    That is the nearest one with a project's files, unless those are only settings for the tests of a project
    further up, as in `tests/pytest.ini`.
    """
    folders = (start, *start.parents)
    nearest = next((folder for folder in folders if has_any(folder, _ROOT_MARKERS)), start)
    if _has_recorded(nearest):
        return nearest
    is_package = has_any(nearest, _PACKAGE_FILES)
    for below, folder in pairwise((nearest, *nearest.parents)):
        if has_any(below, [".git"]):
            break
        if has_baseline_for(folder, nearest):
            return folder
        if not is_package and is_used_by(folder):
            return folder
        is_package = is_package or has_any(folder, _PACKAGE_FILES)
    return nearest


def has_any(folder: Path, names: Iterable[str]) -> bool:
    """Return whether a folder holds one of these files."""
    return any(os.access(f"{folder}/{name}", os.F_OK) for name in names)


def is_used_by(root: Path) -> bool:
    """Return whether a project has our settings, recordings or baselines."""
    if (settings := root / "pyproject.toml").is_file() and b"[tool.harness" in settings.read_bytes():
        return True
    return _has_recorded(root)


def _has_recorded(root: Path) -> bool:
    if (root / "cassettes/_credentials").is_dir() or (root / "cassettes/_shared").is_dir():
        return True
    baselines = (path for path in root.glob("baselines/*.json") if path.is_file())
    if any(b'"harness_baseline"' in path.read_bytes() for path in baselines):
        return True
    firsts = (name for folder in root.glob("cassettes/*/") for name in os.listdir(folder)[:4])  # noqa: PTH208
    return any(re.match(r"[0-9a-f]{40}([0-9a-f]{24})?\b", name) for name in firsts)


def gated_files(project: Path) -> list[Path]:
    """Return the files that a project's baselines name. Its own folder stands for unknown ones."""
    heads = [path.read_bytes() for path in project.glob("baselines/*.json") if path.is_file()]
    try:
        files = [project / json.loads(head)["source"] for head in heads if b'"harness_baseline"' in head]
    except (ValueError, LookupError, TypeError):  # a run of its own names the damage
        return [project]
    return files or ([project] if (project / "cassettes").is_dir() else [])


def has_baseline_for(project: Path, member: Path) -> bool:
    """Return whether a project's baselines name a file in one of its folders."""
    return any(source.is_relative_to(member) for source in gated_files(project))
