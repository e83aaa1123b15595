import json
import subprocess
import sys
from dataclasses import replace

import pytest

from harness.wire.call import Exchange, Message, ToolCall
from harness.wire.decode import decode
from tests.support import replies
from tests.support.replies import (
    ASKED,
    BEDROCK,
    EMBEDDINGS,
    FORMATS,
    GEMINI,
    OPENAI,
    SSE,
    WITH_TOOLS,
    exchange,
    sse,
)

both_ways = pytest.mark.parametrize("stream", [False, True])
every_format = pytest.mark.parametrize("build", FORMATS)


def answered(build, reply, status=200, content_type=replies.JSON):
    sample = build("x")
    return decode(exchange(sample.url, json.loads(sample.request_body), reply, content_type, status))


def reworded(sample, old, new):
    assert old in sample.body
    return decode(replace(sample, chunks=[sample.body.replace(old, new)]))


@both_ways
@every_format
def test_text(build, stream):
    call = decode(build("Crème\u2028brûlée 🍮\n", stream=stream))
    assert (call.text, call.finish, call.failure, call.error) == (
        "Crème\u2028brûlée 🍮\n",
        "stop",
        None,
        None,
    )
    assert (call.operation, call.streamed, call.input_tokens, call.output_tokens) == ("chat", stream, 10, 5)
    assert call.messages == [Message("user", "Hi")]
    assert call.model


@both_ways
@pytest.mark.parametrize("build", WITH_TOOLS)
def test_tool_calls(build, stream):
    call = decode(build("One moment.", {"city": "Oslo"}, stream))
    assert [(made.name, made.arguments) for made in call.tool_calls] == [("look", {"city": "Oslo"})]
    assert (call.text, call.finish) == ("One moment.", "tool_calls")


@pytest.mark.parametrize("provider", EMBEDDINGS)
def test_embeddings(provider):
    call = decode(EMBEDDINGS[provider])
    assert (call.provider, call.operation, call.failure, call.input_tokens) == (
        provider,
        "embeddings",
        None,
        2,
    )
    assert call.messages == [Message("user", "a\nb")]


def chat_stream(*choices):
    return answered(replies.openai_chat, [*sse({"choices": [c]} for c in choices), b"data: [DONE]"], 200, SSE)


def tool_delta(index, arguments, name=None, id=None):
    return {
        "delta": {
            "tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]
        }
    }


def test_parallel_tool_calls_may_interleave_repeat_their_name_or_share_an_index():
    call = chat_stream(
        tool_delta(0, '{"a"', "f", "1"),
        tool_delta(1, "{broken", "g", "2"),
        tool_delta(0, ":1}", "f", "1"),
        tool_delta(0, "", "h", "3"),
    )
    assert call.tool_calls == [
        ToolCall("f", {"a": 1}, "1"),
        ToolCall("g", "{broken", "2"),
        ToolCall("h", {}, "3"),
    ]
    assert (call.finish, call.failure) == (None, None)


def test_only_the_first_choice_is_read():
    assert (
        chat_stream({"index": 1, "delta": {"content": "b"}}, {"index": 0, "delta": {"content": "a"}}).text
        == "a"
    )


def test_thinking_and_server_tools_are_not_the_answer_and_cached_tokens_count():
    blocks = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "text", "text": "Yes."},
    ]
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    call = answered(replies.anthropic, {"content": blocks, "stop_reason": "end_turn", "usage": usage})
    assert (call.text, call.tool_calls) == ("Yes.", [])
    assert (call.input_tokens, call.cache_read_tokens, call.cache_write_tokens) == (321, 20, 300)
    parts = [{"text": "Hm.", "thought": True}, {"text": "Yes."}]
    assert answered(replies.gemini, {"candidates": [{"content": {"parts": parts}}]}).text == "Yes."


@both_ways
@pytest.mark.parametrize(
    ("build", "old", "new", "finish"),
    [
        (replies.openai_chat, b'"stop"', b'"content_filter"', "refusal"),
        (replies.openai_chat, b'"content"', b'"refusal"', "refusal"),
        (replies.openai_responses, b'"output_text", "text"', b'"refusal", "refusal"', "refusal"),
        (replies.anthropic, b"end_turn", b"refusal", "refusal"),
        (replies.gemini, b"STOP", b"SAFETY", "refusal"),
        (replies.gemini, b"STOP", b"MALFORMED_FUNCTION_CALL", "error"),
        (replies.gemini, b'"STOP"', b"1", "stop"),
        (replies.gemini, b'"STOP"', b"2", "length"),
        (replies.gemini, b'"STOP"', b"3", "refusal"),
    ],
)
def test_finish(build, old, new, finish, stream):
    call = reworded(build("No.", stream=stream), old, new)
    assert (call.finish, call.failure) == (finish, None)


