"""The line of Python at which a case was made. It is kept beside the case, whose fields are the user's."""

import weakref
from pathlib import Path
from types import FrameType

_MADE_AT: dict[int, tuple[str, int]] = {}  # by the case's id(), for as long as the case lives


def note_maker(case: object, initializer: FrameType | None) -> None:
    """Note which line has called a case's `__init__`, whose frame is given."""
    if initializer is None or initializer.f_code.co_name != "__init__" or initializer.f_back is None:
        return
    maker = initializer.f_back
    if not maker.f_globals.get("__name__", "").startswith("harness."):
        _MADE_AT[id(case)] = maker.f_code.co_filename, maker.f_lineno
        weakref.finalize(case, _MADE_AT.pop, id(case), None)


def made_at(case: object, root: Path) -> str | None:
    """Return the file and line that made a case, if that is in the project's own code."""
    if id(case) not in _MADE_AT:
        return None
    return place_in(root, *_MADE_AT[id(case)])


def place_in(root: Path, file: str, line: int) -> str | None:
    """Return a place as `path:line`, from the project's root, or None if it is outside or installed."""
    path = Path(file)
    if not path.is_relative_to(root) or "site-packages" in path.relative_to(root).parts:
        return None
    return f"{path.relative_to(root).as_posix()}:{line}"
