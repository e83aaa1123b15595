"""One example that a suite runs."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.suites.origins.places import note_maker


@dataclass(frozen=True)
class Case:
    """With no `id`, a digest of the input is the id. `extra` holds a file's other columns."""

    id: str = ""
    input: Any = None
    expected: Any = None
    tags: Sequence[str] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        note_maker(self, sys._getframe().f_back)
