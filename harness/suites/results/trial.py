"""One case under one kind of fault."""

from typing import Any, Literal

from pydantic import Field

from harness.store.format import Stored


class Trial(Stored):
    """What a case did about a damaged reply."""

    suite: str
    case: str
    kind: str
    outcome: Literal["handled", "loud", "silent", "propagated"]
    damage: list[str]
    clean: Any = None  # the two outputs, kept for a silent or swallowed one
    damaged: Any = None
    noticed: list[str] = Field(default_factory=list)  # the metrics whose score moved
    swallowed: bool = False  # a loud one in which the app raised nothing, and gave another output
