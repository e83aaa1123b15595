"""One example that a suite runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Case:
    """With no `id`, a digest of the input is the id. `extra` holds a file's other columns."""

    id: str = ""
    input: Any = None
    expected: Any = None
    tags: Sequence[str] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
