"""A regression gate for software that calls language models.

PYTEST_DONT_REWRITE: or pytest warns that the command has imported its plugin already.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness import metrics
    from harness.errors import AlignError, ParseError, ReplayError
    from harness.intercept.mcp.command import mcp_command
    from harness.standalone.block import replay
    from harness.suites.case import Case
    from harness.suites.metric import Score, metric
    from harness.suites.running import align, aside, calls, parse, stage, unscored
    from harness.suites.suite import suite

__all__ = [
    "AlignError",
    "Case",
    "ParseError",
    "ReplayError",
    "Score",
    "align",
    "aside",
    "calls",
    "mcp_command",
    "metric",
    "metrics",
    "parse",
    "replay",
    "stage",
    "suite",
    "unscored",
]

# Each name is imported when it is first used, so that the command and the plugin load only what they need.
_HOMES = {
    "harness.intercept.mcp.command": ("mcp_command",),
    "harness.errors": ("AlignError", "ParseError", "ReplayError"),
    "harness.standalone.block": ("replay",),
    "harness.suites.case": ("Case",),
    "harness.suites.metric": ("Score", "metric"),
    "harness.suites.running": ("align", "aside", "calls", "parse", "stage", "unscored"),
    "harness.suites.suite": ("suite",),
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
