"""Running one item, a case or a marked test, inside its own ledger."""

import asyncio
import contextlib
import inspect
import warnings
from collections import Counter
from collections.abc import Generator
from functools import cache, cached_property, partial
from typing import Any

import pytest

from harness.baselines.call_counts import Calls
from harness.data import writable
from harness.errors import LAYER_OF, CallRefused, Halt, HarnessError
from harness.gate.job import Job
from harness.host import clock
from harness.host.patches import Patches
from harness.host.vcr_marker import IS_REPLAYED, refuse_unserved_markers
from harness.intercept.clients.vcr_hook import note_cassettes
from harness.items.case_run import CaseRunner
from harness.items.finishing import finish
from harness.items.item_proof import ItemProof
from harness.items.marked import changed_calls, record_calls
from harness.items.miss_failure import ProblemFailures
from harness.items.running import RunningItem
from harness.plan.precedents import Precedents
from harness.plan.rehearsal import Rehearsal
from harness.plugin.collection import CaseItem, Collection
from harness.plugin.replayed_set_up import is_skipped_by_own_file
from harness.plugin.shared import Shared
from harness.plugin.temp_folders import TempFolders
from harness.plugin.tries import Tries
from harness.recording.ledger import Ledger
from harness.recording.problem import SEE_SHARED, Problem
from harness.recording.scope import Notes, Scope
from harness.session import Session
from harness.store.lookup import Owner
from harness.suites.calling import Caller
from harness.suites.results.result import CaseResult, MarkedTest


