import json
from dataclasses import replace

import pytest

from harness.providers.decode import decode
from harness.providers.prices import estimate, price
from tests.support import replies
from tests.support.damage import damaged
from tests.support.sample import Sample

CHAT = f"{replies.OPENAI}/chat/completions"
GATEWAY = "http://127.0.0.1:4000/v1/chat/completions"


UNLISTED = (replies.ollama_chat, replies.ollama_generate, replies.bedrock_cohere)


def moved(sample):
    return replace(sample, url="http://127.0.0.1:4000/" + sample.url.split("/", 3)[3])


def cost(model, url=CHAT, **fields):
    sample = replies.exchange(url, {"model": model, "messages": []}, {"choices": []})
    return price(replace(decode(*sample), **{"input_tokens": 100_000, "output_tokens": 10_000, **fields}))


def test_a_known_model_is_priced_and_cached_tokens_cost_less():
    assert cost("gpt-4o-mini") == pytest.approx(0.015 + 0.006)
    assert cost("gpt-4o-mini", cache_read_tokens=100_000) == pytest.approx(0.0075 + 0.006)


@pytest.mark.parametrize("build", [b for b in replies.FORMATS if b not in UNLISTED])
def test_every_hosted_format_costs_the_same_streamed_and_behind_a_gateway(build):
    whole = price(decode(*build("Yes.")))
    assert whole > 0
    assert price(decode(*build("Yes.", stream=True))) == whole == price(decode(*moved(build("Yes."))))


@pytest.mark.parametrize(
    "model",
    ["gpt-4o", "openai/gpt-4o", "claude-haiku-4-5", "text-embedding-3-small", "amazon.nova-micro-v1:0"],
)
def test_a_gateway_is_priced_by_the_models_name(model):
    assert cost(model, GATEWAY) > 0


def test_a_deployment_is_priced_by_the_model_that_answered():
    assert cost("prod", GATEWAY, reply_model="gpt-4o-mini-2024-07-18") == cost("gpt-4o-mini")


def test_unknown_is_never_zero():
    assert cost("no-such-model") is None
    assert cost("smollm2", GATEWAY) is None
    assert cost("deepseek-r1:8b", "http://localhost:11434/v1/chat/completions") is None
    assert cost("gpt-4o-mini", input_tokens=None) is None
    assert cost("gpt-4o-mini", input_tokens=0, output_tokens=0) is None
    assert price(decode(*replies.RERANKS["cohere"])) is None  # billed by the search, at no listed price


@pytest.mark.parametrize(
    ("method", "status", "ending", "expected"),
    [
        ("POST", 200, "complete", None),
        ("POST", None, "cut", None),
        ("POST", None, "timeout", None),
        ("POST", None, "connect", 0.0),
        ("POST", 429, "complete", 0.0),
        ("GET", 200, "complete", 0.0),
    ],
)
def test_an_unknown_route_may_be_a_paid_model(method, status, ending, expected):
    sample = Sample(method, f"{replies.OPENAI}/moderations", b"{}", status, ending=ending)
    assert price(decode(*sample)) == expected


def claude(stream=False, **usage):
    request = {"model": "claude-sonnet-4-5", "messages": []}
    reply = {"content": [], "usage": {"input_tokens": 0, "output_tokens": 0, **usage}}
    events = [
        {"type": "message_start", "message": reply},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 0}},
        {"type": "message_stop"},
    ]
    return replies.exchange(
        "https://api.anthropic.com/v1/messages", request, replies.sse(events) if stream else reply
    )


def chat(model, **usage):
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, **usage}
    return replies.exchange(CHAT, {"model": model, "messages": []}, {"choices": [], "usage": usage})


def response(*kinds, **fields):
    reply = {
        "output": [{"type": kind} for kind in kinds],
        "usage": {"input_tokens": 1000, "output_tokens": 0},
    }
    return replies.exchange(f"{replies.OPENAI}/responses", {"model": "gpt-5", "input": ""}, reply | fields)


def gemini(model, candidate, **usage):
    reply = {
        "modelVersion": model,
        "candidates": [candidate],
        "usageMetadata": {"promptTokenCount": 1000, **usage},
    }
    return replies.exchange(f"{replies.GEMINI}:generateContent", {"contents": []}, reply)


def interaction(model, **usage):
    reply = {"status": "completed", "steps": [], "usage": {"total_input_tokens": 1000, **usage}}
    return replies.exchange(replies.INTERACTIONS, {"model": model, "input": ""}, reply)


def iteration(kind, tokens, **fields):
    return {"type": kind, "input_tokens": tokens, "output_tokens": 0, **fields}


