"""Turning suites into pytest items, one a case, and choosing those that a job runs."""

import functools
import inspect
import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import pytest

from harness.baselines.ours import is_in_our_baselines, is_in_our_cassettes, our_baseline_folders
from harness.errors import UsageError
from harness.gate.job import Job
from harness.gate.manifest import CollectedSuite, Manifest, SuiteOptions
from harness.intercept.tools.functions import Functions
from harness.items.case_run import Work
from harness.labels.place import labels_folder
from harness.plugin.afresh import is_set_up_afresh
from harness.plugin.shared import Shared
from harness.recording.problem import Problem
from harness.settings import Project
from harness.suites.metric import Aggregate
from harness.suites.outputs.plain import digest
from harness.suites.suite import ATTRIBUTE, Suite
from replay_harness_roots import find_root


class CaseItem(pytest.Function):
    """The pytest item of one case."""

    work: Work
    run: Callable[["CaseItem"], None]
    runs_trials = False  # its faults have no items of their own

    def runtest(self) -> None:
        self.run(self)

    def fixtures(self) -> dict[str, Any]:
        """Return the values of the fixtures that the suite's function names."""
        return {name: self.funcargs[name] for name in self._fixtureinfo.argnames}

    def reportinfo(self) -> tuple[Any, int | None, str]:
        code = getattr(inspect.unwrap(self.work.suite.function), "__code__", None)
        return self.path, code.co_firstlineno - 1 if code else 0, self.name