class Items:
    """The hooks that run each case or marked test, and attach its result to its report."""

    def __init__(self, session: Session, job: Job, collection: Collection, shared: Shared) -> None:
        self._session, self._job, self._collection, self._shared = session, job, collection, shared
        self._recorder, self._cassettes = session.recorder, session.cassettes
        self._caller = Caller(session.recorder)
        self._proof = ItemProof(session.recorder, job)
        self._cases = CaseRunner(session.cassettes, job, self._caller)
        self._precedents = cache(Precedents)  # by store
        self._running: RunningItem | None = None
        self._sends_before = 0  # unowned ones, when the running unmarked test began
        self._tries = Tries()

    def pytest_configure(self, config: pytest.Config) -> None:
        self._temp_folders = TempFolders(self._cassettes.folders)
        config.pluginmanager.register(self._temp_folders)
        refuse_unserved_markers(config)
        # A command shows its summary in the place of pytest's failures, but for those in JUnit XML.
        is_read = not self._job.driven or bool(config.getoption("xmlpath", None))
        self._failures = ProblemFailures(shows_edits=is_read)

    def pytest_collection_finish(self) -> None:
        self._proof.note_collected(self._collection.manifest)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, CaseItem) and (suite := item.work.suite).mask:
            self._collection.manifest.masks[suite.name] = list(suite.mask)
            self._cassettes.use_masks(self._collection.manifest.masks)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        if not self._collection.is_ours(item):
            self._sends_before = self._recorder.unowned_sends
            return (yield)
        self._tries = Tries()
        item.stash[IS_REPLAYED] = True
        with self._shared.placeholders.shown():
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        scrubber, text = self._cassettes.scrubber, str(warning_message.message)
        scrubber.read_environment()
        if (clean := scrubber.text(text)) != text:
            warning_message.message = clean

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._running:
            self._running.exits.close()
            self._tries.end_unreported(self._finish(self._running))
        self._running = self._begin(item)
        if self._running is None:
            return (yield)
        self._note_cassettes()
        with self._recorder.stopper.watching(self._running.scope):
            yield
        self._note_cassettes()  # only now are all the fixtures that it builds on known
        return None

    def _note_cassettes(self) -> None:
        if self._running:
            note_cassettes(self._running.scope)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._running is None or isinstance(item, CaseItem):
            return (yield)
        with self._caller.running(self._running.scope):
            return (yield)

    def _begin(self, item: pytest.Item) -> RunningItem | None:
        if isinstance(item, CaseItem):
            work = item.work
            variants = tuple(name.partition(".")[2] for name in work.suite.variants)
            owner = Owner.of(work.case.id, work.variant.partition(".")[2], variants)
            scope = self._scope(
                item, f"the case {work.case.id}", work.suite.name, Ledger(work.case.id), owner
            )
            running = RunningItem(scope, CaseResult(suite=work.variant, case=work.case.id, fault=work.fault))
            scope.is_of_a_suite = True
            if work.suite.now:
                running.exits.enter_context(clock.fixed_at(work.suite.now))
                running.result.warnings += clock.zone_warnings()
            item.run = self._run_case
        elif folder := self._collection.manifest.tests.get(item.nodeid):
            ledger = Ledger(item.nodeid, most_kept=self._cassettes.project.settings.max_calls)
            # A node's id starts from pytest's root, which depends on how pytest was called.
            test = f"{self._cassettes.project.shown(item.path)}::{item.nodeid.partition('::')[2]}"
            scope = self._scope(
                item,
                item.nodeid,
                folder,
                ledger,
                Owner.of_test(writable(self._cassettes.scrubber.text(test))),
            )
            scope.notes = Notes()
            running = RunningItem(
                scope, CaseResult(test=MarkedTest(id=item.nodeid, suite=folder, outcome="passed"))
            )
            # A test that swallows an outage passes too, so passing shows no intent.
            marker = item.get_closest_marker("replay")
            running.intended = tuple(LAYER_OF) if marker and marker.kwargs.get("outage") else ("bad_request",)
            running.has_named_folder = folder != getattr(item, "originalname", item.name)
        else:
            return None
        if self._job.plan:
            past, samples = self._precedents(scope.store), work.suite.samples if running.result.suite else 1
            variant, is_fresh = running.result.suite, self._job.plan == "fresh"
            rehearsal = partial(
                Rehearsal, scope=scope, precedents=past, variant=variant, samples=samples, fresh=is_fresh
            )
            running.rehearsal = self._recorder.wrap_source(scope, rehearsal)
        running.exits.enter_context(self._recorder.owning(scope))
        return running

    def _scope(self, item: pytest.Item, words: str, suite: str, ledger: Ledger, owner: Owner) -> Scope:
        resolved = item._request._fixture_defs if isinstance(item, pytest.Function) else {}
        effects = self._shared.new_effects(f"{suite} {owner.effects}", resolved.values)
        return self._session.new_scope(words, suite, ledger, owner, effects)

    def _run_case(self, item: CaseItem) -> None:
        assert self._running is not None
        self._cases.run(item.work, item.fixtures(), self._running)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        """A marked async test that no async plugin has claimed runs on the suites' loop."""
        claimed = "anyio_backend" in pyfuncitem.funcargs or pyfuncitem.get_closest_marker("trio")
        if self._running is None or claimed or not inspect.iscoroutinefunction(pyfuncitem.obj):
            return None
        arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        self._caller.call(self._running.scope, pyfuncitem.obj, **arguments)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[Any]", request: Any
    ) -> Generator[None, Any, Any]:
        try:
            value = yield
        except Halt:
            # pytest takes this for the end of the run, and leaves the fixture half set up for the next test.
            fixturedef.cached_result = (None, fixturedef.cache_key(request), None)
            fixturedef.finish(request)
            raise
        if fixturedef.scope != "function":
            self._note_cassettes()  # before the next fixture sends anything
        runner = value
        # Older versions of pytest-asyncio keep a bare loop, in `event_loop` or a fixture named after it.
        is_loop = "event_loop" in fixturedef.argname and isinstance(value, asyncio.AbstractEventLoop)
        if is_loop and not value.is_running():
            runner = asyncio.Runner(loop_factory=lambda: value)
        if isinstance(runner, asyncio.Runner):  # what an async fixture makes works only on its own loop
            self._caller.lent.append(runner)
            fixturedef.addfinalizer(lambda: self._caller.lent.remove(runner))
        return value

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, Any]:
        if (running := self._running) is None:
            report = yield
            if not report.passed:
                has_sent = self._recorder.unowned_sends > self._sends_before
                self._shared.explain_unmarked(item, report, has_sent=has_sent)
            return report
        with _without_discarded_traceback(item, call, running):
            report = yield
        ledger, result = running.scope.ledger, running.result
        if not report.passed or report.sections:
            self._cassettes.scrubber.read_environment()
        if call.when == "teardown":
            running.exits.close()
            self._running = None
        if call.when == "call":
            running.scope.end_open_calls()
            running.repeats = ledger.repeats
            if self._job.live:
                earlier = running.scope.effects.with_earlier()[1:]
                running.live_set_up = [effects.name for effects in earlier if effects.has_sent]
        if result.test and call.when != "setup" and not ledger.problems:
            self._hold_to_its_calls(running, result.test, report)
        if result.test and not report.passed and result.test.outcome != "failed":
            result.test.outcome = report.outcome
            if report.skipped and not (hasattr(report, "wasxfail") or is_skipped_by_own_file(item, report)):
                self._shared.note_left_out(item.nodeid)
            result.test.message = running.scope.shown(
                call.excinfo.exconly() if call.excinfo else report.longreprtext
            )
            if call.excinfo and self._shared.follows_refusal(call.excinfo.value):
                result.test.message = SEE_SHARED
        elif result.suite and call.excinfo and not report.skipped and not ledger.problems:
            words = report.longreprtext if call.excinfo.errisinstance(LookupError) else call.excinfo.exconly()
            message = f"Its {call.when} failed: {words}"
            if call.excinfo.errisinstance(CallRefused) or self._shared.follows_refusal(call.excinfo.value):
                message = SEE_SHARED
            ledger.note(Problem(kind="error", message=running.scope.shown(message)))
        if call.when == "teardown" and not (self._job.sends or ledger.problems):
            self._proof.hold_to_its_note(running)
        # The ledger has the last word, over an app that hid the error and over an xfail mark.
        untold = running.untold_problems
        failure, running.told, running.failure = running.failure, len(ledger.problems), None
        if (untold or failure) and not result.fault:
            if untold:
                failure = self._failures.text(running, untold[0])
            report.outcome, report.longrepr = "failed", failure
            vars(report).pop("wasxfail", None)
        if not report.passed or report.sections:
            self._scrub(report)
        self._tries.note(report, result)
        if call.when == "teardown":
            self._tries.end(self._finish(running), report)
        return report

    def _hold_to_its_calls(self, running: RunningItem, test: MarkedTest, report: pytest.TestReport) -> None:
        scope, in_teardown = running.scope, report.when == "teardown"
        calls = scope.ledger.own_calls
        running.calls = running.calls if in_teardown else calls
        made = Calls(calls=running.calls, in_teardown=calls - running.calls)
        try:
            if self._job.live and in_teardown and test.outcome != "skipped":
                record_calls(scope, made)
            elif not self._job.live and report.passed and test.outcome == "passed":
                is_alone = self._tests_by_folder[scope.store.suite] == 1
                if change := changed_calls(scope, made, is_over=in_teardown, has_folder_alone=is_alone):
                    report.outcome, report.longrepr = "failed", change
        except HarnessError as error:
            scope.ledger.note(Problem(kind="storage", message=str(error)))

    @cached_property
    def _tests_by_folder(self) -> Counter[str]:
        return Counter(self._collection.manifest.tests.values())

    def _scrub(self, report: pytest.TestReport) -> None:
        """pytest writes a failure's text and captured output to JUnit XML and to the CI log."""
        scrub = self._cassettes.scrubber.printed
        if report.failed and (clean := scrub(report.longreprtext)) != report.longreprtext:
            report.longrepr = clean
        report.sections = [(title, scrub(text)) for title, text in report.sections]

    def _finish(self, running: RunningItem) -> CaseResult:
        return finish(running, self._job, self._proof)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        if self._running:  # Ctrl-C
            self._running.scope.discard_open_calls()
            self._running.exits.close()
        self._caller.close()
        if hasattr(session.config, "workeroutput"):
            parts = (self._collection.manifest, self._shared.result())
            session.config.workeroutput["harness"] = [part.model_dump_json() for part in parts]
        return (yield)


def _without_discarded_traceback(
    item: pytest.Item, call: pytest.CallInfo[None], running: RunningItem
) -> contextlib.AbstractContextManager[object]:
    """Keep pytest from laying out a traceback whose place a problem is about to take.

    It would parse the source of each frame, which in an SDK takes far longer than the test did.
    """
    error = call.excinfo
    if error is None or running.result.fault or not running.untold_problems:
        return contextlib.nullcontext()
    patches = Patches()
    patches.set([(item, "_repr_failure_py", lambda *_, **__: error.getrepr(style="line", chain=False))])
    return patches
