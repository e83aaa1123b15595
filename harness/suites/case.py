"""One example that a suite runs."""

import sys
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# The file and line that made each living case, by its id(). Its fields are all the user's.
MADE_AT: dict[int, tuple[str, int]] = {}


@dataclass(frozen=True)
class Case:
    """With no `id`, a digest of the input is the id. `extra` holds a file's other columns."""

    id: str = ""
    input: Any = None
    expected: Any = None
    tags: Sequence[str] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        initializer = sys._getframe().f_back
        if initializer is None or initializer.f_code.co_name != "__init__":  # pydantic has built it
            return
        maker = initializer.f_back
        if maker and not maker.f_globals.get("__name__", "").startswith("harness."):
            MADE_AT[id(self)] = maker.f_code.co_filename, maker.f_lineno
            weakref.finalize(self, MADE_AT.pop, id(self), None)
