"""What the formats share: a case as its file has it, a mistake at a line, and the limits."""

from typing import Any, NamedTuple

MAX_CASES = 1_000_000
MAX_BYTES = 256 << 20
MAX_DEPTH = 100
TOO_MANY = f"there are more than {MAX_CASES:,} cases. Split them over several suites."
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them."
TEXT_COLUMNS = ("id", "tags")  # kept as written, where a format would read a number


class RawCase(NamedTuple):
    """A case as its file has it, before any column has a meaning."""

    line: int
    fields: Any
    from_table: bool = False  # an empty cell is then the only way to leave a value out


class Mistake(Exception):
    """A mistake in a case file, and its fix. `read_cases` adds the file's name."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def folded(name: str) -> str:
    """Return a column's name in the form in which names are compared."""
    return name.strip().casefold()


def quoted(value: object) -> str:
    """Return a value from the file, short and safe enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
