"""Each case's row in a baseline, as a single-file syrupy snapshot.

The extension is called directly, never through the `snapshot` fixture. syrupy's flags act through that
fixture's session, so none of them reaches a baseline.

Importing syrupy imports pytest, which is why `baseline.py` reads a whole baseline without this module.
"""

import contextlib
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from syrupy.data import SnapshotCollection
from syrupy.exceptions import SnapshotDoesNotExist
from syrupy.extensions.single_file import SingleFileSnapshotExtension

from harness.baselines.baseline import read_head
from harness.baselines.files import case_file, folder_of
from harness.baselines.format import USAGE_FIELDS, indented, one_line, parse_row
from harness.baselines.rows import Change, compare_row
from harness.baselines.upgrade import is_upgrade
from harness.diagnose.layers import DIAGNOSIS_VERSION
from harness.errors import DamagedFile, UsageError
from harness.settings import Project
from harness.suites.results.scorecard import Row, Scorecard

try:
    _read_file = SingleFileSnapshotExtension.read_snapshot_data_from_location
except AttributeError:  # syrupy 4
    _read_file = SingleFileSnapshotExtension._read_snapshot_data_from_location  # type: ignore[attr-defined]


class RowFiles(NamedTuple):
    """A serialised row: its snapshot in `cases/`, and its bookkeeping under the same name in `usage/`."""

    case: bytes
    usage: bytes


class AcceptedRow(NamedTuple):
    """A case's row in a baseline, and the files that it was read from."""

    row: Row
    files: RowFiles | None  # None in format 1, whose head holds every row


class BaselineLocation:
    """Where a suite's snapshots are. It stands in for syrupy's location of a test, which `accept` lacks."""

    def __init__(self, project: Project, name: str) -> None:
        folder = folder_of(project.baseline(name))
        self.shown = project.shown(folder)
        self._folder = str(folder)

    def path(self, part: str, name: str) -> str:
        """Return the path of a case's file in `cases/` or `usage/`."""
        return f"{self._folder}{os.sep}{part}{os.sep}{name}"

    # syrupy asks these so as to warn of a snapshot that is not named after its test.
    def matches_snapshot_location(self, _: str) -> bool:
        return True

    def matches_snapshot_name(self, _: str) -> bool:
        return True


class RowExtension(SingleFileSnapshotExtension):
    """Names, serialises, reads and compares the rows of one suite. A snapshot's index is its case's id."""

    # When `matches` last said no: the accepted row as today's diagnosis reads it, and each change.
    comparison: tuple[Row, list[Change]]

    def __init__(self, location: BaselineLocation, head: Scorecard, *, upgraded: bool = False) -> None:
        self._location = location
        self._head = head
        self._upgraded = upgraded
        self._rows_in_head = {case_file(row.id): row for row in head.rows}

    @classmethod
    def get_snapshot_name(cls, *, test_location: Any, index: int | str = 0) -> str:
        return case_file(str(index))

    @classmethod
    def get_location(cls, *, test_location: Any, index: int | str) -> str:
        name = cls.get_snapshot_name(test_location=test_location, index=index)
        return str(test_location.path("cases", name))

    @classmethod
    def serialize(cls, data: Row, **_: Any) -> Any:
        """Return the row's `RowFiles`."""
        fields = data.model_dump(exclude_defaults=True)
        fields.pop("rewritten", None)
        usage = {"id": data.id}
        for name in list(fields):
            if name in USAGE_FIELDS:
                usage[name] = fields.pop(name)
        # Usage is one line, so that git never mixes two branches' bookkeeping.
        return RowFiles(indented(fields).encode(), one_line(usage).encode())

    def read_snapshot_data_from_location(
        self, *, snapshot_location: str, snapshot_name: str, session_id: str
    ) -> Any:
        """Return an `AcceptedRow`, or None if the baseline has none. Raises `ValueError` or `OSError`."""
        if snapshot_name in self._rows_in_head:
            return AcceptedRow(self._rows_in_head[snapshot_name], None)
        case, usage = (
            _read_file(self, snapshot_location=path, snapshot_name=snapshot_name, session_id=session_id)
            for path in (snapshot_location, self._location.path("usage", snapshot_name))
        )
        if case is None and usage is None:
            return None
        if case is None or usage is None:
            raise ValueError(f"{snapshot_name} is in only one of cases/ and usage/")
        row = parse_row(case, usage, snapshot_name, self._location.shown)
        if self._head.diagnosis != DIAGNOSIS_VERSION:  # a scorecard marks what an older one did not keep
            card = Scorecard(name="", source="", metrics={}, diagnosis=self._head.diagnosis, rows=[row])
            row = card.rows[0]
        return AcceptedRow(row, RowFiles(case, usage))

    def matches(self, *, serialized_data: RowFiles, snapshot_data: AcceptedRow) -> bool:
        """Compare by bytes, then by meaning: another price, line end or diagnosis may be all that differs."""
        accepted = snapshot_data.row
        if serialized_data == snapshot_data.files and not accepted.out_of_step:  # that fails even if accepted
            return True
        received = parse_row(*serialized_data, case_file(accepted.id), self._location.shown)
        before, changes = compare_row(accepted, received, upgraded=self._upgraded)
        self.comparison = before, changes
        return not changes

    @classmethod
    def write_snapshot_collection(cls, *, snapshot_collection: SnapshotCollection, **_: Any) -> None:
        raise UsageError("Only `harness accept --reason` writes a baseline.")

    # What syrupy 4 calls the same two methods.
    _read_snapshot_data_from_location = read_snapshot_data_from_location
    _write_snapshot_collection = write_snapshot_collection


@dataclass
class CaseSnapshot:
    """What a baseline holds of one case, for the case's item to compare its row with."""

    extension: RowExtension | None = None  # None when there is no baseline, or this case's cannot be read
    accepted: AcceptedRow | None = None

    @property
    def has_baseline(self) -> bool:
        return self.extension is not None

    @property
    def row(self) -> Row | None:
        if self.accepted is None:
            return None
        return self.accepted.row

    def compare(self, row: Row) -> tuple[Row | None, list[Change]]:
        """Return the accepted row, if there is one, and how this row differs from it."""
        if self.extension is None or self.accepted is None:
            return None, []
        serialized = self.extension.serialize(row)
        if self.extension.matches(serialized_data=serialized, snapshot_data=self.accepted):
            return self.accepted.row, []
        return self.extension.comparison


class SuiteSnapshots:
    """A suite's snapshots, of which each item reads only its own.

    What cannot be read counts as no baseline here. The verdict has the whole baseline, and names the damage.
    """

    def __init__(self, project: Project, name: str, *, checks_replies: bool) -> None:
        self._location = BaselineLocation(project, name)
        self._extension: RowExtension | None = None
        with contextlib.suppress(DamagedFile):
            head = read_head(project, name)
            if head is not None:
                upgraded = is_upgrade(head, DIAGNOSIS_VERSION, checks_replies)
                self._extension = RowExtension(self._location, head, upgraded=upgraded)

    def read(self, case: str) -> CaseSnapshot:
        """Return the snapshot of the case with this id."""
        if self._extension is None:
            return CaseSnapshot()
        location: Any = self._location
        try:
            accepted: Any = self._extension.read_snapshot(test_location=location, index=case, session_id="")
        except SnapshotDoesNotExist:
            return CaseSnapshot(self._extension)
        except (ValueError, OSError):
            return CaseSnapshot()
        return CaseSnapshot(self._extension, accepted)
