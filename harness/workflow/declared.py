"""What a project declares that it needs, and which of its optional sets the tests use."""

import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from harness.errors import UsageError

US = "replay-harness"
_FOR_TESTS = re.compile(r"(?<![a-z])(dev|develop|development|tests?|testing|evals?|ci)(?![a-z])", re.I)
_BASE = ("requirements", "base", "common", "main")
_FILES = ("requirements*.txt", "*[-_]requirements.txt", "requirements/*.txt", "test*/requirements*.txt")
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")
_TRAILER = re.compile(r"(^|\s)#.*|\s--hash.*|\\$")


def read_toml(path: Path) -> dict[str, Any]:
    """Return a TOML file's data, or none if there is no such file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None


def read_text(path: Path) -> str:
    """Return a file's text, or none if there is no such file."""
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


class Declared:
    """The requirements that one folder's files declare."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = read_toml(folder / "pyproject.toml")
        self.project: dict[str, Any] = self.config.get("project", {})
        self.tools: dict[str, Any] = self.config.get("tool", {})
        self.poetry: dict[str, Any] = self.tools.get("poetry", {})
        self.name: str = self.project.get("name") or self.poetry.get("name", "")
        self.dependencies: list[str] = self.project.get("dependencies", [])
        self.extras: dict[str, list[str]] = (
            self.project.get("optional-dependencies") or self.poetry.get("extras") or self._built_extras()
        )
        self.groups: dict[str, list[str]] = {
            name: [each for each in group if isinstance(each, str)]
            for name, group in self.config.get("dependency-groups", {}).items()
        }
        paths = (path for pattern in _FILES for path in sorted(folder.glob(pattern)) if path.is_file())
        self.files = {path.relative_to(folder).as_posix(): _lines(path, set()) for path in paths}

    def exists(self) -> bool:
        """Return whether there is anything here to install."""
        return bool(self.project or self.poetry or self.groups or self.files or self.is_built())

    def is_built(self) -> bool:
        """Return whether the project says how it is built."""
        has_setup = (self.folder / "setup.py").exists() or "[options" in read_text(self.folder / "setup.cfg")
        return "build-system" in self.config or has_setup

    def installed(self) -> metadata.Distribution | None:
        """Return the project itself, if it is installed in this environment."""
        url = f'"{self.folder.as_uri()}"'
        found = (
            each for each in metadata.distributions() if url in (each.read_text("direct_url.json") or "")
        )
        return next(found, None)

    def needed_files(self) -> list[str]:
        """Return the requirements files to install, the app's own first."""
        base = [name for name in self.files if Path(name).stem in _BASE and not name.startswith("test")]
        return list(dict.fromkeys(base + needed(self.files))) or list(self.files)[:1]

    def _built_extras(self) -> dict[str, list[str]]:
        """Return the extras that only a build knows, such as those in setup.py."""
        if not self.is_built() or not (installed := self.installed()):
            return {}
        lines = [line.replace("'", '"').partition(";") for line in installed.requires or ()]
        return {
            extra: [requirement for requirement, _, marker in lines if f'extra == "{extra}"' in marker]
            for extra in installed.metadata.get_all("Provides-Extra", ())
        }


def needed(sets: dict[str, list[str]]) -> list[str]:
    """Return the sets that are named for tests, or list us or pytest, or are installed here."""
    return [
        name
        for name, lines in sets.items()
        if _FOR_TESTS.search(name) or named(lines, US) or named(lines, "pytest") or is_installed(lines)
    ]


def named(lines: Iterable[str], name: str) -> list[Requirement]:
    """Return the requirements for one package."""
    return [each for each in _requirements(lines) if canonicalize_name(each.name) == name]


def is_installed(lines: Iterable[str]) -> bool:
    """Return whether there are requirements, and this environment meets them all."""
    wanted = [each for each in _requirements(lines) if not each.marker or each.marker.evaluate()]
    try:
        return bool(wanted) and all(
            each.specifier.contains(metadata.version(each.name), prereleases=True) for each in wanted
        )
    except metadata.PackageNotFoundError:
        return False


def _requirements(lines: Iterable[str]) -> list[Requirement]:
    found = []
    for line in lines:
        with suppress(InvalidRequirement):  # an option, a path or a URL
            found.append(Requirement(line))
    return found


def _lines(path: Path, seen: set[Path]) -> list[str]:
    """Return a requirements file's lines, with those of the files that it includes."""
    seen.add(path.resolve())
    lines = []
    for line in (_TRAILER.sub("", line).strip() for line in read_text(path).splitlines()):
        if not (include := _INCLUDE.fullmatch(line)):
            lines.append(line)
        elif (other := path.parent / include[1]).resolve() not in seen:
            lines += _lines(other, seen)
    return lines
