"""Errors whose status says one thing, and whose body or sender another."""

import pytest

from harness.diagnose.layers import diagnose, outages
from harness.providers.decode import decode
from tests.providers.test_client_tools import SAID
from tests.support.replies import ASKED, COHERE, OPENAI, SSE, exchange, sse

CHAT = {"model": "m", "messages": ASKED}
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
FLAGGED = {"code": 403, "message": "No.", "metadata": {"reasons": ["violence"], "flagged_input": "Hi"}}


def error(url, status, **fields):
    return exchange(url, CHAT, {"error": {"message": "No.", **fields}}, status=status)


def failed_response(code, message="No.", stream=False):
    reply = {"status": "failed", "output": [SAID], "error": {"code": code, "message": message}}
    request = {"model": "m", "input": "Hi"}
    if stream:
        return exchange(
            f"{OPENAI}/responses", request, sse([{"type": "response.failed", "response": reply}]), SSE
        )
    return exchange(f"{OPENAI}/responses", request, reply)


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (error(OPENROUTER, 403, **FLAGGED), "refusal"),
        (error(OPENROUTER, 200, **FLAGGED), "refusal"),
        (error("http://gateway.test/v1/chat/completions", 403, **FLAGGED), "refusal"),
        (
            error(OPENROUTER, 403, code=403, message="m requires moderation. Your input was flagged"),
            "refusal",
        ),
        (error(OPENROUTER, 403, code=403, message="Key limit exceeded"), "auth"),
        (error("https://api.groq.com/openai/v1/chat/completions", 498), "rate_limit"),
        (error("http://gateway.test/v1/chat/completions", 498, code="capacity_exceeded"), "rate_limit"),
        (error(f"{COHERE}/v2/chat", 498), "auth"),
        (error(f"{OPENAI}/chat/completions", 400, code="cyber_policy"), "refusal"),
        (failed_response("bio_policy"), "refusal"),
        (failed_response("misalignment_policy_violation", stream=True), "refusal"),
        (failed_response("image_content_policy_violation"), "refusal"),
        (failed_response("invalid_prompt", "Invalid prompt: your prompt was flagged."), "refusal"),
        (failed_response("invalid_prompt"), "bad_request"),
        (failed_response("image_file_not_found"), "bad_request"),
        (failed_response("server_error"), "server_error"),
    ],
)
def test_the_case_is_unscored_for_the_right_cause_and_a_refusal_is_not_asked_again(sample, cause):
    calls = [decode(*sample)]
    assert diagnose(calls, None).cause == cause
    assert outages(calls) == ([] if cause == "refusal" else [0])
