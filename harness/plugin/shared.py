"""Calls made at import or by a wide fixture. They go to `cassettes/_shared/` and belong to no row."""

import contextlib
import functools
import inspect
import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import pytest

from harness.capture.context import CaseContext
from harness.capture.effects import Effects
from harness.capture.ledger import Ledger
from harness.capture.outages import mark_outages
from harness.capture.plain_root import root_warnings
from harness.capture.problem import Problem
from harness.capture.recorder import Recorder
from harness.capture.today import date_warnings
from harness.gate.job import Job
from harness.plugin.placeholders import Placeholders
from harness.plugin.unmarked_run import UnmarkedImports, is_unmarked_run
from harness.store.lookup import Owner
from harness.suites.plain import writable
from harness.suites.result import CaseResult

Fixture: TypeAlias = "pytest.FixtureDef[Any]"


class Shared:
    """The owner of calls, and problems, that belong to no case."""

    def __init__(self, recorder: Recorder, job: Job, placeholders: Placeholders) -> None:
        self._recorder, self._job, self.placeholders = recorder, job, placeholders
        self._imports = Effects("imports", is_shared=True)
        self._fixture_effects: dict[Fixture, Effects] = {}  # of the wide fixtures that are set up
        self._needs: dict[Fixture, list[Fixture]] = {}  # what each asked for when it was set up
        self._parameters: dict[Fixture, int] = {}
        self._left_standing: dict[str, Effects] = {}  # by name: those whose teardown wrote nothing
        self._is_unmarked_run = functools.cache(
            functools.partial(is_unmarked_run, recorder.cassettes.project)
        )
        self._unmarked = UnmarkedImports(recorder)
        self._result = CaseResult()
        self._used: set[tuple[str, str]] = set()
        self.fixtures: set[str] = set()  # those that a suite or a marked test asks for

    def new_effects(
        self, name: str, asked_for: Callable[[], Iterable[Fixture]], *, is_shared: bool = False
    ) -> Effects:
        """Return effects that build on those of the imports, and of the wide fixtures that these lead to."""

        def fixtures() -> list[Effects]:
            return list(filter(None, map(self._fixture_effects.get, self._with_needs(asked_for()))))

        return Effects(name, fixtures, self._imports, is_shared=is_shared)

    def _with_needs(self, fixtures: Iterable[Fixture]) -> list[Fixture]:
        """Return the fixtures, each after those that it has asked for."""
        ordered: dict[Fixture, None] = {}

        def add(fixture: Fixture) -> None:
            if fixture not in ordered:
                for needed in self._needs.get(fixture, ()):
                    add(needed)
                ordered[fixture] = None

        for fixture in list(fixtures):
            add(fixture)
        return list(ordered)

    def _context(self, effects: Effects) -> CaseContext:
        ledger = Ledger(most_kept=math.inf if self._recorder.live or self._job.is_proved else 0)
        owner = Owner.of(effects.name)
        return CaseContext(
            "an import or a fixture", self._recorder.shared, ledger, owner, effects, halts=False
        )

    def importing(
        self, config: pytest.Config, arguments: Sequence[str]
    ) -> contextlib.AbstractContextManager[Ledger]:
        """Open the ledger of a collector's imports, or of the first conftest.py files."""
        context = self._context(self._imports)
        if self._job.driven or not self._is_unmarked_run(config.invocation_params.dir, tuple(arguments)):
            return self.owning(context)
        return self.owning(context, self._unmarked.owning_only_ours(context))

    def note_what_was_let_go(self) -> None:
        """Take the verdict from a run that has a suite or a marked test after all, if an import went live."""
        if self._unmarked.has_let_go:
            message = (
                "An import's request or child process was not watched, since no file of this run showed a "
                "suite or `pytest.mark.replay`. Run pytest on the whole project, or use `harness check`."
            )
            self.note(Problem(kind="blocked", message=message))

    @contextlib.contextmanager
    def owning(
        self, context: CaseContext, how: contextlib.AbstractContextManager[None] | None = None
    ) -> Iterator[Ledger]:
        """Open a fixture's ledger, or one for a module, so that takes count from the first on any worker."""
        recorder, ledger, threads = self._recorder, context.ledger, set(threading.enumerate())
        try:
            with how or recorder.owning(context), self.placeholders.shown():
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
            self._result.warnings += date_warnings(ledger) + root_warnings(ledger) if self._job.live else []
            if self._job.is_proved:
                self._result.sent.setdefault(context.effects.name, []).extend(ledger.sent())
                self._result.varied += ledger.varied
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
        problems = [*self._result.problems, *strays]
        warnings = [*self._result.warnings, *self._recorder.warnings]
        return self._result.model_copy(
            update={"problems": problems, "warnings": warnings, "used": sorted(self._used)}
        )

    def _name(self, fixture: Fixture, request: pytest.FixtureRequest) -> str:
        """Tell each instance of a fixture from the others."""
        words = [getattr(fixture.func, "__module__", "").rpartition(".")[2]]
        if fixture.scope != "session":
            path, inner = request.node.path, request.node.nodeid.partition("::")[2]
            words += [f"for {self._recorder.cassettes.project.shown(path)} {inner}".strip()]
        parameters = ((each.argname, self._parameters.get(each)) for each in self._with_needs([fixture]))
        words += [f"{name} {number}" for name, number in parameters if number]
        return f"fixture {fixture.argname} ({', '.join(words)})"

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: Fixture, request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        resolved, known = request._fixture_defs, set(request._fixture_defs)
        named = self._needs[fixturedef] = [resolved[name] for name in fixturedef.argnames if name in resolved]
        self._parameters[fixturedef] = getattr(request, "param_index", 0)

        def needs() -> list[Fixture]:  # with those that it asks for as it runs
            return [*named, *(each for name, each in list(resolved.items()) if name not in known)]

        # Also when an unmarked test is the first to ask: the suite that asks next gets the same value.
        is_ours = fixturedef.argname in self.fixtures or self._recorder.context()
        if fixturedef.scope == "function" or not is_ours:
            return (yield)
        is_set_up = False
        name = self._name(fixturedef, request)
        if "site-packages" not in str(getattr(inspect.getmodule(fixturedef.func), "__file__", "")):
            self._result.fixtures.add(name)
        effects = self.new_effects(
            name, lambda: self._needs[fixturedef] if is_set_up else needs(), is_shared=True
        )
        try:
            with self._running(fixturedef, effects):
                return (yield)
        finally:
            self._needs[fixturedef] = needs()
            is_set_up = True

    @contextlib.contextmanager
    def _running(self, fixture: Fixture, effects: Effects) -> Iterator[None]:
        """Own the calls of a wide fixture's set-up, and later those of its teardown."""
        if (before := self._left_standing.pop(effects.name, None)) and before.wrote_at:
            effects.is_still_there, effects.wrote_at = True, before.wrote_at
        self._fixture_effects[fixture], context = effects, self._context(effects)
        # Finalizers run last to first, so these two enclose the fixture's own.
        teardown = contextlib.ExitStack()
        fixture.addfinalizer(teardown.close)
        try:
            with self.owning(context):
                yield
        finally:
            teardown.callback(self._torn_down, fixture, effects.written)
            fixture.addfinalizer(lambda: teardown.enter_context(self.owning(context)))

    def _torn_down(self, fixture: Fixture, written_in_set_up: int) -> None:
        if (effects := self._fixture_effects.pop(fixture)).written == written_in_set_up:
            self._left_standing[effects.name] = effects
