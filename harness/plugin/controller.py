"""The process that gathers every item's result and reaches the verdict."""

import contextlib
import os
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from harness.errors import HarnessError
from harness.gate.job import Job
from harness.gate.manifest import Manifest
from harness.gate.receipt import Receipt, Spending
from harness.plugin.asking import note_stops
from harness.plugin.collection import Collection
from harness.plugin.replayed_set_up import hidden_keys
from harness.plugin.shared import Shared
from harness.recording.problem import Problem
from harness.report.destinations import publish
from harness.report.junit import failures_with_no_item
from harness.report.progress import Progress
from harness.session import Session
from harness.suites.results.result import CaseResult

_NOT_A_RUN = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


class Controller:
    """The hooks that gather results, from workers too, and end the run with its receipt."""

    def __init__(
        self, config: pytest.Config, session: Session, job: Job, collection: Collection, shared: Shared
    ) -> None:
        self._config, self._claims, self._job = config, session.claims, job
        self._collection, self._shared = collection, shared
        self._cassettes = session.cassettes
        self._results: list[CaseResult] = []
        self._from_worker: Manifest | None = None
        # Not given is None. `-n 0` is a choice, the user's or that of a run whose fixtures need one process.
        may_add_workers = config.getoption("numprocesses", 0) is None
        if self._cassettes.project.settings.model_servers:  # each worker would start a model of its own
            may_add_workers = False
        self._progress = Progress(may_add_workers=may_add_workers) if job.live else None
        self._receipt: Receipt | None = None
        self._interrupted = False
        self._exit_code = 0
        self._all_reports: list[pytest.TestReport] = []

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._progress:
            self._progress.start(len(session.items))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if self._progress:
            self._progress.start(len(ids))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        earlier_tries = vars(report).pop("harness_earlier", ())  # pytest keeps every report until the end
        if sent := vars(report).pop("harness", None):
            self._results += map(CaseResult.model_validate_json, earlier_tries)
            self._results.append(result := CaseResult.model_validate_json(sent))
            if self._progress:
                account = self._claims.budget.read()
                self._progress.show(result, account.cost, account.calls)
            if self._job.live and self._claims.is_abandoned():
                pytest.exit("The harness command was stopped.")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if sent := getattr(node, "workeroutput", {}).get("harness"):
            self._from_worker = self._from_worker or Manifest.model_validate_json(sent[0])
            self._results.append(CaseResult.model_validate_json(sent[1]))
        elif error:
            self._shared.note(Problem(kind="crash", message="A worker crashed, and took its case with it."))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and report.nodeid.startswith("gw"):  # xdist: the workers collected different items
            message = (
                "The workers collected different cases. Keep time and chance out of cases and their ids."
            )
            self._shared.note(Problem(kind="usage", message=message))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interrupted = excinfo.type is KeyboardInterrupt

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if any(self._config.getoption(name, False) for name in _NOT_A_RUN):
            return
        if not self._job.driven and exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        if self._interrupted:
            self._shared.note(
                Problem(kind="crash", message="Interrupted. Every reply that came back is kept.")
            )
        if exitstatus in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
            return  # with no receipt, the command shows what pytest said
        receipt = self._assemble(session)
        if self._job.receipt:
            receipt.hand_over(Path(self._job.receipt))
        elif receipt.suites or receipt.tests or any(problem.kind != "usage" for problem in receipt.problems):
            self._receipt = receipt
            publish(receipt, self._cassettes)
        else:
            if receipt.left_out:  # said, though there is no run to keep
                self._receipt = receipt
            return
        self._fail_suites_that_no_item_failed(receipt)
        self._exit_code = 0 if self._interrupted else receipt.exit_code

    @pytest.hookimpl(trylast=True, specname="pytest_sessionfinish")
    def pytest_set_exit_code(self, session: pytest.Session) -> None:
        """After syrupy, which ORs in pytest's own code: that would turn a 2 into a 3."""
        session.exitstatus = self._exit_code or session.exitstatus

    def _assemble(self, session: pytest.Session) -> Receipt:
        from harness.gate.assemble import assemble, prepare_to_show  # here, since no worker needs them
        from harness.gate.git import provenance
        from harness.gate.merge import merged_results
        from harness.gate.stored import add_base

        job, project = self._job, self._cassettes.project
        manifest = self._from_worker or self._collection.manifest
        manifest.skipped_files += self._config.getoption("ignore") or []
        note_stops(job, manifest)
        if job.merge:
            try:
                self._results = merged_results(job.merge, manifest, provenance(project.root))
            except HarnessError as error:
                self._shared.note(Problem(kind="usage", message=str(error)))
                manifest = Manifest()
        if self._from_worker:
            self._collect_aggregates(session, manifest)
        aggregates = self._collection.aggregates()
        receipt = assemble(
            self._cassettes,
            job,
            manifest,
            [*self._results, self._shared.result()],
            aggregates=aggregates,
            searched=self._searched,
            asked_for=self._asked_for,
            stopped_early=bool(session.testsfailed and (session.shouldfail or session.shouldstop)),
        )
        hidden = self._shared.placeholders.hidden_from_conftest()
        if hidden and any(not suite.passed for suite in receipt.suites):
            receipt.warnings.append(hidden_keys(hidden))
        if job.driven and receipt.left_out:
            message = f"A plugin or a conftest.py deselected every case of {', '.join(receipt.left_out)}."
            receipt.problems.append(Problem(kind="usage", message=message))
            receipt.left_out = []
        if job.base:
            from harness.objections import add_objections

            try:
                at_base = add_base(project, receipt, *job.base, aggregates, self._cassettes.scrubber)
                add_objections(project, job, receipt, at_base)
                for suite in receipt.suites:
                    prepare_to_show(suite, self._cassettes.scrubber)
            except HarnessError as error:
                receipt.problems.append(Problem(kind="damaged", message=str(error)))
        if job.full:
            from harness.gate.earlier import add_earlier_calls

            add_earlier_calls(self._cassettes, receipt)
        if job.live:
            receipt.spending = Spending(
                **self._claims.budget.read().model_dump(include={*Spending.model_fields})
            )
        return receipt

    def _collect_aggregates(self, session: pytest.Session, manifest: Manifest) -> None:
        """An aggregate is code, which does not travel from a worker, so we import its suite here."""
        root = self._cassettes.project.root
        sources = {
            s.source for s in manifest.suites if s.selected and any(m.aggregate for m in s.metrics.values())
        }
        if sources:
            with contextlib.suppress(pytest.UsageError):
                session.perform_collect([str(root / source) for source in sorted(sources)])
        for suite in manifest.suites:
            if suite.source in sources and suite.name not in self._collection.aggregates():
                message = f"{suite.source} cannot be imported here, and its metrics' aggregates are in it."
                self._shared.note(Problem(kind="usage", message=message))

    def _searched(self, source: str) -> bool:
        config, path = self._config, self._cassettes.project.root / source
        if self._job.driven:
            return not self._job.keyword
        narrowed = any(str(argument).startswith("-k") for argument in config.invocation_params.args)
        if narrowed or (path.is_file() and config.getoption("lf", False)):
            return False
        # `testpaths` speak only for the folder that holds them, which may be `tests/`.
        by_testpaths = config.args_source == pytest.Config.ArgsSource.TESTPATHS
        everything = by_testpaths and path.is_relative_to(config.rootpath)
        # pytest collects a path that it is given, even inside one that it is told to ignore.
        given = [] if everything else [place for place in config.args if self._covers([place], source)]
        is_ignored = any(
            self._covers([ignored], source)
            and not any(self._covers([ignored], self._full(each)) for each in given)
            for ignored in config.getoption("ignore") or ()
        )
        return (everything or bool(given)) and not is_ignored

    def _asked_for(self, source: str) -> bool:
        job, config = self._job, self._config
        if job.driven:
            return not (job.keyword or job.case or job.shard or job.asking)
        typed = [place for place in config.args if place in config.invocation_params.args]  # not in addopts
        return self._covers(typed or ["."], source)

    def _covers(self, arguments: Iterable[str], source: str) -> bool:
        path = self._cassettes.project.root / source
        return any(path.is_relative_to(self._full(argument)) for argument in arguments)

    def _full(self, argument: str) -> str:
        return os.path.normpath(self._config.invocation_params.dir / argument)

    def _fail_suites_that_no_item_failed(self, receipt: Receipt) -> None:
        """A deleted case or a broken floor has no item of its own, and JUnit XML must not come out green."""
        for name, words in failures_with_no_item(receipt, has_items=not self._job.merge).items():
            path = name.partition("::")[0]
            for when in ("call", "teardown"):
                outcome: Any = "failed" if when == "call" else "passed"
                text = words if when == "call" else None
                report = pytest.TestReport(name, (path, 0, name), {}, outcome, text, when)
                self._config.hook.pytest_runtest_logreport(report=report)

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_terminal_summary")
    def pytest_hide_silent_reports(
        self, terminalreporter: "pytest.TerminalReporter"
    ) -> Generator[None, Any, Any]:
        """For each failure, pytest searches every setup and teardown for output: slow in a large suite."""
        self._all_reports = terminalreporter.stats.get("", [])
        terminalreporter.stats[""] = [report for report in self._all_reports if report.sections]
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.stats[""] = self._all_reports  # the failures are printed; --durations wants them all
        if self._receipt:
            from harness.report.terminal import render

            terminalreporter.section("harness")
            terminalreporter.write_line(render(self._receipt))
