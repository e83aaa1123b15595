"""Calls made at import or by a wide fixture. They go to `cassettes/_shared/` and belong to no row."""

import contextlib
import threading
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from harness.capture.ledger import Ledger
from harness.capture.problem import Problem
from harness.capture.recorder import Recorder
from harness.gate.job import ItemResult, Job
from harness.suites.outages import settle
from harness.suites.plain import writable


class Shared:
    def __init__(self, recorder: Recorder, job: Job) -> None:
        self._recorder, self._job = recorder, job
        self._result = ItemResult()
        self._used: set[tuple[str, str]] = set()
        self.fixtures: set[str] = set()  # those that a suite or a marked test asks for
        self._strays = recorder.ownership.strays = self._ledger()

    def _ledger(self) -> Ledger:
        kept = float("inf") if self._job.live else 0
        return Ledger("an import or a fixture", self._recorder.shared, halts=False, most_kept=kept)

    @contextlib.contextmanager
    def owning(self) -> Iterator[Ledger]:
        """Each module and fixture counts its takes from the first, whatever else this worker ran."""
        ledger, ownership = self._ledger(), self._recorder.ownership
        threads = set(threading.enumerate())
        try:
            with ownership.owned_by(ledger):
                try:
                    yield ledger
                finally:
                    if ledger.in_flight:
                        ownership.wait_for_threads(ledger, threads)
        finally:
            self._result.problems += ledger.problems
            self._result.problems += settle(ledger, raised=True) if self._job.live else []
            self._used |= ledger.used

    def note(self, problem: Problem) -> None:
        message = writable(self._recorder.cassettes.scrubber.text(problem.message))
        self._result.problems.append(problem.model_copy(update={"message": message}))

    def result(self) -> ItemResult:
        used = sorted(self._used) if self._job.command == "prune" else []
        return ItemResult(problems=[*self._result.problems, *self._strays.problems], used=used)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        # Also when an unmarked test is the first to ask: the suite that asks next gets the same value.
        wanted = fixturedef.argname in self.fixtures or self._recorder.ownership.current()
        if fixturedef.scope == "function" or not wanted:
            return (yield)
        # Finalizers run last to first, so these two enclose the fixture's own.
        teardown = contextlib.ExitStack()
        fixturedef.addfinalizer(teardown.close)
        try:
            with self.owning():
                return (yield)
        finally:
            fixturedef.addfinalizer(lambda: teardown.enter_context(self.owning()))
