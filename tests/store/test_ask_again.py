"""Which failed takes the next `record` replaces."""

import pytest

from harness.store import ask_again
from harness.store.format import Take
from tests.diagnose.build import chat, failed, http

EARLIER, STARTED = "2026-01-01T00:00:00.000Z", "2026-01-02T00:00:00.000Z"


def take(n, marked=False, at=STARTED):
    return Take(n=n, ask_again=marked, recorded_at=at)


def marks(takes):
    return {each.n: each.ask_again for each in takes}


@pytest.mark.parametrize(("own", "still_marked"), [({0}, False), (set(), True)])
def test_a_retry_clears_only_its_own_cases_mark(own, still_marked):
    takes = ask_again.with_take([take(0, marked=True)], take(1), own, STARTED)
    assert marks(takes) == {0: still_marked, 1: False}


def test_an_answer_drops_an_earlier_runs_failed_retries():
    old = [take(n, marked=True, at=EARLIER) for n in range(3)]
    assert marks(ask_again.with_take(old, take(0), (), STARTED)) == {0: False}


@pytest.mark.parametrize(
    ("calls", "options", "decided"),
    [
        ([failed("rate_limit")], {}, {0: True}),
        ([failed("rate_limit"), chat("ok")], {}, {0: False}),
        ([failed("bad_request")], {"intended": ["bad_request"]}, {0: False}),
        ([http("", 503)], {}, {0: True}),
        ([http("", 403)], {}, {0: False}),
        ([http("", 403)], {"raised": True}, {0: True}),
        ([http("", 404)], {"raised": True}, {}),
    ],
)
def test_when_a_case_ends(calls, options, decided):
    assert ask_again.after_case(calls, **{"raised": False, "intended": ()} | options) == decided


def test_an_import_marks_the_outages_after_the_last_answer():
    calls = [failed("rate_limit"), chat("ok"), failed("server_error")]
    assert ask_again.after_import(calls) == [False, False, True]
