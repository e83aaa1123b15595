"""The limits behind the agent findings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.errors import UsageError

_LEAST = {
    "context_tokens": 1,
    "context_ratio": 1,
    "loop_repeats": 2,
    "empty_repeats": 2,
    "round_length": 1,
    "lost_characters": 1,
    "tool_errors": 1,
    "schema_mismatches": 1,
    "calls_as_text": 1,
}


@dataclass(frozen=True, slots=True)
class Thresholds:
    """When each finding on an agent is raised."""

    context_tokens: int = 100_000  # the most prompt tokens in one turn
    context_ratio: float = 1.5  # the most that the peak may be, over the baseline's
    loop_repeats: int = 3  # the same call with the same result
    empty_repeats: int = 3  # reworded calls in a row that come back empty
    round_length: int = 500  # a result that stops mid-line at a multiple of this was cut
    lost_characters: int = 1  # missing from a result, against an earlier turn or the HTTP reply
    tool_errors: int = 1
    schema_mismatches: int = 1
    calls_as_text: int = 1

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            value = getattr(self, name)
            kinds, wanted = (
                ((int, float), "a number") if name == "context_ratio" else ((int,), "a whole number")
            )
            if type(value) not in kinds or not least <= value < math.inf:
                raise UsageError(f"The threshold {name} is {value!r}. Give {wanted}, {least} or more.")

    @classmethod
    def of(cls, mapping: Mapping[str, Any] | None) -> "Thresholds":
        """Return the thresholds that a suite gives, checked."""
        if mapping is None:
            return cls()
        if not isinstance(mapping, Mapping):
            raise UsageError(f'Thresholds are {mapping!r}. Give a mapping, such as {{"loop_repeats": 4}}.')
        for name in mapping:
            if name not in _LEAST:
                raise UsageError(f"There is no threshold {name!r}. Choose from: {', '.join(_LEAST)}.")
        return cls(**mapping)
