import json
import subprocess
import sys
from dataclasses import replace

import pytest

from harness.models import Choice, Message, ToolCall
from harness.providers.decode import decode
from tests.support import replies
from tests.support.replies import (
    ASKED,
    EMBEDDINGS,
    FORMATS,
    GEMINI,
    OPENAI,
    RERANKS,
    SSE,
    WITH_TOOLS,
    exchange,
    sse,
)
from tests.support.sample import Sample

both_ways = pytest.mark.parametrize("stream", [False, True])
every_format = pytest.mark.parametrize("build", FORMATS)


def answered(build, reply, status=200, content_type=replies.JSON):
    sample = build("x")
    return decode(*exchange(sample.url, json.loads(sample.request_body), reply, content_type, status))


def reworded(sample, old, new):
    assert old in sample.body
    return decode(*replace(sample, chunks=[sample.body.replace(old, new)]))


@both_ways
@every_format
def test_text(build, stream):
    call = decode(*build("Crème\u2028brûlée 🍮\n", stream=stream))
    assert (call.text, call.finish, call.failure, call.error) == (
        "Crème\u2028brûlée 🍮\n",
        "stop",
        None,
        None,
    )
    assert (call.has_media, call.pending, call.other_choices) == (False, False, [])
    assert (call.operation, call.streamed, call.input_tokens, call.output_tokens) == ("chat", stream, 10, 5)
    assert call.messages == [Message("user", "Hi")]
    assert call.model


@both_ways
@pytest.mark.parametrize("build", WITH_TOOLS)
def test_tool_calls(build, stream):
    call = decode(*build("One moment.", {"city": "Oslo"}, stream))
    assert [(made.name, made.arguments) for made in call.tool_calls] == [("look", {"city": "Oslo"})]
    assert (call.text, call.finish) == ("One moment.", "tool_calls")


@pytest.mark.parametrize("provider", EMBEDDINGS)
def test_embeddings(provider):
    call = decode(*EMBEDDINGS[provider])
    assert (call.provider, call.operation, call.failure, call.input_tokens) == (
        provider,
        "embeddings",
        None,
        2,
    )
    assert call.messages == [Message("user", "a\nb")]


@pytest.mark.parametrize("name", RERANKS)
def test_rerankers(name):
    call = decode(*RERANKS[name])
    assert (call.operation, call.failure, call.is_turn) == ("rerank", None, False)
    assert call.messages == [Message("user", "Which?"), Message("user", "a\nb")]
    assert "rerank" in call.model


@pytest.mark.parametrize(
    "sample", [*(build("Yes.") for build in FORMATS), *EMBEDDINGS.values(), *RERANKS.values()]
)
def test_a_route_is_known_on_any_host(sample):
    moved = decode(*replace(sample, url="http://127.0.0.1:9/" + sample.url.split("/", 3)[3]))
    assert moved.provider and moved == replace(
        decode(*sample), request=moved.request, provider=moved.provider
    )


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


def test_streamed_choices_are_kept_apart():
    call = chat_stream(
        {"index": 1, "delta": {"content": "b"}},
        {"index": 0, "delta": {"content": "a"}, "finish_reason": "stop"},
        {"index": 1, "delta": {"content": "c"}, "finish_reason": "length"},
    )
    assert (call.text, call.finish, call.other_choices) == ("a", "stop", [Choice("bc", "length")])


def candidate(text, reason=None, **fields):
    return {"content": {"parts": [{"text": text}]}, "finishReason": reason, **fields}


@pytest.mark.parametrize(
    ("build", "reply"),
    [
        (
            replies.openai_chat,
            {
                "choices": [
                    {"message": {"content": "a"}},
                    {"message": {"content": "bc"}, "finish_reason": "length"},
                ]
            },
        ),
        (replies.gemini, {"candidates": [candidate("a", "STOP"), candidate("bc", "MAX_TOKENS", index=1)]}),
        (
            replies.gemini,
            sse(
                {"candidates": [c]}
                for c in (
                    candidate("b", index=1),
                    candidate("a", "STOP"),
                    candidate("c", "MAX_TOKENS", index=1),
                )
            ),
        ),
        (
            replies.bedrock_mistral,
            {
                "generations": [
                    {"text": "a", "finish_reason": "COMPLETE"},
                    {"text": "bc", "finish_reason": "MAX_TOKENS"},
                ]
            },
        ),
    ],
)
def test_other_choices(build, reply):
    call = answered(build, reply)
    assert (call.text, call.other_choices, call.failure) == ("a", [Choice("bc", "length")], None)


