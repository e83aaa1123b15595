"""Calls made at import or by a wide fixture. They go to `cassettes/_shared/` and belong to no row."""

import contextlib
import math
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import pytest

from harness.capture.context import CaseContext, current
from harness.capture.effects import Effects
from harness.capture.ledger import Ledger
from harness.capture.outages import mark_outages
from harness.capture.problem import Problem
from harness.capture.recorder import Recorder
from harness.gate.job import Job
from harness.plugin.placeholders import Placeholders
from harness.store.lookup import Owner
from harness.suites.plain import writable
from harness.suites.result import CaseResult


class Shared:
    """The owner of calls, and problems, that belong to no case."""

    def __init__(self, recorder: Recorder, job: Job, placeholders: Placeholders) -> None:
        self._recorder, self._job, self.placeholders = recorder, job, placeholders
        self._imports = Effects("imports", is_shared=True)
        self._fixture_effects: dict[str, Effects] = {}  # of the wide fixtures that are set up
        self._result = CaseResult()
        self._used: set[tuple[str, str]] = set()
        self.fixtures: set[str] = set()  # those that a suite or a marked test asks for

    def new_effects(self, name: str, fixtures: Sequence[str], *, is_shared: bool = False) -> Effects:
        """Return effects that build on those of the imports, and of the wide ones among these fixtures."""

        def set_up() -> Iterator[Effects]:
            return filter(None, map(self._fixture_effects.get, fixtures))

        def written() -> int:  # not by imports, since the selection decides which modules are imported
            return sum(each.written for each in set_up())

        return Effects(name, [self._imports, *set_up()], written, is_shared=is_shared)

    def _context(self, effects: Effects) -> CaseContext:
        ledger = Ledger(most_kept=math.inf if self._recorder.live else 0)
        owner = Owner.of(effects.name)
        return CaseContext(
            "an import or a fixture", self._recorder.shared, ledger, owner, effects, halts=False
        )

    @contextlib.contextmanager
    def owning(self, context: CaseContext | None = None) -> Iterator[Ledger]:
        """Open a fixture's ledger, or one for a module, so that takes count from the first on any worker."""
        recorder, context = self._recorder, context or self._context(self._imports)
        ledger, threads = context.ledger, set(threading.enumerate())
        try:
            with recorder.owning(context), self.placeholders.shown():
                try:
                    yield ledger
                finally:
                    if context.in_flight:
                        recorder.threads.wait(context, threads)
        finally:
            # Which modules are imported, and so which effects they make, depends on the selection.
            if context.effects is not self._imports and context.effects.out_of_step and not ledger.problems:
                ledger.note(self._out_of_step(context.effects))
            if ledger.repeats:
                message = "An import or a shared fixture sends a request more often than it was recorded."
                ledger.note(Problem(kind="miss", message=message))
            self._result.problems += ledger.problems
            self._result.own_servers_taken_for |= ledger.own_servers_taken_for
            self._result.problems += mark_outages(ledger, raised=True) if self._job.live else []
            self._used |= ledger.used
            self._result.effects_ran_again |= context.effects.ran_again

    def _out_of_step(self, effects: Effects) -> Problem:
        if self._job.live:
            return self._recorder.claims.restarts.ask([effects])
        message = f"The effects of the {effects.name} do not come as they were recorded."
        return Problem(kind="miss", message=message)

    def note(self, problem: Problem) -> None:
        """Keep a problem of the whole run, scrubbed."""
        message = writable(self._recorder.cassettes.scrubber.text(problem.message))
        self._result.problems.append(problem.model_copy(update={"message": message}))

    def result(self) -> CaseResult:
        """Return the problems and the recordings used so far."""
        strays = self._recorder.strays.ledger.problems
        return self._result.model_copy(
            update={"problems": [*self._result.problems, *strays], "used": sorted(self._used)}
        )

    def _name(self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest) -> str:
        """Tell each instance of a fixture from the others."""
        words = [getattr(fixturedef.func, "__module__", "").rpartition(".")[2]]
        if fixturedef.scope != "session":
            path, inner = request.node.path, request.node.nodeid.partition("::")[2]
            words += [f"for {self._recorder.cassettes.project.shown(path)} {inner}".strip()]
        if variant := getattr(request, "param_index", 0):
            words += [f"parameter {variant}"]
        return f"fixture {fixturedef.argname} ({', '.join(words)})"

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        # Also when an unmarked test is the first to ask: the suite that asks next gets the same value.
        asker, name = current(), fixturedef.argname
        if fixturedef.scope == "function" or not (name in self.fixtures or self._recorder.context()):
            return (yield)
        effects = self.new_effects(self._name(fixturedef, request), fixturedef.argnames, is_shared=True)
        self._fixture_effects[name] = effects
        if asker:
            asker.effects.earlier = [*asker.effects.earlier, effects]
        context = self._context(effects)
        # Finalizers run last to first, so these two enclose the fixture's own.
        teardown = contextlib.ExitStack()
        fixturedef.addfinalizer(teardown.close)
        teardown.callback(self._fixture_effects.pop, name, None)
        try:
            with self.owning(context):
                return (yield)
        finally:
            fixturedef.addfinalizer(lambda: teardown.enter_context(self.owning(context)))
