"""Readying a baseline to tell how its cases were edited since."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from harness.data import map_strings
from harness.errors import DamagedFile, UsageError
from harness.gate.git import versions_of
from harness.gate.manifest import Manifest
from harness.rewrite.secrets.private import without_digests
from harness.rewrite.secrets.scrub import Scrubber
from harness.suites.case import Case
from harness.suites.origins.case_file import CaseFile
from harness.suites.origins.parts import WITHHELD, note_parts
from harness.suites.results.result import CaseResult
from harness.suites.results.scorecard import Row, Scorecard
from harness.suites.suite import identified

_MOST_VERSIONS = 20


class OldLabels:
    """Gives the edited cases of a baseline their old labels, scrubbed by today's rules.

    A row that does not hold its label gets it from a version of the case file in git. Only a case with
    the row's own digest is believed.
    """

    def __init__(self, root: Path, scrubber: Scrubber, manifest: Manifest) -> None:
        self._root, self._scrubber = root, scrubber
        self._files = {suite.name: suite.case_file for suite in manifest.suites}

    def add_to_all(self, baselines: Iterable[Scorecard | DamagedFile], results: Iterable[CaseResult]) -> None:
        """Do it for the committed baselines of a run."""
        rows: dict[str | None, list[Row]] = defaultdict(list)
        for result in results:
            if result.row:
                rows[result.suite].append(result.row)
        for baseline in baselines:
            if isinstance(baseline, Scorecard):
                self.add_to(baseline, rows[baseline.name], "HEAD")

    def add_to(self, baseline: Scorecard, rows: Iterable[Row], commit: str) -> None:
        """Do it for one baseline, given today's rows. git is searched from `commit` backwards."""
        today = {row.id: row for row in rows}
        wanted: dict[str, Row] = {}
        for row in baseline.rows:
            now = today.get(row.id)
            if now and now.case == row.case:
                if row.expected != now.expected and row.expected != self._scrubbed(row.expected):
                    row.expected = WITHHELD
            elif row.input_digest:
                row.expected = self._scrubbed(row.expected)
            elif now:
                wanted[row.case] = row
        file = self._files.get(baseline.name)
        if not wanted or file is None:
            return
        for case, case_digest in self._earlier_cases(file, commit):
            if case_digest in wanted:
                note_parts(wanted.pop(case_digest), case, self._scrubbed)
            if not wanted:
                return

    def _earlier_cases(self, file: CaseFile, commit: str) -> Iterator[tuple[Case, str]]:
        for content in versions_of(self._root, file.path, commit, _MOST_VERSIONS):
            with tempfile.TemporaryDirectory() as folder:
                copy = Path(folder, Path(file.path).name)
                copy.write_bytes(content)
                try:
                    cases = [identified(case, file.path) for case in file.read(copy)]
                except UsageError:  # that version had a mistake, or other columns
                    continue
            yield from cases

    def _scrubbed(self, label: Any) -> Any:
        return map_strings(self._scrubber.data(label), without_digests)