def test_a_stream_is_cut_while_any_choice_is_open():
    choices = [{"index": 0, "delta": {}, "finish_reason": "stop"}, {"index": 1, "delta": {"content": "b"}}]
    assert answered(replies.openai_chat, sse([{"choices": choices}])).failure == "cut_stream"


def test_objects_of_empty_values_are_nothing():
    made = {"id": "c1", "custom": {"name": "", "input": ""}, "function": {"name": "f", "arguments": "{}"}}
    said = {"audio": {"data": "", "expires_at": 0}, "function_call": {"name": "", "arguments": ""}}
    said["tool_calls"] = [made, {"id": "", "function": {"name": "", "arguments": ""}}]
    call = answered(
        replies.openai_chat, {"choices": [{"message": said}], "error": {"code": 0, "message": ""}}
    )
    assert (call.tool_calls, call.has_media, call.failure) == ([ToolCall("f", {}, "c1")], False, None)


@pytest.mark.parametrize(
    ("build", "reply", "has_media"),
    [
        (replies.openai_chat, {"choices": [{"message": {"audio": {"data": "AA=="}}}]}, True),
        (replies.openai_chat, {"choices": [{"message": {"content": "", "images": [{"a": 1}]}}]}, True),
        (replies.openai_chat, {"choices": [{"message": {"content": [{"type": "thinking"}]}}]}, False),
        (replies.openai_responses, {"output": [{"type": "image_generation_call"}]}, True),
        (replies.openai_responses, {"output": [{"type": "reasoning"}, {"type": "mcp_list_tools"}]}, False),
        (replies.anthropic, {"content": [{"type": "compaction"}], "stop_reason": "compaction"}, True),
        (replies.anthropic, {"content": [{"type": "thinking"}]}, False),
        (replies.gemini, {"candidates": [{"content": {"parts": [{"inlineData": {"data": "AA=="}}]}}]}, True),
        (replies.gemini, {"candidates": [{"content": {"parts": [{"thoughtSignature": "AA=="}]}}]}, False),
        (replies.bedrock_converse, {"output": {"message": {"content": [{"image": {}}]}}}, True),
        (replies.bedrock_converse, {"output": {"message": {"content": [{"reasoningContent": {}}]}}}, False),
        (replies.interactions, {"status": "completed", "outputs": [{"type": "image"}]}, True),
        (replies.interactions, {"status": "completed", "steps": [{"type": "thought"}]}, False),
        (replies.bedrock_llama, {"generation": "", "stop_reason": "stop"}, False),
    ],
)
def test_media_is_an_answer_and_reasoning_is_not(build, reply, has_media):
    call = answered(build, reply)
    assert (call.text, call.tool_calls, call.failure, call.has_media) == ("", [], None, has_media)


def test_loading_a_model_is_no_turn():
    call = answered(replies.ollama_generate, {"response": "", "done": True, "done_reason": "load"})
    assert (call.is_turn, call.failure) == (False, None)


def test_an_interaction_answers_with_its_last_text():
    def step(kind, text):
        return {"type": kind, "content": [{"type": "text", "text": text}]}

    steps = [step("user_input", "Hi"), step("model_output", "Wait."), {"type": "function_call", "id": "c"}]
    steps += [{"type": "function_result", "call_id": "c"}, step("model_output", "Yes.")]
    call = answered(replies.interactions, {"status": "completed", "steps": steps})
    assert (call.text, call.tool_calls) == ("Yes.", [])


