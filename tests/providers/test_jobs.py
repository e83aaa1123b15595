"""Background mode, in Responses and in Interactions."""

import json
from dataclasses import replace

import pytest

from harness.diagnose.layers import diagnose
from harness.findings.agents import Thresholds, agent_findings
from harness.findings.trajectory import conversations
from harness.providers.decode import decode
from harness.providers.jobs import join_jobs
from harness.providers.prices import estimate, price
from tests.support import replies
from tests.support.damage import damaged
from tests.support.replies import SSE, exchange, fetched

both_apis = pytest.mark.parametrize("build", [replies.openai_responses, replies.interactions])
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
TOOLS = [{"type": "function", "name": "look", "parameters": SCHEMA}]


def job(build, name, text="", arguments=None, **fields):
    """The request, a poll that brings part of the answer, and the poll that brings it all."""
    sample = build(text, arguments)
    request = json.loads(sample.request_body) | {"background": True, "tools": TOOLS, **fields}
    done = json.loads(sample.body) | {"id": name}
    queued = {"id": name, "object": done["object"], "status": "queued"}
    url = f"{sample.url}/{name}"
    return [
        exchange(sample.url, request, queued),
        fetched(url, done | {"status": "in_progress"}),
        fetched(url, done),
    ]


def joined(samples):
    calls = [decode(*sample) for sample in samples]
    for call in calls:
        call.cost = price(call)
    join_jobs(calls)
    join_jobs(calls)
    return calls


@both_apis
def test_the_fetch_that_brings_the_answer_is_the_call_that_counts(build):
    *waiting, done = [decode(*sample) for sample in job(build, "j1", "Yes.")]
    for call in waiting:
        assert (call.pending, call.failure, call.text, call.input_tokens, price(call)) == (
            True,
            None,
            "",
            None,
            0,
        )
    assert (done.is_turn, done.text, price(done)) == (True, "Yes.", price(decode(*build("Yes."))))
    assert estimate("GET", done.request.url, b"") is None


@both_apis
def test_an_answer_that_is_fetched_again_counts_once(build):
    samples = job(build, "j1", "Yes.")
    for calls in (joined([*samples, samples[-1]]), joined([build("Yes."), job(build, "r1", "Yes.")[-1]])):
        assert [call.text for call in calls if call.is_turn] == ["Yes."]
        assert sum(call.cost for call in calls) == price(decode(*build("Yes.")))


def test_a_response_made_in_the_foreground_is_not_made_again_by_fetching_it():
    reply = json.loads(replies.openai_responses("Yes.").body) | {"background": False}
    assert decode(*fetched(f"{replies.OPENAI}/responses/r1", reply)).provider is None


@pytest.mark.parametrize(
    ("build", "link", "result"),
    [
        (replies.openai_responses, "previous_response_id", {"type": "function_call_output", "output": "7"}),
        (replies.interactions, "previous_interaction_id", {"type": "function_result", "result": "7"}),
    ],
)
@pytest.mark.parametrize(("n", "found"), [(1, []), ("one", ["tool_schema_mismatch"])])
def test_two_jobs_are_one_conversation(build, link, result, n, found):
    second = job(build, "j2", "Seven.", input=[result | {"call_id": "c1"}], **{link: "j1"})
    calls = joined([*job(build, "j1", "", {"n": n}), *second])
    [conversation] = conversations(calls)
    assert [turn.index for turn in conversation.turns] == [2, 5]
    assert conversation.turns[0].uses[0].result == "7"
    assert diagnose(calls, None).findings == []
    assert [finding.name for finding in agent_findings(calls, Thresholds())] == found


@both_apis
def test_a_job_that_fails_is_a_failed_call(build):
    done = job(build, "j1", "The")[-1]
    error = {"code": "rate_limit_exceeded", "message": "No."}
    said = {"error": error} if build is replies.openai_responses else {"errors": [error]}
    call = decode(*fetched(done.url, json.loads(done.body) | {"status": "failed", **said}))
    assert (call.is_turn, call.failure, call.error) == (True, "rate_limit", "No.")


@both_apis
@pytest.mark.parametrize("kind", ["rate_limit", "credits", "server_error", "timeout", "cut_stream"])
def test_each_step_of_a_job_can_be_made_to_fail(build, kind):
    assert [decode(*damaged(s, kind)).failure for s in job(build, "j1", "Yes.")] == [kind] * 3


def test_a_stream_may_be_closed_and_taken_up_again():
    whole = replies.openai_responses("One two three four.", stream=True)
    request = json.dumps(json.loads(whole.request_body) | {"background": True}).encode()
    first = replace(whole, request_body=request, chunks=whole.chunks[:5], ending="abandoned")
    calls = joined([first, fetched(f"{whole.url}/r1?stream=true&starting_after=4", whole.chunks[5:], SSE)])
    assert [(call.pending, call.text) for call in calls] == [(True, ""), (False, "One two three four.")]
