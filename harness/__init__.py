"""A regression gate for software that calls language models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness import metrics
    from harness.errors import AlignError, ParseError
    from harness.score.case import Case
    from harness.score.metric import Score, metric
    from harness.score.running import align, calls, parse, stage, unscored
    from harness.score.suite import suite

__all__ = [
    "AlignError",
    "Case",
    "ParseError",
    "Score",
    "align",
    "calls",
    "metric",
    "metrics",
    "parse",
    "stage",
    "suite",
    "unscored",
]

# Each name is imported when it is first used, so that the command and the plugin load only what they need.
_HOMES = {
    "harness.errors": ("AlignError", "ParseError"),
    "harness.score.case": ("Case",),
    "harness.score.metric": ("Score", "metric"),
    "harness.score.running": ("align", "calls", "parse", "stage", "unscored"),
    "harness.score.suite": ("suite",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "metrics":
            return importlib.import_module("harness.metrics")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(home), name)
                return globals()[name]
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
