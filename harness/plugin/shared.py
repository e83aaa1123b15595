"""Calls made at import or by a wide fixture. They go to `cassettes/_shared/` and belong to no row."""

import contextlib
import math
import threading
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from harness.capture.context import CaseContext
from harness.capture.ledger import Ledger
from harness.capture.outages import mark_outages
from harness.capture.problem import Problem
from harness.capture.recorder import Recorder
from harness.gate.job import Job
from harness.suites.plain import writable
from harness.suites.result import CaseResult


class Shared:
    """The owner of calls, and problems, that belong to no case."""

    def __init__(self, recorder: Recorder, job: Job) -> None:
        self._recorder, self._job = recorder, job
        self._result = CaseResult()
        self._used: set[tuple[str, str]] = set()
        self.fixtures: set[str] = set()  # those that a suite or a marked test asks for

    @contextlib.contextmanager
    def owning(self) -> Iterator[Ledger]:
        """Open a ledger for one module or fixture, so that its takes count from the first on any worker."""
        recorder, ledger = self._recorder, Ledger(most_kept=math.inf if self._recorder.live else 0)
        context = CaseContext("an import or a fixture", recorder.shared, ledger, halts=False)
        threads = set(threading.enumerate())
        try:
            with recorder.owning(context):
                try:
                    yield ledger
                finally:
                    if context.in_flight:
                        recorder.threads.wait(context, threads)
        finally:
            self._result.problems += ledger.problems
            self._result.problems += mark_outages(ledger, raised=True) if self._job.live else []
            self._used |= ledger.used

    def note(self, problem: Problem) -> None:
        """Keep a problem of the whole run, scrubbed."""
        message = writable(self._recorder.cassettes.scrubber.text(problem.message))
        self._result.problems.append(problem.model_copy(update={"message": message}))

    def result(self) -> CaseResult:
        """Return the problems and the recordings used so far."""
        strays = self._recorder.strays.ledger.problems
        return CaseResult(problems=[*self._result.problems, *strays], used=sorted(self._used))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        # Also when an unmarked test is the first to ask: the suite that asks next gets the same value.
        wanted = fixturedef.argname in self.fixtures or self._recorder.context()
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
