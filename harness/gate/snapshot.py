"""The baseline as a syrupy snapshot of a scorecard, which no syrupy flag can write or delete."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, NoReturn, Self

from syrupy.data import SnapshotCollection, SnapshotCollections
from syrupy.extensions.base import AbstractSyrupyExtension

from harness.errors import UsageError
from harness.gate.baseline import Baseline, read_baseline
from harness.gate.comparison import Comparison, compare
from harness.gate.decision import Looks
from harness.settings import Project
from harness.suites.metric import Aggregate
from harness.suites.scorecard import Scorecard


class BaselineExtension(AbstractSyrupyExtension):
    """A snapshot is named after its suite, whichever test asks: `snapshot(name="triage") == card`."""

    project: ClassVar[Project]
    comparison: Comparison  # what the last `matches` found

    def __init__(
        self, aggregates: Mapping[str, Aggregate] = {}, not_run: Collection[str] = (), looks: Looks = "once"
    ) -> None:
        self._aggregates, self._not_run, self._looks = aggregates, not_run, looks

    @classmethod
    def for_project(cls, project: Project) -> type[Self]:
        """Return the extension for one project. syrupy asks the class, not an instance, where a file is."""
        return type(cls.__name__, (cls,), {"project": project})

    @classmethod
    def get_snapshot_name(cls, *, test_location: Any, index: int | str = 0) -> str:
        return str(index)

    @classmethod
    def get_location(cls, *, test_location: Any, index: int | str) -> str:
        return str(cls.project.baseline(str(index)))

    def serialize(self, data: Scorecard, **_: Any) -> str:
        return data.model_dump_json()

    def read_snapshot_data_from_location(self, *, snapshot_name: str, **_: Any) -> str | None:
        baseline = read_baseline(self.project, snapshot_name)
        return self.serialize(baseline) if baseline else None

    def matches(self, *, serialized_data: str, snapshot_data: str) -> bool:
        """Compare by meaning, not by text: a baseline also holds a reason, and a run may be of a part."""
        card = Scorecard.model_validate_json(serialized_data)
        baseline = Baseline.model_validate_json(snapshot_data)
        self.comparison = compare(baseline, card, self._aggregates, self._not_run, self._looks)
        return not self.comparison.differs

    def discover_snapshots(self, **_: Any) -> SnapshotCollections:
        """Return nothing, since syrupy deletes what it discovers and finds unused."""
        return SnapshotCollections()

    def read_snapshot_collection(self, *, snapshot_location: str) -> SnapshotCollection:
        return SnapshotCollection(location=snapshot_location)

    @classmethod
    def write_snapshot_collection(cls, **_: Any) -> NoReturn:
        raise UsageError("Only `harness accept --reason` writes a baseline.")

    def delete_snapshots(self, **_: Any) -> NoReturn:
        raise UsageError("Only `harness accept --reason` removes a baseline.")

    # What syrupy 4 calls the same three methods.
    _read_snapshot_data_from_location = read_snapshot_data_from_location
    _read_snapshot_collection = read_snapshot_collection
    _write_snapshot_collection = write_snapshot_collection


def compare_snapshot(
    baseline: Baseline | None,
    card: Scorecard,
    aggregates: Mapping[str, Aggregate],
    not_run: Collection[str],
    looks: Looks = "once",
) -> Comparison:
    """Return `comparison.compare` of a baseline and a scorecard, through the extension. Touches no file.

    A suite is judged after all its tests, so there is no `snapshot` fixture. The extension is called
    directly, and pytest's options, which act through syrupy's session, never reach it.
    """
    if baseline is None:
        return compare(None, card, aggregates, not_run)
    extension = BaselineExtension(aggregates, not_run, looks)
    extension.matches(serialized_data=extension.serialize(card), snapshot_data=extension.serialize(baseline))
    return extension.comparison
