"""A suite's case file, with all that it takes to read it."""

from pathlib import Path

from harness.store.format import Stored
from harness.suites.case import Case


class CaseFile(Stored):
    """A case file's path and the meaning of its columns, without the suite's code."""

    path: str  # from the project root
    input: str | list[str] | None
    expected: str | None
    reads_expected: bool  # these two are what the suite's code is seen to take from its cases
    reads_keys: list[str]

    def read(self, copy: Path) -> list[Case]:
        """Return the cases in a copy of the file, such as an earlier version. Raises `UsageError`."""
        from harness.suites.casefile import read_cases
        from harness.suites.casefile.labels import Reads

        reads = Reads(self.reads_expected, frozenset(self.reads_keys))
        return read_cases(copy, shown=self.path, input=self.input, expected=self.expected, reads=reads)
