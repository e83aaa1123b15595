"""The plugin of an audit's pytest. It runs the project's tests as they are, and notes what vcrpy does."""

import contextlib
import os
import sys
from collections.abc import Generator
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest

from harness.audit.compare import Comparison, why_not_compared
from harness.audit.contents import contents_of_items, label_of
from harness.audit.observed import (
    Collected,
    Contents,
    Handover,
    ObservedTest,
    OpenedCassette,
    Opener,
    Uncollected,
)
from harness.audit.offline import Offline
from harness.audit.vcrpy.files import name_of, path_from
from harness.audit.vcrpy.plays import Play, Plays
from harness.audit.vcrpy.read_only import Opening, read_only, turn_recording_off
from harness.audit.vcrpy.requests import hides_its_body
from harness.host import clock

# The year, the month, the day, the weekday and each field of the time all change.
_LATER = timedelta(days=400, hours=1, minutes=1, seconds=1)
_for_good = contextlib.ExitStack()  # never closed, since atexit handlers and threads may yet send


def observe(config: pytest.Config) -> None:
    """Start observing, before any conftest.py is imported."""
    handover = Handover(Path(config.known_args_namespace.harness_audit))
    config.pluginmanager.register(Observer(config, handover))


class Observer:
    """What happens before a test, as in an import or a wide fixture, counts as that test's."""

    def __init__(self, config: pytest.Config, handover: Handover) -> None:
        self._handover, self._orders = handover, handover.orders()
        self._root = self._orders.root
        self._plays = Plays()
        self._offline = Offline(os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else None)
        self._openings: list[Opening] = []
        self._searched: set[str] = set()
        self._test: ObservedTest | None = None
        sys.path += {str(self._orders.folder), str(self._root)} - set(sys.path)  # as for `python -m pytest`
        hooks = contextlib.ExitStack()
        config.add_cleanup(hooks.close)
        if self._orders.moves_date:
            hooks.enter_context(clock.shifted(_LATER))
        hooks.enter_context(self._plays.watching())
        _for_good.enter_context(read_only(self._root, self._openings.append))
        _for_good.enter_context(self._offline.guarding())

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        turn_recording_off(config.option)
        config.option.xmlpath = None  # the project's own run writes its JUnit file

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._orders.only is None:
            items[:] = [item for item in items if not _is_ours(item)]
        else:
            # xdist may add a group's name to the id, after this hook.
            wanted = {*self._orders.only, *(each.rpartition("@")[0] for each in self._orders.only)}
            items[:] = [item for item in items if item.nodeid in wanted]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._handover.add(Collected([item.nodeid for item in session.items]))

    def pytest_exception_interact(self, node: Any, call: pytest.CallInfo[Any], report: Any) -> None:
        if report.when == "collect" and call.excinfo:
            error = call.excinfo.value.__cause__ or call.excinfo.value
            self._handover.add(Uncollected(node.nodeid, type(error).__name__))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._offline.is_in_test = True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[Any]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Plays are judged at the same moments as the gate judges them, while their fixtures stand."""
        report = yield
        if self._test is None:
            self._test = ObservedTest(item.nodeid, item.path, has_marker=bool(item.get_closest_marker("vcr")))
        test = self._test
        if report.failed and test.outcome != "failed":
            test.outcome, test.error = "failed", call.excinfo.typename if call.excinfo else None
        elif report.skipped and test.outcome == "passed":
            test.outcome = "xfailed" if hasattr(report, "wasxfail") else "skipped"
        if report.when != "setup":
            self._note_plays(test)
            test.opened += [self._opened(item, report, opening) for opening in self._openings]
            self._openings.clear()
        if report.when == "teardown":
            test.blocked, self._offline.blocked = list(dict.fromkeys(self._offline.blocked)), []
            self._handover.add(test)
            self._test = None
        return report

    def _note_plays(self, test: ObservedTest) -> None:
        for plays in self._plays.take():
            comparison = Comparison(plays[0].cassette, self._root)
            played = test.played.setdefault(comparison.name, set())
            played.update(play.index for play in plays if play.index is not None)
            try:
                test.differences += comparison.differences(plays)
                test.hides_a_body |= any(map(_hides_a_body, plays))
            except Exception as error:  # or pytest would end, and the other tests go unaudited
                test.error_in_harness = why_not_compared(comparison.name, error)

    def _opened(self, item: pytest.Item, report: pytest.TestReport, opening: Opening) -> OpenedCassette:
        files = [path_from(self._root, path) for path in dict.fromkeys(opening.files)]
        name, opener = name_of(opening.cassette._path, self._root), _opener_of(item, opening)
        is_in_code = opener == "vcrpy"
        if opener == "pytest-recording" and report.when == "call":
            settings = [item._request.getfixturevalue("vcr_config")]  # type: ignore[attr-defined]
            settings += [marker.kwargs for marker in item.iter_markers("vcr")]
            is_in_code = any("record_mode" in each for each in settings)
        calls = [label_of(request.method, str(request.uri)) for request in opening.cassette.requests]
        contents = self._contents(files, opening)
        return OpenedCassette(
            name, files, opener, opening.record_mode, is_in_code, calls, opening.damage, contents
        )

    def _contents(self, files: list[str], opening: Opening) -> Contents | None:
        """Search a cassette once. The command reads those that were joined, to tell which holds what."""
        if self._orders.only is not None or len(files) != 1 or files[0] in self._searched or opening.damage:
            return None
        self._searched.add(files[0])
        try:
            return contents_of_items(files[0], opening.interactions)
        except Exception as error:  # or pytest would end, and the other tests go unaudited
            return Contents(unread=f"{files[0]}: harness could not read it ({type(error).__name__}).")


def _hides_a_body(play: Play) -> bool:
    if play.index is None:
        return False
    return hides_its_body(play.filtered) or hides_its_body(play.cassette.data[play.index][0])


def _is_ours(item: pytest.Item) -> bool:
    """Return whether an item is for `harness check`, and not for vcrpy."""
    is_suite = hasattr(getattr(item, "function", None), "__harness_suite__")
    return is_suite or bool(item.get_closest_marker("replay") and not item.get_closest_marker("vcr"))


def _opener_of(item: pytest.Item, opening: Opening) -> Opener:
    if type(opening.persister).__module__.startswith("pytest_recording"):
        return "pytest-recording"
    is_marked = item.get_closest_marker("vcr") or "vcr" in getattr(item, "fixturenames", ())
    if is_marked and item.config.pluginmanager.has_plugin("vcr"):
        return "pytest-vcr"
    return "vcrpy"
