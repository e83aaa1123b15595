"""The baseline file: an accepted scorecard, one row a line."""

import json
from typing import Literal
from urllib.parse import unquote

from harness.errors import DamagedFile
from harness.settings import Project
from harness.store.format import describe_damage, has_conflict
from harness.suites.scorecard import Scorecard

FORMAT = 1
MARKER = "harness_baseline"


class Conflicted(DamagedFile):
    """The one kind of damage that `accept` mends."""


class Baseline(Scorecard):
    """A scorecard that a person accepted, and why."""

    harness_baseline: Literal[1]
    reason: str
    commit: str | None = None  # HEAD when it was accepted

    def dump(self) -> str:
        """Return the file's text, with one row a line so that diffs and merges go by case."""
        fields = self.model_dump(exclude={"rows"})
        order = [MARKER, "name", "source", "reason", "commit", "diagnosis", "metrics", "figures", "by_tag"]
        order += ["checks_replies"] if self.checks_replies else []
        head = [f'"{name}": {_line(fields[name])},' for name in order]
        rows = ",\n".join(_line(row.model_dump(exclude_defaults=True)) for row in self.rows)
        return "\n".join(["{", *head, '"rows": [', rows, "]", "}", ""])


def _line(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def parse_baseline(content: bytes, shown: str) -> Baseline:
    """Return the baseline in a file's bytes, or raise `DamagedFile`, naming it as `shown`."""
    try:
        baseline = Baseline.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
        if len({row.id for row in baseline.rows}) < len(baseline.rows):
            raise ValueError("a case has two rows")
    except ValueError as error:
        words = f"{shown} {describe_damage(content, MARKER, FORMAT, error)}."
        if has_conflict(content):
            raise Conflicted(f'{words} Write it anew: harness accept --reason "..."') from None
        raise DamagedFile(f"{words} It was left as it is: restore a readable version from git.") from None
    return baseline


def read_baseline(project: Project, name: str) -> Baseline | None:
    """Return a suite's baseline, or None if it has none. Raises `DamagedFile`."""
    path = project.baseline(name)
    try:
        return parse_baseline(path.read_bytes(), project.shown(path))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise DamagedFile(f"{project.shown(path)} cannot be read: {error.strerror}.") from None


def baseline_names(project: Project) -> list[str]:
    """Return the suites that have a baseline. Another tool's files in the folder are left out."""
    paths = sorted(project.baselines.glob("*.json"))
    return [unquote(path.stem) for path in paths if path.is_file() and MARKER.encode() in path.read_bytes()]
