"""Settings in `[tool.harness]` under which the gate sees less than it did at the base."""

import tomllib
from collections.abc import Iterator
from typing import Any

from harness.gate.git import file_at
from harness.report import display
from harness.settings import Project, Settings

# Each entry of these hides something: from a request's key, from an output, or from the recorder.
_HIDING_LISTS = ("mask", "ignore_fields", "ignore_headers", "redact", "passthrough", "block")
_OPEN_WHEN = {"seal": False, "allow_downloads": True}


def loosened(project: Project, commit: str) -> Iterator[str]:
    """Yield a sentence for each."""
    before, after = _settings_at(project, commit), project.settings
    for name in _HIDING_LISTS:
        new = [entry for entry in getattr(after, name) if entry not in getattr(before, name)]
        if new:
            yield f"New under {name} in pyproject.toml, for every suite: {display.listed(new)}"
    gone = [server for server in before.model_servers if server not in after.model_servers]
    if gone:
        yield f"Gone from model_servers in pyproject.toml, and so no longer recorded: {display.listed(gone)}"
    for name, value in _OPEN_WHEN.items():
        if getattr(after, name) == value != getattr(before, name):
            yield f"pyproject.toml now has {name} = {str(value).lower()}."


def _settings_at(project: Project, commit: str) -> Settings:
    """Settings that cannot be read there count as the defaults, so that all of today's are listed."""
    content = file_at(project.root, commit, "pyproject.toml") or b""
    try:
        table: dict[str, Any] = tomllib.loads(content.decode("utf-8-sig"))["tool"]["harness"]
        return Settings.model_validate(table)
    except (ValueError, KeyError, TypeError):
        return Settings()
