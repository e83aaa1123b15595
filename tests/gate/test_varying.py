"""The proof sets each request against what its own case sent on the first run."""

import contextlib

import httpx
import pytest

from harness.capture.first_run import FirstRun
from harness.errors import CallRefused
from harness.gate.varying import tell_what_varies
from tests.support.in_process import hooks_in_place
from tests.support.runs import judged, result

client = httpx.Client(verify=False)


@pytest.fixture
def told(tmp_path, provider):
    """Record the first prompts of each case, send the second in a proof, and give all that is said."""

    def run(cases, first_run=None):
        with hooks_in_place(tmp_path, live=first_run is None) as run:
            run.recorder.first_run = first_run
            for name, prompts in cases.items():
                with run.case(name) as ledger, contextlib.suppress(CallRefused):
                    for prompt in prompts:
                        messages = [{"role": "user", "content": line} for line in prompt.splitlines()]
                        body = {"model": "m", "messages": messages}
                        client.post(f"{provider.url}/v1/chat/completions", json=body)
                notes = {"sent": {name: ledger.sent()}, "varied": ledger.varied}
                yield result(name, problems=ledger.problems).model_copy(update=notes), run.recorder.cassettes

    def told(first, second):
        live = [each for each, _ in run(first)]
        sent = {owner: calls for each in live for owner, calls in each.sent.items()}
        again, [cassettes, *_] = zip(*run(second, FirstRun(sent)), strict=True)
        tell_what_varies(cassettes, receipt := judged(*live), proof := judged(*again))
        return "\n".join(each.message for each in [*receipt.all_problems(), *proof.all_problems()])

    return told


def test_a_request_is_not_set_against_another_cases_that_is_nearer(told):
    said = told({"a": ["Roll 11"], "b": ["Roll 22 again"]}, {"a": ["Roll 33 again"], "b": ["Roll 22 again"]})
    assert "- Roll 11\n  + Roll 33 again" in said


def test_no_mask_is_offered_that_would_hide_what_another_request_holds_steady(told):
    said = told(
        {"a": ["Report dated 2026-01-01", "Invoice dated 2020-05-05"]},
        {"a": ["Report dated 2026-02-02", "Invoice dated 2020-05-05"]},
    )
    assert r"mask = ['(?<=Report dated )\d{4}-\d\d-\d\d']" in said


def test_what_no_mask_covers_is_said_beside_the_masks(told):
    said = told({"a": ["red blue", "at 10:00"]}, {"a": ["blue red", "at 11:01"]})
    assert "+ blue red\n  No mask is safe here" in said
    assert "Even so, 1 of those 2 requests would differ." in said


def test_a_mask_that_makes_recordings_alike_comes_with_the_command(told):
    said = told({"a": ["at 10:00", "at 10:01"]}, {"a": ["at 11:01", "at 11:02"]})
    assert "harness rebuild demo --fresh" in said


def test_a_request_of_another_shape_gets_no_reply(told):
    assert "too unlike the first run's" in told({"a": ["one"]}, {"a": ["one\ntwo"]})


def test_a_request_that_the_first_run_did_not_send_is_named(told):
    said = told({"a": ["one"]}, {"a": ["one", "two"]})
    assert "/v1/chat/completions is sent on a second run, and was not on the first" in said