@pytest.mark.parametrize(
    ("reply", "stream"),
    [
        ({"images": ["AA=="], "text": "", "error": None}, False),
        ([b"\x89PNG"], False),
        ([b"[0.5, 1.5]"], False),
        ([{"frame": 1}, {"frame": 2}], True),
    ],
)
def test_a_vendor_that_we_cannot_read_is_still_a_healthy_call(reply, stream):
    sample = replies.invoked("acme.paint-v1", {"subject": "a cat"}, reply, stream)
    call = decode(*sample)
    assert (call.provider, call.has_media, call.failure) == ("aws.bedrock", True, None)
    assert (call.input_tokens, call.output_tokens) == (10, 5)
    assert call.messages != decode(*replace(sample, request_body=b'{"subject": "a dog"}')).messages
    assert decode(*replace(sample, chunks=[sample.body[:-2]], ending="cut")).failure == "cut_stream"


@pytest.mark.parametrize(
    ("events", "ending", "read"),
    [
        ([{"value": "Ye"}, {"value": "s."}], "complete", ("Yes.", False, None)),
        ([{"value": "Ye"}], "cut", ("Ye", False, "cut_stream")),
        ([{"bit": "Ye"}, {"bit": "s."}], "complete", ("", True, None)),
        ([{"message": "Upstream is down."}], "complete", ("", False, "cut_stream")),
        ([{"type": "ping"}, {"type": "ping"}], "complete", ("", False, "cut_stream")),
    ],
)
def test_a_stream_in_a_shape_of_its_own_ends_with_its_connection(events, ending, read):
    call = decode(*exchange(f"{OPENAI}/completions", {"prompt": "Hi"}, sse(events), SSE, ending=ending))
    assert (call.text, call.has_media, call.failure) == read


@both_ways
@pytest.mark.parametrize(
    ("build", "old", "new"),
    [
        (replies.anthropic, b"end_turn", b"server_timeout"),
        (replies.anthropic, b"end_turn", b"schema_enforcement_failed"),
        (replies.gemini, b"STOP", b"MALFORMED_RESPONSE"),
        (replies.gemini, b"STOP", b"OTHER"),
        (replies.gemini, b"STOP", b"A_NEW_REASON"),
        (replies.gemini, b'"STOP"', b'"MALFORMED_FUNCTION_CALL", "finishMessage": "billing_total("'),
        (replies.gemini, b'"STOP"', b"5"),
        (replies.openai_chat, b'"stop"', b'"network_error"'),
        (replies.openai_chat, b'"stop"', b'"stop", "native_finish_reason": "MALFORMED_RESPONSE"'),
        (replies.openai_responses, b'"completed", "output"', b'"cancelled", "output"'),
        (
            replies.openai_responses,
            b'"completed", "output"',
            b'"incomplete", "incomplete_details": {"reason": "reasoning_deadline_exceeded"}, "output"',
        ),
        (replies.interactions, b'"completed"', b'"failed"'),
        (replies.cohere, b"COMPLETE", b"TIMEOUT"),
        (replies.cohere_v1, b"COMPLETE", b"ERROR"),
        (replies.ollama_chat, b'"stop"', b'"error"'),
    ],
)
def test_a_reply_that_the_provider_stopped_is_a_failure(build, old, new, stream):
    call = reworded(build("The answer is", stream=stream), old, new)
    assert (call.text, call.finish, call.failure) == ("The answer is", "error", "server_error")
    assert call.error.startswith("The provider stopped the reply: ")


def test_bedrock_says_when_it_broke_a_reply():
    call = reworded(replies.bedrock_converse("The"), b"end_turn", b"malformed_model_output")
    assert call.failure == "server_error"


@pytest.mark.parametrize(
    ("status", "ending", "said", "cause"),
    [
        (401, "complete", "No.", "auth"),
        (402, "complete", "No.", "credits"),
        (429, "complete", "No.", "rate_limit"),
        (429, "complete", "insufficient_quota", "credits"),
        (503, "complete", "", "server_error"),
        (None, "connect", "", "connect"),
        (None, "timeout", "", "timeout"),
        (200, "cut", "", "cut_stream"),
        (None, "cancelled", "", None),
        (200, "abandoned", "", None),
        (200, "complete", "No.", None),
        (403, "complete", "No.", None),
        (404, "complete", "No.", None),
    ],
)
def test_an_unknown_route_fails_only_by_an_outage(status, ending, said, cause):
    call = decode(*exchange(f"{OPENAI}/moderations", {}, {"error": said}, status=status, ending=ending))
    assert (call.provider, call.finish, call.failure, bool(call.error)) == (None, None, cause, bool(cause))


