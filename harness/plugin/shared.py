"""Calls made at import or by a wide fixture. They go to `cassettes/_shared/` and belong to no row."""

import contextlib
import functools
import inspect
import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pytest

from harness.baselines.baseline import read_head
from harness.baselines.files import baseline_names
from harness.data import writable
from harness.errors import DamagedFile
from harness.gate.job import Job
from harness.plugin import replayed_set_up
from harness.plugin.unmarked import UnmarkedFiles, around_imports
from harness.proof.first_run import varied_in
from harness.recording.effects import Effects
from harness.recording.ledger import Ledger
from harness.recording.problem import Problem
from harness.recording.scope import Scope
from harness.session import Session
from harness.settings import SHARED
from harness.store.lookup import Owner
from harness.suites.results.result import CaseResult
from harness.suites.results.sent import sent_in

Fixture: TypeAlias = "pytest.FixtureDef[Any]"
_HAS_FOLDER_COLLECTORS = hasattr(pytest, "Dir")  # from pytest 8


class Shared:
    """The owner of calls, and problems, that belong to no case."""

    def __init__(self, session: Session, job: Job) -> None:
        self._session, self._job = session, job
        self._recorder, self.placeholders = session.recorder, session.placeholders
        self._imports = Effects("imports", is_shared=True, has_order=False)
        self._fixture_effects: dict[Fixture, Effects] = {}  # of the wide fixtures that are set up
        self._needs: dict[Fixture, list[Fixture]] = {}  # what each asked for when it was set up
        self._parameters: dict[Fixture, int] = {}
        self._left_standing: dict[str, Effects] = {}  # by name: those whose teardown wrote nothing
        self._unmarked = UnmarkedFiles(session.project)
        self._is_unmarked_run = functools.cache(self._unmarked.are_all_in)
        self._let_go: set[Path | None] = set()  # files whose import sent something. None may be any file
        self._search: tuple[Scope, contextlib.ExitStack] | None = None  # and what holds that scope open
        self._owned_spawns = 0
        self._has_opened = False  # some import or fixture ran as ours
        self._result = CaseResult()
        self._used: set[tuple[str, str]] = set()
        self._after_refusals: list[Exception] = []  # what wide fixtures raised once a call was refused
        self.fixtures: set[str] = set()  # those that a suite or a marked test asks for
        self.unmarked_fixtures: set[str] = set()  # those that an unmarked test gets unasked, as by autouse

    def new_effects(
        self, name: str, asked_for: Callable[[], Iterable[Fixture]], *, is_shared: bool = False
    ) -> Effects:
        """Return effects that build on those of the imports, and of the wide fixtures that these lead to."""
        return Effects(name, lambda: self._effects_of(asked_for()), self._imports, is_shared=is_shared)

    def _effects_of(self, fixtures: Iterable[Fixture]) -> list[Effects]:
        return list(filter(None, map(self._fixture_effects.get, self._with_needs(fixtures))))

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

    def _scope(self, effects: Effects) -> Scope:
        ledger = Ledger(most_kept=math.inf if self._job.live or self._job.is_proved else 0)
        owner = Owner.of(effects.name)
        scope = self._session.new_scope("an import or a fixture", SHARED, ledger, owner, effects, halts=False)
        self._session.hold_to_its_recordings(scope)
        return scope

    @contextlib.contextmanager
    def importing(
        self, config: pytest.Config, arguments: Sequence[str], path: Path | None = None
    ) -> Iterator[Ledger]:
        """Open the ledger of a collector's imports or, with no `path`, of pytest's search for conftest.py."""
        scope, is_driven = self._scope(self._imports), self._job.driven
        needed_by = functools.partial(self._suites_that_import, path)
        with self._accounted(scope, needed_by), contextlib.ExitStack() as stack:
            if not is_driven and self._is_unmarked_run(config.invocation_params.dir, tuple(arguments)):
                stack.enter_context(self._letting_go(None))
            elif path and self._unmarked.has(path):
                if is_driven:  # none of its tests will run, so it need not pay, nor fail for want of a key
                    stack.enter_context(self.placeholders.shown())
                    self._recorder.owner_of_model_calls = scope
                    stack.callback(setattr, self._recorder, "owner_of_model_calls", None)
                stack.enter_context(self._letting_go(path))
                stack.enter_context(around_imports(path, lambda: self._open_for_import(scope)))
            else:
                opened = stack.enter_context(contextlib.ExitStack())
                opened.enter_context(self._open(scope, not is_driven))
                if path is None and not _HAS_FOLDER_COLLECTORS:
                    self._search = scope, opened
                    stack.callback(setattr, self, "_search", None)
            yield scope.ledger

    def _import_unmarked_conftest(self, config: pytest.Config, folder: Path) -> None:
        """pytest 7 is about to import it as part of its search, whose calls are ours. So step out of that."""
        if self._search is None or not folder.is_dir() or not self._unmarked.has(folder):
            return
        scope, opened = self._search
        session: Any = config.pluginmanager.get_plugin("session")
        opened.close()
        try:
            with self.importing(config, config.args, folder):
                session.gethookproxy(folder)
        finally:
            opened.enter_context(self._open(scope, not self._job.driven))

    def _open_for_import(self, scope: Scope) -> contextlib.AbstractContextManager[None]:
        if scope.in_flight:  # a client imports as it sends, and closing the scope would end its call
            return contextlib.nullcontext()
        return self._open(scope, not self._job.driven)

    @contextlib.contextmanager
    def _letting_go(self, path: Path | None) -> Iterator[None]:
        """Note whether code that is left alone sends a request or starts a child."""
        before, model_calls = self._count_unowned(), self._recorder.unowned_model_calls
        try:
            yield
        finally:
            if path and self._recorder.unowned_model_calls > model_calls:
                self._result.warnings.append(replayed_set_up.live_model_call(self._shown(path)))
            if self._count_unowned() > before:
                self._let_go.add(path)

    def _shown(self, path: Path) -> str:
        return self._recorder.cassettes.project.shown(path)

    def _count_unowned(self) -> int:
        return self._recorder.unowned_sends + self._recorder.traffic.own_servers.spawns - self._owned_spawns

    def note_what_was_let_go(self, ours: set[Path]) -> None:
        """Take the verdict if an import went live for one of these files, whose tests are ours."""
        unwatched = {path for path in ours if not self._let_go.isdisjoint([None, path, *path.parents])}
        if unwatched:
            message = (
                "A request or a child process at import was not watched, since "
                f"{self._shown(min(unwatched))} shows no suite or marker. "
                "Write `@harness.suite(...)` or `@pytest.mark.replay` in that file, by that name."
            )
            self.note(Problem(kind="blocked", message=message))

    def explain_unmarked(self, item: pytest.Item, report: pytest.TestReport, *, has_sent: bool) -> None:
        """Tell an unmarked test that did not pass which of its set-up was replayed."""
        resolved = getattr(getattr(item, "_request", None), "_fixture_defs", {})
        fixtures = self._effects_of(resolved.values())
        if report.skipped and not hasattr(report, "wasxfail"):
            self._result.problems += replayed_set_up.stale_probes([*fixtures, self._imports])
        elif report.failed:
            keys = self.placeholders.given_to_shared_code(has_sent=has_sent and self._has_opened)
            replayed_set_up.explain_failure(report, fixtures, self._imports, keys)

    def note_left_out(self, what: str) -> None:
        """Take the verdict if a marked test may have been left out for a key that replay does not need."""
        if names := self.placeholders.hidden_from_conftest():
            self.note(
                Problem(kind="error", message=f"{what} did not run. {replayed_set_up.hidden_keys(names)}")
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(
        self, collection_path: Path, config: pytest.Config
    ) -> Generator[None, Any, Any]:
        is_ignored = yield
        if is_ignored and self.placeholders.hidden_from_conftest():
            by_option = [config.invocation_params.dir / each for each in config.getoption("ignore") or ()]
            if collection_path not in by_option and self._unmarked.has_recorded_tests(collection_path):
                self.note_left_out(self._shown(collection_path))
        if not is_ignored:
            self._import_unmarked_conftest(config, collection_path)
        return is_ignored

    @contextlib.contextmanager
    def _owning(self, scope: Scope, fixture: Fixture, session: pytest.Session) -> Iterator[None]:
        """Open a wide fixture's ledger, so that takes count from the first on any worker."""
        needed_by = functools.partial(self._suites_that_use, fixture, session)
        with self._accounted(scope, needed_by), self._open(scope, fixture.argname in self.unmarked_fixtures):
            try:
                yield
            except Exception as error:
                if scope.ledger.problems:
                    self._after_refusals.append(error)
                raise

    def follows_refusal(self, error: BaseException) -> bool:
        """Return whether a wide fixture raised this once its call was refused, as SDKs do."""
        return any(error is each for each in self._after_refusals)

    def _suites_that_use(self, fixture: Fixture, session: pytest.Session) -> list[str]:
        """Return the suites that have a baseline and ask for a fixture."""
        cases: list[Any] = [item for item in session.items if hasattr(item, "work")]
        variants = {item.work.variant for item in cases if fixture.argname in item.fixturenames}
        return _suites_of(variants.intersection(baseline_names(self._session.project)))

    def _suites_that_import(self, path: Path | None) -> list[str]:
        """Return the suites with a baseline that are at a path, or else all: a run imports every file."""
        project = self._session.project
        names, inside = baseline_names(project), []
        for name in names:
            with contextlib.suppress(DamagedFile):
                head = read_head(project, name)
                if path and head and (project.root / head.source).is_relative_to(path):
                    inside.append(name)
        return _suites_of(inside or names)

    @contextlib.contextmanager
    def _open(self, scope: Scope, serves_unmarked: bool) -> Iterator[None]:
        threads = set(threading.enumerate())
        spawns, self._has_opened = self._recorder.traffic.own_servers.spawns, True
        with self._recorder.owning(scope), self.placeholders.shown(serves_unmarked=serves_unmarked):
            try:
                yield
            finally:
                self._owned_spawns += self._recorder.traffic.own_servers.spawns - spawns
                if scope.in_flight:
                    self._recorder.threads.wait(scope, threads)

    @contextlib.contextmanager
    def _accounted(self, scope: Scope, needed_by: Callable[[], list[str]]) -> Iterator[None]:
        """Add what a scope's ledger holds at the end to the run's result."""
        try:
            yield
        finally:
            closed, result = scope.close(), self._result
            misses = [problem for problem in closed.problems if problem.request]
            suites = needed_by() if misses else []
            for problem in misses:
                problem.needed_by = suites
            result.problems += closed.problems + closed.outages
            result.warnings += closed.warnings
            result.effects_ran_again |= closed.effects_ran_again
            self._used.update(closed.used)
            if self._job.is_proved:
                result.sent.setdefault(scope.effects.name, []).extend(sent_in(scope.ledger))
                result.varied += varied_in(scope)

    def note(self, problem: Problem) -> None:
        """Keep a problem of the whole run, scrubbed."""
        message = writable(self._recorder.cassettes.scrubber.text(problem.message))
        self._result.problems.append(problem.model_copy(update={"message": message}))

    def result(self) -> CaseResult:
        """Return the problems and the recordings used so far."""
        strays = self._recorder.strays.ledger.problems
        problems = [*self._result.problems, *strays]
        warnings = [*self._result.warnings, *self._recorder.warnings]
        warnings += self._recorder.cassettes.signers.warnings
        return self._result.model_copy(
            update={"problems": problems, "warnings": warnings, "used": sorted(self._used)}
        )

    def _name(self, fixture: Fixture, request: pytest.FixtureRequest) -> str:
        """Tell each instance of a fixture from the others."""
        words = [getattr(fixture.func, "__module__", "").rpartition(".")[2]]
        if fixture.scope != "session":
            path, inner = request.node.path, request.node.nodeid.partition("::")[2]
            if isinstance(request.node, pytest.Package) and path.name == "__init__.py":  # as in pytest 7
                path = path.parent
            words += [f"for {self._shown(path)} {inner}".strip()]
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
        is_ours = fixturedef.argname in self.fixtures or self._recorder.scope()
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
            with self._running(fixturedef, effects, request.session):
                return (yield)
        finally:
            self._needs[fixturedef] = needs()
            is_set_up = True

    @contextlib.contextmanager
    def _running(self, fixture: Fixture, effects: Effects, session: pytest.Session) -> Iterator[None]:
        """Own the calls of a wide fixture's set-up, and later those of its teardown."""
        if (before := self._left_standing.pop(effects.name, None)) and before.wrote_at:
            effects.is_still_there, effects.wrote_at = True, before.wrote_at
        self._fixture_effects[fixture], scope = effects, self._scope(effects)
        # Finalizers run last to first, so these two enclose the fixture's own.
        teardown = contextlib.ExitStack()
        fixture.addfinalizer(teardown.close)
        try:
            with self._owning(scope, fixture, session):
                yield
        finally:
            teardown.callback(self._torn_down, fixture, effects.written)
            fixture.addfinalizer(lambda: teardown.enter_context(self._owning(scope, fixture, session)))

    def _torn_down(self, fixture: Fixture, written_in_set_up: int) -> None:
        if (effects := self._fixture_effects.pop(fixture)).written == written_in_set_up:
            self._left_standing[effects.name] = effects


def _suites_of(variants: Iterable[str]) -> list[str]:
    return sorted({name.partition(".")[0] for name in variants})
