"""Runs a stage's cases as its `rebuild` asked: in a random order, and only until the decision is clear.

Each worker shows every finished case to a referee of its own, in the one order. So all stop at the same
case, however the work was shared out, and a slow case counts before the quick ones that overtook it.
"""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from harness.decide.until_clear import Asking, Referee, shuffled
from harness.errors import HarnessError, UsageError
from harness.files import write_whole
from harness.gate.job import Job
from harness.gate.manifest import Manifest
from harness.gate.parents.baselines import ParentBaselines
from harness.items.case_run import Work
from harness.plugin.collection import CaseItem, Collection
from harness.plugin.shared import Shared
from harness.recording.problem import Problem
from harness.settings import Project
from harness.suites.results.result import CaseResult


@dataclass
class _Line:
    """One variant's cases."""

    places: dict[str, int]  # by case
    folder: Path  # shared by the workers: a file for each case that has ended
    referee: Referee
    heard: int = 0
    is_clear: bool = False
    has_gap: bool = False  # a case was skipped, and those that remain are no fair draw

    def catch_up(self) -> None:
        while not self.is_clear and (path := self.folder / str(self.heard)).exists():
            result, self.heard = CaseResult.model_validate_json(path.read_bytes()), self.heard + 1
            self.has_gap |= result.row is None and not result.problems
            if result.evidence and self.referee.metric in result.evidence.counted:
                self.referee.only_for_worse = True
            if result.row is None or result.problems or self.has_gap or self.heard == len(self.places):
                continue
            if self.referee.is_clear_after(result.row):
                self.is_clear = True
                write_whole(self.folder / "stop", str(self.heard))


def _folder(job: Job, manifest: Manifest, variant: str) -> Path:
    number = [suite.name for suite in manifest.suites].index(variant)
    return Path(job.receipt or "").with_name(f"variant-{number}")


def note_stops(job: Job, manifest: Manifest) -> None:
    """Leave out of the run the cases that came after each decision, though a worker may have begun them."""
    for suite in manifest.suites:
        asking = job.asking.get(suite.name.partition(".")[0])
        if asking and (stop := _folder(job, manifest, suite.name) / "stop").exists():
            suite.selected = shuffled(suite.selected, asking.seed)[: int(stop.read_text())]
            suite.looks = "stopped"


class UntilClear:
    """The hooks that order the cases, and skip those that are not needed."""

    def __init__(self, project: Project, job: Job, collection: Collection, shared: Shared) -> None:
        self._project, self._job, self._manifest, self._shared = project, job, collection.manifest, shared
        self._lines: dict[str, _Line] = {}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """Last of all, once the job's cases are chosen."""
        yield
        by_variant: dict[str, list[CaseItem]] = {}
        for item in items:
            if isinstance(item, CaseItem) and item.work.suite.name in self._job.asking:
                by_variant.setdefault(item.work.variant, []).append(item)
        places: dict[pytest.Item, int | None] = {}
        for own in by_variant.values():
            try:
                order = self._order(own)
            except HarnessError as error:
                self._shared.note(Problem(kind="usage", message=str(error)))
                order = {}
            places |= {item: order.get(item.work.case.id) for item in own}
        items[:] = [item for item in items if places.get(item, 0) is not None]
        items.sort(key=lambda item: places.get(item) or 0, reverse=self._job.mode == "proof")

    def _order(self, items: list[CaseItem]) -> dict[str, int]:
        """Return the place of each case that is to run."""
        work, cases = items[0].work, [item.work.case.id for item in items]
        asking = self._job.asking[work.suite.name]
        collected = next(suite for suite in self._manifest.suites if suite.name == work.variant)
        collected.lead = asking.lead
        names = [metric.name for metric in work.suite.metrics]
        if asking.lead not in (None, *names):
            known = f"It has: {', '.join(names)}." if names else "It has none."
            raise UsageError(f"--metric: {work.suite.name} has no metric {asking.lead}. {known}")
        if (asked := asking.stops.get(work.variant)) is not None:
            collected.looks = "stopped"
            return dict.fromkeys(asked, 0)
        if not asking.until_clear:
            return dict.fromkeys(cases, 0)
        collected.looks = "to the end"
        places = {case: place for place, case in enumerate(shuffled(cases, asking.seed))}
        if asking.is_open:
            folder = _folder(self._job, self._manifest, work.variant)
            self._lines[work.variant] = _Line(places, folder, self._referee(work, asking))
        return places

    def _referee(self, work: Work, asking: Asking) -> Referee:
        baseline = ParentBaselines(self._project).read(work.variant)
        known = [metric for metric in work.suite.metrics if baseline and metric.name in baseline.metrics]
        lead = next((metric for metric in known if asking.lead in (None, metric.name)), None)
        if baseline is None or lead is None:
            raise UsageError(
                f"--until-clear compares {asking.lead or 'a metric'} with its baseline, and "
                f"{work.variant} has no such baseline. Accept one first, or leave the option out."
            )
        referee = Referee(baseline.rows, lead.name, work.suite.options()[lead.name], lead.aggregate)
        referee.only_for_worse |= asking.only_for_worse and len(known) > 1
        return referee

    def _line_of(self, item: pytest.Item) -> _Line | None:
        return self._lines.get(item.work.variant) if isinstance(item, CaseItem) else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if line := self._line_of(item):
            line.catch_up()
            if line.is_clear:
                pytest.skip("the decision is clear")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: CaseItem) -> Generator[None, Any, Any]:
        report = yield
        if (line := self._line_of(item)) and hasattr(report, "harness"):
            if line.is_clear:
                del report.harness
            else:
                write_whole(line.folder / str(line.places[item.work.case.id]), report.harness)
                line.catch_up()
        return report