def test_a_stream_that_the_app_listens_to_may_close():
    listening = replies.fetched("http://tools.test/mcp", sse([{}]), SSE, ending="cut")
    assert decode(*listening).failure is None
    assert decode(*replace(listening, method="POST")).failure == "cut_stream"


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
        (replies.gemini, b"STOP", b"ESCALATION", "refusal"),
        (replies.anthropic, b"end_turn", b"pause_turn", "stop"),
        (replies.openai_chat, b'"stop"', b'"eos_token"', "stop"),
        (replies.cohere_v1, b"COMPLETE", b"ERROR_TOXIC", "refusal"),
        (replies.interactions, b'"completed"', b'"requires_continuation"', "length"),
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
    call = decode(*replace(sample, chunks=[*sample.chunks[:5], *last]))
    assert (call.failure, call.finish, call.error) == (cause, "error", "No.")
    assert call.text.startswith("word")


def test_bedrock_is_read_without_botocore(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.eventstream", None)
    sample = replies.bedrock_converse("Yes.", stream=True)
    sample.chunks.append(replies.aws_frame("throttlingException", {"message": "No."}, "exception"))
    call = decode(*sample)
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
    assert decode(*sample).failure == finished
    assert decode(*replace(sample, chunks=[sample.body[: len(sample.body) // 2]])).failure == unfinished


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
        call = decode(*replace(sample, **changes))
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
    call = decode(*exchange(url, {"model": "m", "messages": ASKED}, [], status=500))
    assert (call.provider, call.model) == (provider, model)


@pytest.mark.parametrize(
    "other",
    [
        exchange("https://api.anthropic.com/v1/messages/count_tokens", {"model": "m", "messages": ASKED}, {}),
        exchange(f"{GEMINI}:countTokens", {"contents": []}, {"totalTokens": 1}),
        exchange(f"{OPENAI}/threads/t/messages", ASKED[0], {}, status=404),
        exchange("http://app.test/api/chat", {"messages": ASKED}, {"error": "No."}, status=400),
        exchange("http://app.test/v1/chat", {"model": "m", "message": "Hi"}, {"text": "Hello"}),
        exchange("http://app.test/v2/chat", {"model": "m", "messages": ASKED}, {"message": {"id": 1}}),
        exchange("http://app.test/v1/interactions", {"model": "m", "input": "Hi"}, {"id": 1, "status": "ok"}),
        exchange("http://app.test/v1/rerank", {"model": "m", "documents": []}, {"order": []}),
        replies.fetched("http://app.test/interactions/7", {"id": "7", "status": "in_progress"}),
        replies.fetched("http://app.test/responses/7", {"id": "7", "output": "Thanks."}),
        replies.fetched(f"{OPENAI}/responses/r1", {"error": {"message": "Gone."}}, status=404),
        exchange("http://app.test/api/chat", {"model": "m", "messages": ASKED}, {"answer": "Hello"}),
        exchange("http://app.test/api/chat", {"model": "m", "messages": ASKED}, sse([{"token": "He"}]), SSE),
        Sample("GET", f"{OPENAI}/models", b"", 403),
    ],
)
def test_other_traffic_is_no_model_call_and_has_no_failure(other):
    call = decode(*other)
    assert (call.provider, call.failure, call.messages) == (None, None, [])


def test_a_plain_reply_needs_no_heavy_import():
    code = """
import sys
from harness.providers.decode import decode
from harness.providers.prices import price
from tests.support.sample import Sample
sample = Sample("POST", "http://a/chat/completions", b'{"model": "m"}', 200, {}, [b"{}"])
refused = Sample("POST", sample.url, sample.request_body, 429, {}, [b"data: {}"])
job = b'{"status": "queued", "output": []}'
queued = Sample("POST", "http://a/responses", b'{"model": "m", "input": ""}', 200, {}, [job])
assert [price(decode(*each)) for each in (sample, refused, queued)] == [0, 0, 0]
print(decode(*sample).provider, {"httpx2", "botocore", "genai_prices"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "openai set()\n"
