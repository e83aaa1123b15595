"""Runs a project's tests for an audit, and again those whose requests differ, to see what only varies."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.audit.forms import Form, as_text
from harness.audit.observed import Collected, Difference, Handover, ObservedTest, Orders, Uncollected
from harness.errors import HarnessError, UsageError
from harness.host.syrupy_clash import NoResult, around_clash

_OPTIONS = ("-q", "--no-summary", "--tb=no", "--maxfail=0", "--continue-on-collection-errors")
_NOT_STARTED, _NO_TESTS = (1, 2, 4), 5  # pytest's exit codes
_MOST_LINES = 20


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


def run_audit(root: Path, paths: Sequence[str] = (), workers: str | None = None) -> Run:
    """Run the tests at these paths, or all. Each difference comes back with the masks for what varies."""
    options = [] if workers is None else [f"--numprocesses={workers}"]
    first = _run(Orders(root), [*options, *from_root(root, paths)])
    differing = [test for test in first.tests.values() if _may_vary(test)]
    if differing:
        _find_what_varies(root, differing, options)
    return first


def from_root(root: Path, paths: Sequence[str]) -> list[str]:
    """Return the paths, which may be test ids, as pytest needs them when it starts in the root."""
    arguments = []
    for given in paths:
        path, colons, names = given.partition("::")
        if not Path(path).exists():
            raise UsageError(f"There is no {path}. Name a test file or a folder of tests.")
        arguments.append(os.path.join(".", os.path.relpath(path, root)) + colons + names)  # noqa: PTH118
    return arguments


def _may_vary(test: ObservedTest) -> bool:
    """A refused request is of interest only if the test can pass so, and then be accepted."""
    return any(each.kind != "refused" or test.outcome != "failed" for each in test.differences)


def _find_what_varies(root: Path, tests: list[ObservedTest], options: list[str]) -> None:
    """Run them on a later date and, where that changes anything, today too.

    Only dates are taken from the later run. Anything else that it changes may be steady on a real day.
    """
    from harness.audit.varying import masks_between
    from harness.rewrite.ids.volatile import with_dates

    later = _sent_again(root, tests, options, moves_date=True)
    changed = [
        test for test in tests if as_text(later[test.id]) != as_text([e.sent for e in test.differences])
    ]
    if not changed:
        return
    today = _sent_again(root, changed, options, moves_date=False)
    for test in changed:
        for difference, now, then in zip(test.differences, today[test.id], later[test.id], strict=True):
            masks = masks_between(difference.sent, with_dates(now or difference.sent, then))
            difference.masks, difference.is_unsteady = masks or [], masks is None


def _sent_again(
    root: Path, tests: list[ObservedTest], options: list[str], *, moves_date: bool
) -> dict[str, list[Form | None]]:
    """Return, for each difference of each test, the request that stands in its place in another run."""
    files = sorted({str(test.file) for test in tests})
    again = _run(Orders(root, frozenset(test.id for test in tests), moves_date), [*options, *files])
    everyones = [each for test in again.tests.values() for each in test.differences]
    sent: dict[str, list[Form | None]] = {}
    for test in tests:
        own = again.tests[test.id].differences if test.id in again.tests else []
        # A wide fixture's requests may have gone to another test this time.
        left = list(own or everyones)
        sent[test.id] = [_take_twin(difference, left) for difference in test.differences]
    return sent


def _take_twin(difference: Difference, left: list[Difference]) -> Form | None:
    for position, other in enumerate(left):
        if (other.cassette, other.index) == (difference.cassette, difference.index):
            return left.pop(position).sent
    return None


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
                cwd=orders.root,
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
    test.lost_a_prompt |= again.lost_a_prompt
    test.differences = test.differences or again.differences
    for cassette, indexes in again.played.items():
        test.played.setdefault(cassette, set()).update(indexes)


def _not_started(status: int, output: str) -> HarnessError:
    from harness.rewrite.secrets.scrub import Scrubber

    said = "\n".join(Scrubber().printed(output).strip().splitlines()[-_MOST_LINES:])
    if status in _NOT_STARTED:
        return UsageError(f"pytest could not start.\n{said}".strip())
    return HarnessError(f"No verdict: pytest crashed, with status {status}.\n{said}".strip())
