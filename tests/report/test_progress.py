import itertools

import pytest

from harness.report import progress
from harness.report.progress import Progress, workers_hint
from harness.suites.results.evidence import CallNote, Evidence
from harness.suites.results.result import CaseResult

LIMITED = Evidence(calls=[CallNote(key="k", method="POST", url="u", status=429)])


def test_a_long_wait_ahead_suggests_workers():
    assert workers_hint([2.0, 2.0], 198).startswith("About 7 min to go")


def test_it_suggests_no_more_workers_than_cases():
    assert "-n 5 " in workers_hint([30.0, 30.0], 5)


def test_the_pace_is_that_of_the_last_cases():
    assert workers_hint([0.0] * 1000 + [2.0] * 5, 100)


@pytest.mark.parametrize(
    ("waits", "left"),
    [([60.0], 100), ([30.0, 0.1, 0.1], 100), ([2.0] * 100, 5), ([60.0] * 5, 2), ([0.0] * 50, 10_000)],
    ids=["one case", "a slow start", "nearly over", "too few cases", "no waiting"],
)
def test_no_advice_where_it_would_be_of_no_use(waits, left):
    assert workers_hint(waits, left) is None


@pytest.mark.parametrize(
    ("may_add_workers", "calls", "fields", "hints"),
    [
        (True, 1, {}, 1),
        (False, 1, {}, 0),
        (True, 0, {}, 0),
        (True, 1, {"evidence": LIMITED}, 0),
    ],
    ids=["once", "-n was given", "all replayed", "rate limit"],
)
def test_a_run_is_advised(monkeypatch, capfd, may_add_workers, calls, fields, hints):
    monkeypatch.setattr(progress, "_idle_seconds", itertools.count(step=2).__next__)
    shown = Progress(may_add_workers=may_add_workers)
    shown.start(50)
    for done in range(1, 51):
        shown.show(CaseResult(suite="demo", case=str(done), **fields), 0.0, done * calls)
    assert capfd.readouterr().err.count("add -n 8") == hints
