"""The gate under plain pytest: a test fails if a request is neither its cassette's nor an accepted one."""

import contextlib
import functools
from collections.abc import Callable, Generator
from pathlib import Path

import pytest

from harness.audit.accepted import Accepted
from harness.audit.compare import Comparison, why_not_compared
from harness.audit.observed import Difference
from harness.audit.vcrpy.files import argument_for
from harness.audit.vcrpy.plays import Plays
from harness.errors import DamagedFile
from harness.host.vcr_marker import refuse_unserved_markers

_FAILURE = pytest.StashKey[str]()


class Ratchet:
    """The plugin. `root_for` gives the project that has accepted and holds a test's file, if there is one."""

    def __init__(self, config: pytest.Config, root_for: Callable[[Path], Path | None]) -> None:
        self._root_for, self._accepted_in = root_for, functools.cache(Accepted)
        self._plays = Plays()
        watching = contextlib.ExitStack()
        watching.enter_context(self._plays.watching())
        config.add_cleanup(watching.close)

    def pytest_configure(self, config: pytest.Config) -> None:
        refuse_unserved_markers(config)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Outermost, so that neither `xfail` nor a skip hides the failure."""
        report = yield
        if report.when == "setup":  # a fixture's requests fail the test itself
            return report
        failure = self._judge(item)
        if failure:
            item.stash[_FAILURE] = failure
        elif report.when == "call":  # a plugin may try the test again, and not a wide fixture
            failure = item.stash.get(_FAILURE, None)
        if failure:
            _fail(report, failure)
        return report

    def _judge(self, item: pytest.Item) -> str | None:
        """Return why a test fails, if a request since the last report has drifted."""
        plays, root = self._plays.take(), self._root_for(item.path)
        if not plays or root is None:
            return None
        accepted = self._accepted_in(root)
        differences: list[Difference] = []
        for own in plays:
            comparison = Comparison(own[0].cassette, root, accepted.has)
            try:
                differences += comparison.differences(own)
            except DamagedFile as error:
                return str(error)
            except Exception as error:  # or pytest would end here
                return why_not_compared(comparison.name, error)
        if not differences:
            return None
        from harness.audit.report.failure import failure_of

        test = argument_for(item.nodeid, item.path, item.config.invocation_params.dir)
        return failure_of(differences, accepted, test)


def _fail(report: pytest.TestReport, message: str) -> None:
    if report.failed and hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("harness", message)  # type: ignore[union-attr]
    elif report.failed:
        report.longrepr = f"{report.longrepr}\n\n{message}"
    else:
        report.outcome, report.longrepr = "failed", message
        vars(report).pop("wasxfail", None)
