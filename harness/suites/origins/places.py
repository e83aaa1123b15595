"""The line of the project's Python at which a case was made."""

from pathlib import Path

from harness.suites.case import MADE_AT


def made_at(case: object, root: Path) -> str | None:
    """Return the file and line that made a case, if that is in the project's own code."""
    if id(case) not in MADE_AT:
        return None
    return place_in(root, *MADE_AT[id(case)])


def place_in(root: Path, file: str, line: int) -> str | None:
    """Return a place as `path:line`, from the project's root, or None if it is outside or installed."""
    path = Path(file)
    if not path.is_relative_to(root) or "site-packages" in path.relative_to(root).parts:
        return None
    return f"{path.relative_to(root).as_posix()}:{line}"
