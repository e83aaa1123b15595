"""A miss ends a case whatever the app does about it, and leaves the process as it was."""

import contextlib
import signal
import sys
import time

import httpx
import pytest

from harness.errors import Halt
from harness.recording.control import stopping
from tests.support.in_process import running


@pytest.fixture
def swallow_a_miss(provider):
    def ask():
        with contextlib.suppress(BaseException):
            httpx.post(f"{provider.url}/v1/chat/completions", json={"model": "m"}, verify=False)

    return ask


def test_a_case_that_goes_on_after_a_miss_is_interrupted(tmp_path, monkeypatch, swallow_a_miss):
    monkeypatch.setattr(stopping, "_GRACE_SECONDS", 0.01)

    def app(case):
        swallow_a_miss()
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            pass

    with running(tmp_path) as run:
        [sample] = run.samples(app)
    assert isinstance(sample.app.error, Halt)


def test_the_signal_handler_the_tracer_and_sleep_are_restored(tmp_path, provider):
    client = httpx.Client(verify=False)

    def app(case):
        for _ in range(1000):
            try:  # noqa: SIM105 (an app's own bare handler)
                client.post(f"{provider.url}/v1/chat/completions", json={"model": "m"})
            except BaseException:
                pass

    def tracer(*_):
        return None

    before = signal.getsignal(signal.SIGURG), sys.gettrace(), time.sleep
    sys.settrace(tracer)
    try:
        with running(tmp_path) as run:
            run.samples(app)
        after = signal.getsignal(signal.SIGURG), sys.gettrace(), time.sleep
    finally:
        sys.settrace(before[1])
    assert run.ledger.calls < 100
    assert after == (before[0], tracer, before[2])
