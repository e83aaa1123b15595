"""What a case holds, and what is read for it, grows with its conversation and not with the square."""

import copy
import gc
import json
import pickle
import random
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import httpx
import pytest

from harness.gate.earlier import add_earlier_calls
from harness.history import History
from harness.models import Request, Response
from harness.providers.decode import decode
from harness.recording.histories import Histories
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.parts import Parts
from harness.suites.call_notes import note_whole_calls
from harness.suites.request_log import requests_of
from tests.support.in_process import running
from tests.support.provider import Reply

TURNS, PAGE = 40, 10_000  # so it sends 8 MB, of a conversation of 0.4 MB


def converse(provider, turns=TURNS, *, system=lambda turn: "Be brief."):
    """Run an agent, and give each body that it sent."""
    provider.answer = lambda heard: provider.heard.clear() or "Go on."
    chance, messages = random.Random(0), []
    with httpx.Client(verify=False) as client:
        for turn in range(turns):
            messages.append({"role": "user", "content": chance.randbytes(PAGE // 2).hex()})
            body = {"model": "m", "messages": [{"role": "system", "content": system(turn)}, *messages]}
            response = client.post(f"{provider.url}/v1/chat/completions", json=body)
            messages.append(response.json()["choices"][0]["message"])
            yield response.request.content


def held_by(work):
    """The bytes that are still in use once `work` has returned, with its result."""
    tracemalloc.start()
    try:
        result = work()
        gc.collect()
        return tracemalloc.get_traced_memory()[0] if result else None
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "system", [lambda turn: "Be brief.", lambda turn: "Go on. " * turn], ids=["same", "edited"]
)
def test_an_agents_calls_hold_its_conversation_only_a_few_times(tmp_path, provider, system):
    with running(tmp_path, live=True):
        assert all(converse(provider, system=system))
    with running(tmp_path) as run:
        held = held_by(lambda: run.samples(lambda case: all(converse(provider, system=system))))
    assert held < 6 * TURNS * PAGE


def test_each_call_still_gives_the_request_that_was_sent(tmp_path, provider):
    with running(tmp_path, live=True) as run:
        sent = list(converse(provider, 5))
    calls = [entry.call for entry in run.ledger.entries]
    assert [call.request.body for call in calls] == sent
    for call, body in zip(calls, sent, strict=True):
        plain = Request(call.request.method, call.request.url, call.request.headers, body)
        assert plain == call.request == replace(call.request, body=body)
        assert call.messages == decode(plain, call.response).messages


def test_copies_of_an_agents_calls_share_its_history_and_a_pickle_does_not(tmp_path, provider):
    with running(tmp_path, live=True) as run:
        sent = list(converse(provider, 20))
    requests = [entry.call.request for entry in run.ledger.entries]
    assert [request.body for request in copy.deepcopy(requests)] == sent
    assert held_by(lambda: copy.deepcopy(requests)) < 20 * PAGE
    pickled = pickle.dumps(requests[2])
    assert pickle.loads(pickled).body == sent[2]
    assert len(pickled) < 4 * PAGE


def test_messages_that_differ_only_in_their_tool_calls_are_not_taken_for_one():
    histories, spellings = Histories(), ['{"on": 1}', '{"on": true}', '{"on": 1.0}']
    for arguments in spellings:
        made = {"id": "call_1", "function": {"name": "switch", "arguments": arguments}}
        messages = [{"role": "user", "content": "x" * 20_000}, {"role": "assistant", "tool_calls": [made]}]
        body = json.dumps({"model": "m", "messages": messages}).encode()
        call = decode(Request("POST", "http://m.test/v1/chat/completions", {}, body), Response(None))
        histories.share(call)
        assert json.dumps(call.messages[1].tool_calls[0].arguments) == arguments


def test_a_report_holds_each_message_of_an_agent_once(tmp_path, provider):
    with running(tmp_path, live=True) as run:
        assert all(converse(provider, 20))
    history = History()
    notes = note_whole_calls(run.ledger.entries, lambda text, limit: text, history)
    assert held_by(lambda: requests_of(notes, history)) < 2 * 20 * PAGE


def test_the_parts_of_an_agents_recordings_are_read_once(tmp_path, provider, monkeypatch):
    with running(tmp_path, live=True):
        assert all(converse(provider, 10))
    store, read, file = Cassettes(Project.at(tmp_path)).store("demo"), [], Parts.file
    monkeypatch.setattr(Parts, "file", lambda parts, name: read.append(name) or file(parts, name))
    assert len([found.request() for found in store]) == 10
    assert len(read) == len(set(read)) >= 10


def vectors(heard):
    chance = random.Random(heard.body)
    return Reply({"data": [{"index": 0, "embedding": [chance.random() for _ in range(5000)]}]})


@pytest.mark.parametrize("fault", ["cut_stream", "timeout", "extra_item"])
def test_a_trial_keeps_no_vectors(tmp_path, provider, fault):
    def embed():
        with httpx.Client(verify=False) as client:
            for number in range(20):
                with suppress(httpx.HTTPError):
                    client.post(f"{provider.url}/v1/embeddings", json={"model": "m", "input": str(number)})

    provider.answer = vectors
    with running(tmp_path, live=True):
        embed()
    with running(tmp_path) as run:
        run.inject(fault, damaged := [])
        embed()
    assert len(damaged) == 20
    assert not any(entry.take.content or entry.call.response.body for entry in run.ledger.entries)


def test_a_report_leaves_out_the_baselines_vectors(project):
    project.provider.answer = vectors
    project.cases("a")
    project.suite(
        "client.post(URL.replace('chat/completions', 'embeddings'), json={'model': 'm', 'input': 'old'})"
    )
    project.prepare()
    project.edit("tests/test_demo.py", "'old'", "'new'")
    receipt = project.record_once()
    add_earlier_calls(Cassettes(Project.at(project.root)), receipt)
    [call] = receipt.suites[0].evidence["a"].earlier.calls
    assert (call.operation, call.raw) == ("embeddings", "")


def test_a_command_is_handed_each_output_once(project):
    project.provider.answer = lambda _: "A reply."
    project.cases("a")
    project.suite("return ask(case.input).upper()")
    receipt = project.record_once()
    assert receipt.results
    assert receipt.model_dump_json().count("A REPLY.") == 1
