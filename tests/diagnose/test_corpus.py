import json

import pytest

from harness.diagnose.layers import diagnose
from harness.diagnose.parse import parse
from harness.findings.agents import Thresholds, agent_findings
from harness.findings.trajectory import conversations
from harness.providers.decode import decode
from tests.diagnose.build import chat
from tests.support.corpus import exchanges
from tests.support.sample import Sample

CAUSES = {
    "clean": None,
    "fenced": "code_fence",
    "ansi_corrupted": "control_bytes",
    "incomplete_json": "not_json",
}


@pytest.fixture
def outputs(corpus):
    return json.loads((corpus / "raw-outputs.json").read_bytes())["outputs"]


@pytest.mark.parametrize("piped", [False, True])
def test_raw_replies_land_in_their_layers(outputs, piped):
    for output in outputs:
        if output["kind"] == "provider_error":
            continue
        text, error = output["raw_output"], None
        try:
            json.loads(text)
        except ValueError as caught:
            error = caught
        assert diagnose([] if piped else [chat(text)], error).cause == CAUSES[output["kind"]], output["id"]
        if "expected_parsed" in output:
            assert parse(text) == output["expected_parsed"]


def test_exhausted_credit_lands_at_the_provider(outputs):
    [output] = [output for output in outputs if output["kind"] == "provider_error"]
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": output["error_message"]}}
    request = b'{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}'
    url = "https://api.anthropic.com/v1/messages"
    call = decode(*Sample("POST", url, request, output["http_status"], chunks=[json.dumps(body).encode()]))
    with pytest.raises(json.JSONDecodeError) as caught:
        json.loads(output["raw_output"])
    assert diagnose([call], caught.value).cause == "credits"


def test_healthy_tool_conversations_are_rebuilt_and_raise_nothing(corpus):
    rebuilt = 0
    for path in sorted((corpus / "wire").glob("*.yaml")):
        calls = [decode(*exchange) for exchange in exchanges(path)]
        assert agent_findings(calls, Thresholds()) == [], path.name
        if any(call.tool_calls for call in calls[:-1]):
            assert diagnose(calls, None).findings == [], path.name
            [conversation] = conversations(calls)
            assert all(use.result is not None for turn in conversation.turns[:-1] for use in turn.uses)
            rebuilt += 1
    assert rebuilt >= 8
