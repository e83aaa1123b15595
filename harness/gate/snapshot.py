"""The baseline as a syrupy snapshot that no syrupy flag can write or delete."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn, cast

from syrupy.assertion import SnapshotAssertion
from syrupy.data import SnapshotCollection, SnapshotCollections
from syrupy.extensions.base import AbstractSyrupyExtension
from syrupy.session import SnapshotSession

from harness.errors import UsageError
from harness.gate.baseline import Baseline, read_baseline
from harness.gate.comparison import Comparison
from harness.settings import Project

Judge = Callable[[Baseline | None], Comparison]


class BaselineExtension(AbstractSyrupyExtension):
    """The test location is a suite's name, and the asserted value is a function of its baseline."""

    file_extension = "json"
    project: Project
    comparison: Comparison

    @classmethod
    def get_location(cls, *, test_location: Any, index: Any) -> str:
        return str(test_location)

    @classmethod
    def get_snapshot_name(cls, *, test_location: Any, index: Any = 0) -> str:
        return str(test_location)

    def serialize(self, data: Any, **_: Any) -> Any:
        return data

    def read_snapshot_data_from_location(
        self, *, snapshot_location: str, snapshot_name: str, session_id: str
    ) -> Any:
        return read_baseline(self.project, snapshot_name)

    def matches(self, *, serialized_data: Any, snapshot_data: Any) -> bool:
        self.comparison = serialized_data(snapshot_data)
        return not self.comparison.differs

    def discover_snapshots(self, **_: Any) -> SnapshotCollections:
        """Nothing, since syrupy deletes what it discovers and finds unused."""
        return SnapshotCollections()

    def read_snapshot_collection(self, *, snapshot_location: str) -> SnapshotCollection:
        return SnapshotCollection(location=snapshot_location)

    @classmethod
    def write_snapshot_collection(cls, **_: Any) -> NoReturn:
        raise UsageError("Only `harness accept --reason` writes a baseline.")

    def delete_snapshots(self, **_: Any) -> NoReturn:
        raise UsageError("Only `harness accept --reason` removes a baseline.")


def against_baseline(project: Project, name: str, judge: Judge) -> tuple[Baseline | None, Comparison]:
    # The session is our own and is never finished, so pytest's options do not reach it.
    no_pytest = SimpleNamespace(config=SimpleNamespace(option=SimpleNamespace(disable_unused_snapshots=True)))
    assertion = SnapshotAssertion(
        session=SnapshotSession(pytest_session=cast(Any, no_pytest)),
        extension_class=BaselineExtension,
        test_location=cast(Any, name),
        update_snapshots=False,
    )
    extension = cast(BaselineExtension, assertion.extension)
    extension.project = project
    assertion.__eq__(judge)
    result = assertion.executions[0]
    if result.exception:  # syrupy reports any error as "differs"
        raise result.exception
    baseline = cast(Baseline | None, result.recalled_data)
    return baseline, extension.comparison if baseline else judge(None)
