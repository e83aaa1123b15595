"""Runs a project's tests for an audit, and again those whose requests differ, to see what only varies."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.audit.observed import Collected, Handover, ObservedTest, Orders, Uncollected
from harness.errors import HarnessError, UsageError
from harness.host.syrupy_clash import NoResult, around_clash

_OPTIONS = ("-q", "--no-summary", "--tb=no", "--maxfail=0", "--continue-on-collection-errors")
_NOT_STARTED, _NO_TESTS = (1, 2, 4), 5  # pytest's exit codes
_MOST_LINES = 20

_RunAgain = Callable[[list[ObservedTest], bool], dict[str, ObservedTest]]  # True: on a later date


@dataclass(slots=True)
class Run:
    """What one run of pytest has shown."""

    tests: dict[str, ObservedTest] = field(default_factory=dict)  # by id: all that ran, with vcrpy or without
    collected: list[str] = field(default_factory=list)
    uncollected: list[Uncollected] = field(default_factory=list)

    @property
    def unfinished(self) -> list[str]:
        """The tests that were to run, and did not end: pytest crashed, or was stopped."""
        return [test for test in self.collected if test not in self.tests]


def run_audit(
    root: Path, paths: Sequence[str], workers: str | None, *, folder: Path, finds_dates: bool = False
) -> Run:
    """Run the tests at these paths from a folder, or all. Each difference comes back with its masks.

    With `finds_dates`, a request that is the recorded one only today is among the differences too.
    """
    for given in paths:
        path = given.partition("::")[0]
        if not (folder / path).exists():
            raise UsageError(f"There is no {os.path.normpath(path)}. Name a test file or a folder of tests.")
    options = [] if workers is None else [f"--numprocesses={workers}"]
    orders = Orders(root, folder)
    first = _run(orders, [*options, *paths])
    differing = [test for test in first.tests.values() if _may_vary(test)]
    exact = [test for test in first.tests.values() if finds_dates and test.played and not test.differences]
    if differing or exact:
        _find_what_varies(differing, exact, functools.partial(_run_again, orders, options), finds_dates)
    return first


def _may_vary(test: ObservedTest) -> bool:
    """A refused request is of interest only if the test can pass so, and then be accepted."""
    return any(each.kind != "refused" or test.outcome != "failed" for each in test.differences)


def _find_what_varies(
    differing: list[ObservedTest], exact: list[ObservedTest], run_again: _RunAgain, finds_dates: bool
) -> None:
    """Run the tests on a later date and, if that changes any that differ, today too."""
    from harness.audit import second_runs

    tests = [*differing, *exact]
    later = run_again(tests, True)
    twins = {test.id: second_runs.twins_in(later, test) for test in tests}
    changed = [test for test in differing if not second_runs.is_repeated(test, twins[test.id])]
    if changed:
        today = run_again(tests, False)  # all of them, since a request may depend on the tests before it
        for test in changed:
            second_runs.note_what_varies(test, second_runs.twins_in(today, test), twins[test.id])
    for test in tests:
        if finds_dates and test.id in later:
            test.differences += second_runs.dated(
                [e for e in later[test.id].differences if e not in twins[test.id]]
            )


def _run_again(
    orders: Orders, options: list[str], tests: list[ObservedTest], moves_date: bool
) -> dict[str, ObservedTest]:
    files = sorted({str(test.file) for test in tests})
    only = frozenset(test.id for test in tests)
    return _run(replace(orders, only=only, moves_date=moves_date), [*options, *files]).tests


def _run(orders: Orders, arguments: list[str]) -> Run:
    try:
        return around_clash(lambda more: _run_pytest(orders, [*more, *arguments]))
    except NoResult as failure:
        raise _not_started(failure.status, failure.output) from None


def _run_pytest(orders: Orders, arguments: list[str]) -> Run:
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        handover, output = Handover(Path(folder)), Path(folder, "output")
        handover.give(orders)
        # A cache of its own, so that `--lf` is neither heeded nor changed.
        ours = [f"--harness-audit={folder}", f"--override-ini=cache_dir={folder}/cache", *_OPTIONS]
        with output.open("wb") as file:
            status = subprocess.call(
                [sys.executable, "-P", "-m", "pytest", *ours, *arguments],
                cwd=orders.folder,
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        run = _gathered(handover)
        # A second run that does not start only leaves each difference as it stands.
        if orders.only is None and status != _NO_TESTS and not (run.collected or run.uncollected):
            raise NoResult(status, output.read_text("utf-8", "replace"))
    return run


def _environment() -> dict[str, str]:
    """A worker may have run the command, and its pytest is then still no worker."""
    return {name: value for name, value in os.environ.items() if name != "PYTEST_XDIST_WORKER"}


def _gathered(handover: Handover) -> Run:
    run, collected, uncollected = Run(), dict[str, None](), dict[Uncollected, None]()
    for record in handover.records():
        if isinstance(record, Collected):
            collected |= dict.fromkeys(record.tests)
        elif isinstance(record, Uncollected):
            uncollected[record] = None
        elif record.id in run.tests:
            _add_try(run.tests[record.id], record)
        else:
            run.tests[record.id] = record
    run.collected, run.uncollected = list(collected), list(uncollected)
    run.tests = {test: run.tests[test] for test in [*collected, *run.tests] if test in run.tests}
    return run


def _add_try(test: ObservedTest, again: ObservedTest) -> None:
    """A plugin has run a test again. A difference in any try counts."""
    test.outcome, test.error = again.outcome, again.error
    test.opened += again.opened
    test.hides_a_body |= again.hides_a_body
    test.error_in_harness = test.error_in_harness or again.error_in_harness
    test.differences = test.differences or again.differences
    for cassette, indexes in again.played.items():
        test.played.setdefault(cassette, set()).update(indexes)


def _not_started(status: int, output: str) -> HarnessError:
    from harness.rewrite.secrets.scrub import Scrubber

    said = "\n".join(Scrubber().printed(output).strip().splitlines()[-_MOST_LINES:])
    if status in _NOT_STARTED:
        return UsageError(f"pytest could not start.\n{said}".strip())
    return HarnessError(f"No verdict: pytest crashed, with status {status}.\n{said}".strip())
