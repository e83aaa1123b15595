"""What the formats share: a record, a problem at a line, and the limits."""

from typing import Any, NamedTuple

MAX_CASES = 1_000_000
MAX_BYTES = 256 << 20
MAX_DEPTH = 100

TEXT_COLUMNS = ("id", "tags")  # kept as written, where a format would read a number


class Record(NamedTuple):
    line: int
    fields: Any
    from_table: bool = False  # an empty cell is then the only way to leave a value out


class Problem(Exception):
    """A mistake in a case file, and its fix. `read_cases` adds the file's name."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.line = line


def too_many_cases() -> Problem:
    return Problem(f"there are more than {MAX_CASES:,} cases. Split them over several suites.")


def too_deep(line: int | None) -> Problem:
    return Problem(f"values are nested more than {MAX_DEPTH} deep. Flatten them.", line)


def folded(name: str) -> str:
    return name.strip().casefold()


def quoted(value: object) -> str:
    """A value from the file, short and inert enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