@pytest.mark.parametrize(
    ("build", "status", "reply"),
    [
        (replies.gemini, 200, {"promptFeedback": {"blockReason": "OTHER"}}),
        (replies.bedrock_converse, 200, {"output": {}, "stopReason": "guardrail_intervened"}),
        (replies.openai_chat, 400, {"error": {"code": "content_filter", "message": "Filtered."}}),
    ],
)
def test_a_blocked_prompt_is_a_refusal(build, status, reply):
    call = answered(build, reply, status)
    assert (call.finish, call.failure) == ("refusal", None)
    assert call.error


@pytest.mark.parametrize(
    ("status", "reply", "cause"),
    [
        (401, {"error": {"message": "No."}}, "auth"),
        (400, {"error": {"code": 400, "message": "API key not valid."}}, "auth"),
        (402, {"error": "Pay."}, "credits"),
        (400, {"error": {"message": "Your credit balance is too low"}}, "credits"),
        (429, {"error": {"code": "insufficient_quota", "message": "No."}}, "credits"),
        (429, {"error": {"code": 429, "message": "Check your plan and billing details."}}, "rate_limit"),
        (404, {"error": "model 'x' not found"}, "model_not_found"),
        (400, {"message": "The provided model identifier is invalid."}, "model_not_found"),
        (422, {"detail": [{"loc": ["body"]}]}, "bad_request"),
        (529, {"type": "error", "error": {"type": "overloaded_error"}}, "server_error"),
        (502, [b"<html>Bad gateway</html>"], "server_error"),
        (503, [], "server_error"),
        (429, [b'[{"error": {"code": 429, "message": "Slow down."}}]'], "rate_limit"),
        (200, {"error": {"code": 402, "message": "No."}}, "credits"),
        (200, {"error": {"code": "429", "message": "No."}}, "rate_limit"),
        (200, {"error": {"type": "invalid_request_error"}}, "bad_request"),
        (200, {"error": "Something broke."}, "server_error"),
        (200, {"message": "Upstream is down."}, "server_error"),
    ],
)
@pytest.mark.parametrize(
    "build", [replies.openai_chat, replies.anthropic, replies.gemini, replies.ollama_chat]
)
def test_provider_failures(build, status, reply, cause):
    call = answered(build, reply, status)
    assert (call.failure, call.finish, call.streamed) == (cause, "error", False)
    assert call.error


FAILED = {"status": "failed", "error": {"code": "rate_limit_exceeded", "message": "No."}}


@pytest.mark.parametrize(
    ("build", "last", "cause"),
    [
        (replies.openai_chat, sse([{"error": {"message": "No."}}]), "server_error"),
        (replies.openai_chat, sse([{"choices": [{"error": {"code": 429, "message": "No."}}]}]), "rate_limit"),
        (replies.openai_responses, sse([{"type": "response.failed", "response": FAILED}]), "rate_limit"),
        (replies.openai_responses, sse([{"type": "error", "code": None, "message": "No."}]), "server_error"),
        (replies.anthropic, sse([{"type": "error", "error": {"message": "No."}}], True), "server_error"),
        (replies.gemini, [b'{\n "error": {"code": 429, "message": "No."}\n}\n'], "rate_limit"),
        (replies.ollama_chat, [b'{"error": "No."}\n'], "server_error"),
        *[
            (build, [replies.aws_frame(name, {"message": "No."}, "exception")], cause)
            for build in (replies.bedrock_converse, replies.bedrock_invoke)
            for name, cause in [
                ("throttlingException", "rate_limit"),
                ("modelStreamErrorException", "server_error"),
            ]
        ],
    ],
)
def test_an_error_in_mid_stream_keeps_the_text_so_far(build, last, cause):
    sample = build("word " * 10, stream=True)
    call = decode(replace(sample, chunks=[*sample.chunks[:5], *last]))
    assert (call.failure, call.finish, call.error) == (cause, "error", "No.")
    assert call.text.startswith("word")


