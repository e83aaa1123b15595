"""Real recordings of healthy calls, in the less common formats."""

import json

import pytest

from harness.diagnose.layers import diagnose
from harness.findings.agents import Thresholds, agent_findings
from harness.findings.trajectory import conversations
from harness.imports.vcr_import import import_cassettes
from harness.providers.decode import decode
from harness.providers.jobs import join_jobs
from harness.providers.prices import price
from harness.settings import Project
from harness.store.cassettes import Cassettes
from tests.support.corpus import exchanges
from tests.support.damage import every_damage

TEXT, RANKING = "a text", "a ranking"
# Part of a file's name, each answer in it, and its first answer's tokens and cost.
FILES = {
    "cohere_v2_chat": ([["get_time", "get_weather"]], (968, 83), 0.000073),
    "cohere_v2_rerank": ([RANKING], (None, 0), None),
    "simple_success": ([TEXT], (496, 11), 0.0000013875),
    "writer_async": ([TEXT], (None, None), None),
    "invoke_model_with_content_amazon_nova": ([TEXT], (5, 10), 0.000001575),
    "stream_with_content_amazon_nova": ([TEXT], (5, 10), 0.000001575),
    "meta_llama": ([TEXT], (5, 10), 0.0000108),
    "compaction": ([TEXT, TEXT], (55_416, 133), 0.168),
    "background_mode": ([["get_weather"], TEXT], (51, 15), 0.0002775),
    "client_round_trip": ([["tool_search"], ["get_exchange_rate"], TEXT], (234, 36), 0.001125),
    "deferred_capability": (
        [["get_weather"], ["load_capability"], ["lookup_refund_policy"], TEXT],
        (734, 58),
        0.00541,
    ),
    "advisor_tool": ([TEXT], (900, 69), 0.0160614),
    "snowflake": ([["get_weather"], TEXT], (597, 81), 0.003006),
}
every_file = pytest.mark.parametrize("name", FILES)


@pytest.fixture
def path(corpus, name):
    [found] = (corpus / "wire-more").glob(f"*{name}*.yaml")
    return found


def answer(call):
    if call.operation == "rerank":
        return RANKING
    return [made.name for made in call.tool_calls] or (TEXT if call.text else None)


def test_every_file_is_listed(corpus):
    assert len(list((corpus / "wire-more").glob("*.yaml"))) == len(FILES)


@every_file
def test_each_answer_is_read_and_priced_once(path, name):
    answers, tokens, cost = FILES[name]
    calls = [decode(*exchange) for exchange in exchanges(path)]
    assert all(call.provider and call.model and not call.failure for call in calls)
    assert all(price(call) == 0 for call in calls if call.pending)
    done = [call for call in calls if not call.pending]
    assert [answer(call) for call in done] == answers
    assert (done[0].input_tokens, done[0].output_tokens) == tokens
    assert price(done[0]) == (cost and pytest.approx(cost, rel=0.01))


@every_file
def test_nothing_is_found_but_a_token_limit(path, name):
    calls = [decode(*exchange) for exchange in exchanges(path)]
    join_jobs(calls)
    diagnosis = diagnose(calls, None)
    limited = "nova" in name or "llama" in name  # asked for ten tokens
    assert (diagnosis.cause, [finding.name for finding in diagnosis.findings]) == (
        None,
        ["truncated"] * limited,
    )
    assert agent_findings(calls, Thresholds()) == []
    assert len(conversations(calls)) == ("rerank" not in name)


@every_file
def test_import_keeps_each_call_with_its_cost(path, tmp_path):
    imported = import_cassettes([path], Cassettes(Project.at(tmp_path)), "demo")
    recordings = [json.loads(file.read_text()) for file in (tmp_path / "cassettes/demo").glob("*.json")]
    takes = [take for recording in recordings for take in recording["takes"]]
    costs = [price(decode(*exchange)) for exchange in exchanges(path)]
    assert imported.added == len(takes) == len(costs)
    assert not any(take.get("token") or take.get("ask_again") for take in takes)
    assert sorted(take.get("cost") or 0 for take in takes) == pytest.approx(
        sorted(c or 0 for c in costs), abs=1e-9
    )


@every_file
def test_every_fault_that_applies_fails_only_as_it_should(path):
    for exchange in exchanges(path):
        applied = every_damage(exchange)
        assert {"rate_limit", "cut_stream"} <= applied.keys()
        for kind, damaged in applied.items():
            outage = kind in ("rate_limit", "server_error", "credits", "timeout", "cut_stream")
            assert decode(*damaged).failure == (kind if outage else None)
