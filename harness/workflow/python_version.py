"""Which Python the workflow sets up."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from harness.workflow.declared import Declared, read_text

_OLDEST = 11
_VERSION = r"3\.(\d+)(?:\.\d+)?"
_PINS = {
    ".python-version": rf"^(?:c?python[-@]?)?({_VERSION})",
    ".tool-versions": rf"^python +({_VERSION})",
    "mise.toml": rf"""^python *= *["']({_VERSION})""",
    ".mise.toml": rf"""^python *= *["']({_VERSION})""",
    "runtime.txt": rf"^python-({_VERSION})",
}


def python_version(folders: Sequence[Path], declared: Declared) -> str:
    """Return the first that the project allows: the nearest pin, this Python, or a version that it names."""
    pins = [
        found[1]
        for folder in folders
        for name, pattern in _PINS.items()
        if (found := re.search(pattern, read_text(folder / name), re.MULTILINE))
    ]
    wanted = declared.project.get("requires-python") or declared.poetry.get("dependencies", {}).get("python")
    running = ".".join(map(str, sys.version_info[:3]))
    bounds = [found[0] for found in re.finditer(_VERSION, str(wanted))]
    allowed = _allowed(str(wanted or ""))
    for version in (*pins, running, *bounds, *(f"3.{minor}" for minor in range(_OLDEST, 20))):
        if (minor := int(version.split(".")[1])) >= _OLDEST:
            # The newest patch, where it is allowed: not every one is built for GitHub's runners.
            if f"3.{minor}.99" in allowed:
                return f"3.{minor}"
            if version in allowed:
                return version
    return running.rpartition(".")[0]


def _allowed(text: str) -> SpecifierSet:
    """Read `requires-python`, or Poetry's `^3.12`, `~3.12`, `3.12.*` and `3.12.4`."""
    text = re.sub(r"~(3\.\d+)(\.\d+)?", r">=\1\2,==\1.*", text.replace("^", ">="))
    with suppress(InvalidSpecifier):
        return SpecifierSet(f"=={text}" if text[:1].isdigit() else text)
    return SpecifierSet()