AN_HOUR = {"cache_creation_input_tokens": 100_000, "cache_creation": {"ephemeral_1h_input_tokens": 100_000}}
SEARCHED = {"groundingMetadata": {"webSearchQueries": ["a", "b"]}}
PAINTED = {
    "input_tokens": 0,
    "input_tokens_details": {"text_tokens": 0, "image_tokens": 0},
    "output_tokens": 1000,
}
HAIKU = {"model": "claude-haiku-4-5"}
BILLS = [
    (claude(**AN_HOUR), 0.60),
    (claude(stream=True, **AN_HOUR), 0.60),
    (claude(input_tokens=1000, server_tool_use={"web_search_requests": 2}), 0.003 + 0.02),
    (
        claude(input_tokens=1000, iterations=[iteration("compaction", 50_000), iteration("message", 1000)]),
        0.153,
    ),
    (claude(iterations=[iteration("compaction", 50_000)]), 0.15),
    (claude(input_tokens=1000, iterations=[iteration("advisor_message", 1000, **HAIKU)]), 0.003 + 0.001),
    (claude(input_tokens=1000, iterations=[iteration("advisor_message", 1000, model="unlisted")]), None),
    (
        claude(
            input_tokens=1000,
            iterations=[iteration("message", 1000), iteration("fallback_message", 1000, **HAIKU)],
        ),
        0.004,
    ),
    (chat("gpt-audio", prompt_tokens_details={"audio_tokens": 1000}), 0.032),
    (chat("unlisted", cost=0.016), 0.016),
    (chat("gpt-4o", cost=0), 0.0),
    (chat("gpt-4o", cost=0.001, is_byok=True, cost_details={"upstream_inference_cost": 0.02}), 0.021),
    (chat("gpt-4o", cost={"total_cost": 0.007}), 0.007),
    (chat("gpt-4o", cost_in_usd_ticks=5 * 10**7), 0.005),
    (chat("gpt-4o", cost=-1), 0.0025),
    (response("web_search_call", "web_search_call", "file_search_call"), 0.00125 + 0.02 + 0.0025),
    (response(service_tier="flex"), 0.000625),
    (response("image_generation_call", tool_usage={"image_gen": PAINTED}), 0.00125 + 0.04),
    (response("image_generation_call"), None),
    (gemini("gemini-2.5-flash", SEARCHED), 0.0003 + 0.035),
    (gemini("gemini-3-flash-preview", SEARCHED), 0.0005 + 0.028),
    (
        gemini("gemini-3-flash-preview", {}, promptTokensDetails=[{"modality": "AUDIO", "tokenCount": 1000}]),
        0.001,
    ),
    (
        interaction(
            "gemini-2.5-flash-image",
            total_output_tokens=1000,
            output_tokens_by_modality=[{"modality": "image", "tokens": 1000}],
        ),
        0.0003 + 0.03,
    ),
    (
        interaction("gemini-3-flash-preview", grounding_tool_count=[{"type": "google_search", "count": 1}]),
        0.0145,
    ),
    (replies.cohere("Yes."), (2 * 0.15 + 4 * 0.6) / 1e6),
    (replies.EMBEDDINGS["cohere"], 2 * 0.12 / 1e6),
]


@pytest.mark.parametrize(("sample", "dollars"), BILLS)
def test_every_part_of_a_bill_is_counted(sample, dollars):
    assert price(decode(*sample)) == price(decode(*moved(sample))) == pytest.approx(dollars)


def test_a_reply_that_the_provider_stopped_is_still_paid_for():
    sample = replies.anthropic("The")
    stopped = replace(sample, chunks=[sample.body.replace(b"end_turn", b"server_timeout")])
    assert price(decode(*stopped)) == price(decode(*sample))


@pytest.mark.parametrize(("kind", "expected"), [("credits", 0.0), ("timeout", None), ("cut_stream", None)])
def test_a_refused_call_is_free_but_a_lost_reply_may_not_be(kind, expected):
    assert price(decode(*damaged(replies.openai_chat("Yes."), kind))) == expected


def test_an_estimate_goes_by_size_and_output_cap():
    def guess(content="", **fields):
        request = {"model": "gpt-4o-mini", "messages": [{"content": content}], **fields}
        return estimate("POST", CHAT, json.dumps(request).encode())

    assert guess() == pytest.approx(0.0006, rel=0.01)
    assert guess(max_completion_tokens=10_000) == pytest.approx(0.006, rel=0.01)
    assert guess("x" * 400_000) == pytest.approx(0.0156, rel=0.01)
    assert guess(model="smollm2") is None
    assert estimate("GET", CHAT, b"") is None


@pytest.mark.parametrize(("stated", "dollars"), [("1.5e-02", 0.015), ("0", 0.0025), ("None", 0.0025)])
def test_a_proxy_may_state_the_cost_in_a_header(stated, dollars):
    sample = chat("gpt-4o")
    sample.headers["x-litellm-response-cost"] = stated
    assert price(decode(*sample)) == pytest.approx(dollars)