def test_bedrock_is_read_without_botocore(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.eventstream", None)
    sample = replies.bedrock_converse("Yes.", stream=True)
    sample.chunks.append(replies.aws_frame("throttlingException", {"message": "No."}, "exception"))
    call = decode(sample)
    assert (call.text, call.failure) == ("Yes.", "server_error")


@both_ways
@every_format
@pytest.mark.parametrize(
    ("ending", "unfinished", "finished"),
    [
        ("complete", "cut_stream", None),
        ("cut", "cut_stream", None),
        ("cancelled", "timeout", None),
        ("timeout", "timeout", "timeout"),
        ("abandoned", None, None),
    ],
)
def test_endings(build, stream, ending, unfinished, finished):
    sample = replace(build("word " * 10, stream=stream), ending=ending)
    assert decode(sample).failure == finished
    assert decode(replace(sample, chunks=[sample.body[: len(sample.body) // 2]])).failure == unfinished


@every_format
def test_a_call_with_no_usable_reply_is_still_a_model_call(build):
    sample = build("x")
    for changes, cause in [
        ({"status": None, "chunks": (), "ending": "connect"}, "connect"),
        ({"status": None, "chunks": (), "ending": "cancelled"}, "timeout"),
        ({"chunks": [b"<!doctype html><p>Sign in"], "headers": {"content-type": "text/html"}}, "cut_stream"),
        ({"chunks": ()}, "cut_stream"),
        ({"status": 307, "chunks": ()}, None),
    ]:
        call = decode(replace(sample, **changes))
        assert call.provider and call.messages
        assert call.failure == cause


@pytest.mark.parametrize(
    ("url", "provider", "model"),
    [
        (
            "https://a.openai.azure.com/openai/deployments/d/chat/completions?api-version=1",
            "azure.ai.openai",
            "d",
        ),
        ("https://openrouter.ai/api/v1/chat/completions", "openrouter", "m"),
        ("https://api.groq.com/openai/v1/chat/completions", "groq", "m"),
        ("http://127.0.0.1:11434/v1/chat/completions", "ollama", "m"),
        ("http://[::1]:8000/v1/chat/completions/", "openai", "m"),
        ("https://notopenrouter.ai/v1/messages?beta=true", "anthropic", "m"),
        (
            "https://us-east5-aiplatform.googleapis.com/v1/publishers/anthropic/models/c@1:streamRawPredict",
            "gcp.vertex_ai",
            "c@1",
        ),
        ("http://localhost:1/model/arn%3Aaws%2Fx/converse", "aws.bedrock", "arn:aws/x"),
    ],
)
def test_provider_and_model(url, provider, model):
    call = decode(exchange(url, {"model": "m", "messages": ASKED}, [], status=500))
    assert (call.provider, call.model) == (provider, model)


@pytest.mark.parametrize(
    "other",
    [
        exchange("https://api.anthropic.com/v1/messages/count_tokens", {"model": "m", "messages": ASKED}, {}),
        exchange(f"{GEMINI}:countTokens", {"contents": []}, {"totalTokens": 1}),
        exchange(f"{OPENAI}/threads/t/messages", ASKED[0], {}, status=404),
        exchange(f"{BEDROCK}/invoke", {"prompt": "Hi"}, {"generation": "Hello"}),
        exchange("http://app.test/api/chat", {"messages": ASKED}, {"error": "No."}, status=500),
        exchange("http://app.test/messages", {"messages": ASKED}, [], status=None, ending="timeout"),
        exchange("http://app.test/api/chat", {"model": "m", "messages": ASKED}, {"answer": "Hello"}),
        exchange("http://app.test/api/chat", {"model": "m", "messages": ASKED}, sse([{"token": "He"}]), SSE),
        Exchange("GET", f"{OPENAI}/models", b"", 401),
    ],
)
def test_other_traffic_is_no_model_call_and_has_no_failure(other):
    call = decode(other)
    assert (call.provider, call.failure, call.messages) == (None, None, [])


def test_a_plain_reply_needs_no_heavy_import():
    code = """
import sys
from harness.wire import call, decode, faults, prices, strings
sample = call.Exchange("POST", "http://a/chat/completions", b'{"model": "m"}', 200, {}, [b"{}"])
print(decode.decode(sample).provider, {"httpx2", "botocore", "genai_prices"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "openai set()\n"
