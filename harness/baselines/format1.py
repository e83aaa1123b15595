"""Reading a baseline of format 1, which is one file. No other module knows what is in it."""

from typing import Any, Literal

from harness.baselines.files import MARKER
from harness.suites.results.scorecard import Scorecard
from harness.wire.json_body import parse_json


class _File(Scorecard):
    harness_baseline: Literal[1]
    reason: str
    commit: str | None = None


def is_format_1(content: bytes) -> bool:
    """Return whether a baseline's head says that it has format 1."""
    data = parse_json(content)
    return isinstance(data, dict) and data.get(MARKER) == 1


def baseline_fields(content: bytes, path: str) -> dict[str, Any]:
    """Return the fields of the file's `Baseline`, or raise `ValueError`."""
    file = _File.model_validate_json(content)
    if len({row.id for row in file.rows}) < len(file.rows):
        raise ValueError("a case has two rows")
    for row in file.rows:
        row.key_order = None  # it was not kept
        row.rewritten = "" if content.startswith(b'{\n"harness_baseline": ') else path
    return {name: value for name, value in vars(file).items() if name != MARKER}