class Collection:
    """The hooks that collect suites, select items, and note both in the manifest."""

    def __init__(self, project: Project, job: Job, shared: Shared, tools: Functions) -> None:
        self._project, self._job, self._shared, self._tools = project, job, shared, tools
        self._suites: dict[str, Suite] = {}
        self._stores = (f"{project.cassettes}{os.sep}", f"{project.baselines}{os.sep}")
        self.manifest = Manifest()

    def is_ours(self, item: pytest.Item) -> bool:
        """Return whether an item is a case or a marked test."""
        return isinstance(item, CaseItem) or item.nodeid in self.manifest.tests

    def aggregates(self) -> dict[str, dict[str, Aggregate]]:
        """Return the metrics' aggregate functions, by variant and then by metric."""
        return {
            variant: {metric.name: metric.aggregate for metric in suite.metrics if metric.aggregate}
            for suite in self._suites.values()
            for variant in suite.variants
        }

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Spare pytest a look at each recording and row. A project may keep tests beside them."""
        if not f"{collection_path}{os.sep}".startswith(self._stores):
            return None
        from_root = self._project.shown(collection_path)
        return _holds_only_our_data(collection_path, from_root, self._baseline_folders) or None

    @functools.cached_property
    def _baseline_folders(self) -> set[str]:
        return our_baseline_folders(self._project)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        # The session's own path says nothing of the folders that it searches.
        path = None if collector is collector.session else collector.path
        with self._shared.importing(collector.config, collector.config.args, path) as ledger:
            report = yield
        if report.skipped:
            self.manifest.skipped_files.append(self._project.shown(collector.path))
        elif report.passed and isinstance(collector, pytest.Module):
            self.manifest.files.append(self._project.shown(collector.path))
        elif report.failed:
            error = getattr(getattr(getattr(report, "call", None), "excinfo", None), "value", None)
            if ledger.problems or isinstance(error, UsageError):
                report.longrepr = ledger.problems[0].message if ledger.problems else str(error)
            if not ledger.problems:
                message = f"{self._project.shown(collector.path)}: {report.longreprtext}"
                if isinstance(getattr(error, "__cause__", None), ModuleNotFoundError):
                    message += "\nInstall that module. For your own package, run:  pip install -e ."
                self._shared.note(Problem(kind="usage", message=message))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: object) -> list[CaseItem] | None:
        suite: Suite | None = vars(obj).get(ATTRIBUTE) if inspect.isfunction(obj) else None
        if suite is None:
            return None
        if not isinstance(collector, pytest.Module):
            raise UsageError(f"suite {suite.name} is in a class. Move it to the top level of its file.")
        if (other := self._suites.get(suite.name.casefold())) is suite:
            return []  # imported into a second file
        if other is not None:
            where = other.function.__code__.co_filename
            if len(roots := {find_root(Path(where).parent), find_root(collector.path.parent)}) > 1:
                commands = (
                    f"(cd {shlex.quote(self._project.shown(root))} && pytest)" for root in sorted(roots)
                )
                raise UsageError(
                    f"Two projects have a suite named {other.name}, and a pytest run checks one project. "
                    f"Check each in a run of its own:  {'; '.join(commands)}"
                )
            raise UsageError(
                f"{where} has a suite named {other.name} too. They would share a baseline: rename one."
            )
        self._suites[suite.name.casefold()] = suite
        # What pytest collected, since a decorator above ours must run too.
        return list(self._items(collector, replace(suite, function=cast(Callable[..., Any], obj))))

    def _items(self, module: pytest.Module, suite: Suite) -> Iterator[CaseItem]:
        cases = suite.load(self._project.root)
        self._tools.add(suite.name, suite.tools)
        for pattern in map(re.compile, self._project.settings.redact):
            for number, (case, _) in enumerate(cases, 1):
                if any(map(pattern.search, (case.id, *case.tags))):
                    raise UsageError(
                        f"suite {suite.name}: the id or a tag of case {number} matches `redact`, "
                        "and those are written to the baseline as they are. Give it another."
                    )
        case_file = suite.case_file()
        for variant in suite.variants:
            names = [case.id for case, _ in cases]
            source = self._project.shown(module.path)
            self.manifest.suites.append(
                CollectedSuite(
                    name=variant,
                    source=source,
                    metrics=suite.options(),
                    cases=names,
                    labels=labels_folder(self._project, suite, module.path),
                    case_file=case_file,
                    checks_replies=suite.reply is not None,
                    context_ratio=suite.thresholds.context_ratio,
                    options=SuiteOptions(
                        mask=list(suite.mask),
                        tools=list(suite.tools),
                        normalizes=suite.normalize is not None,
                        score_degraded=bool(suite.score_degraded),
                        samples=suite.samples,
                        thresholds=asdict(suite.thresholds),
                    ),
                )
            )
            stand_in, fixtures = _stand_in(suite.function, suite.fixtures(variant)), None
            faults: list[str | None] = [None]
            for case, case_digest in cases if self._job.covers(variant) else ():
                for fault in faults:
                    parts = (variant.partition(".")[2], case.id, fault)
                    name = f"{suite.name}[{_printable(':'.join(part for part in parts if part))}]"
                    item = CaseItem.from_parent(module, name=name, callobj=stand_in, fixtureinfo=fixtures)
                    if fixtures is None:
                        fixtures = _without_parameters(item, suite)
                        faults += self._faults_with_items(item)  # this loop goes on to them
                    item.runs_trials = len(faults) == 1
                    item.work = Work(suite, variant, case, case_digest, fault)
                    item.extra_keyword_matches.add(variant)
                    yield item

    def _faults_with_items(self, item: CaseItem) -> tuple[str, ...]:
        """An item costs as much as a trial, so trials get their own only where that resets something."""
        if self._job.faults is None or not is_set_up_afresh(item):
            return ()
        from harness.faults.damage import TRIAL_KINDS

        return TRIAL_KINDS

    def _note_marked(self, items: list[pytest.Item]) -> None:
        for item in items:
            if not isinstance(item, CaseItem) and (marker := item.get_closest_marker("replay")):
                name = marker.kwargs.get("name") or next(iter(marker.args), None)
                self.manifest.tests[item.nodeid] = str(name or getattr(item, "originalname", item.name))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """After every other plugin, any of which may add a marker or deselect."""
        job, collected = self._job, list(items)
        yield
        self._note_marked(collected)
        if job.driven and not job.keyword:
            # The person asked for whole suites. What a setting left out must not pass for checked.
            selected = set(items)
            for item in collected:
                if item not in selected and self.is_ours(item):
                    item.add_marker(pytest.mark.skip("deselected by the project's pytest settings"))
                    items.append(item)
        if job.driven:
            items[:] = filter(self._is_wanted, items)
        if job.shard:
            mine = set(sorted(item.nodeid for item in items)[job.shard[0] - 1 :: job.shard[1]])
            items[:] = [item for item in items if item.nodeid in mine]
        if job.mode == "proof":
            items.reverse()

    def _is_wanted(self, item: pytest.Item) -> bool:
        if isinstance(item, CaseItem):
            return self._job.case in (None, item.work.case.id)
        folder = self.manifest.tests.get(item.nodeid)
        for_suites_only = self._job.faults is not None or self._job.case is not None
        return folder is not None and self._job.covers(folder) and not for_suites_only

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._note_marked(session.items)
        collected = {suite.name: suite for suite in self.manifest.suites}
        for item in session.items:
            if isinstance(item, CaseItem):
                if item.work.fault is None:
                    collected[item.work.variant].selected.append(item.work.case.id)
            elif item.nodeid in self.manifest.tests:
                self.manifest.selected_tests.append(item.nodeid)
            else:
                if fixtures := getattr(item, "_fixtureinfo", None):
                    self._shared.unmarked_fixtures.update(set(fixtures.initialnames) - set(fixtures.argnames))
                continue
            self._shared.fixtures.update(getattr(item, "fixturenames", ()))
        self._shared.note_what_was_let_go({item.path for item in session.items if self.is_ours(item)})
        if self._job.base:
            self.manifest.import_folders = _import_folders(self._project.root)
        if self._job.merge:
            session.items.clear()


def _holds_only_our_data(folder: Path, from_root: str, baseline_folders: set[str]) -> bool:
    """Return whether this is a folder in which every file, at any depth, is one that we wrote."""
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                path = f"{from_root}/{entry.name}"
                if entry.is_dir(follow_symlinks=False):
                    is_ours = _holds_only_our_data(Path(entry), path, baseline_folders)
                else:
                    is_ours = is_in_our_baselines(path, baseline_folders) or is_in_our_cassettes(path)
                if not is_ours:
                    return False
    except OSError:
        return False
    return True


def _import_folders(root: Path) -> list[str]:
    """Return, from the root, the folders outside Python's own that top-level modules were loaded from."""
    folders = set()
    for name, module in list(sys.modules.items()):
        spec = inspect.getattr_static(module, "__spec__", None)  # a lazy module would load on any access
        if spec is not None and "." not in name:
            places = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
            folders |= {Path(place).parent for place in places}
    libraries = [Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    own = (folder for folder in folders if not any(map(folder.is_relative_to, libraries)))
    return sorted(
        Path(os.path.relpath(folder, root)).as_posix() for folder in own if folder.anchor == root.anchor
    )


def _stand_in(function: Any, fixtures: list[str]) -> Callable[..., None]:
    """What pytest sees of a suite: its marks and its fixtures. Being sync, no async plugin claims it."""

    def stand_in() -> None:
        raise AssertionError("CaseItem.runtest runs the suite")

    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in fixtures]
    marks = [mark for mark in getattr(function, "pytestmark", ()) if mark.name not in ("asyncio", "anyio")]
    stand_in.__name__, stand_in.__module__ = function.__name__, function.__module__
    vars(stand_in).update(__signature__=inspect.Signature(parameters), pytestmark=marks)
    return stand_in


def _without_parameters(item: CaseItem, suite: Suite) -> Any:
    """The fixtures that all of a variant's items share."""
    info = item._fixtureinfo
    several = [name for name, found in info.name2fixturedefs.items() if found[-1].params is not None]
    if several or item.get_closest_marker("parametrize"):
        raise UsageError(
            f"suite {suite.name} is parametrized{' by the fixture ' + several[0] if several else ''}, "
            "and a case has one row. Use variants= instead."
        )
    return info


def _printable(name: str) -> str:
    """As pytest does for parameters. A very long name would not fit in its environment variable."""
    if len(name) > 200:
        return f"{_printable(name[:160])}-{digest(name)}"
    return name if name.isprintable() else name.encode("unicode_escape").decode()
