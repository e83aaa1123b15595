import json
from dataclasses import replace

import pytest

from harness.wire.call import Call
from harness.wire.decode import decode
from harness.wire.faults import damage
from harness.wire.prices import estimate, price
from tests.support import replies

CHAT = f"{replies.OPENAI}/chat/completions"
GATEWAY = "http://127.0.0.1:4000/v1/chat/completions"


def cost(model, url=CHAT, **fields):
    sample = replies.exchange(url, {"model": model, "messages": []}, {"choices": []})
    return price(replace(decode(sample), **{"input_tokens": 100_000, "output_tokens": 10_000, **fields}))


def test_a_known_model_is_priced_and_cached_tokens_cost_less():
    assert cost("gpt-4o-mini") == pytest.approx(0.015 + 0.006)
    assert cost("gpt-4o-mini", cache_read_tokens=100_000) == pytest.approx(0.0075 + 0.006)


@pytest.mark.parametrize("build", [b for b in replies.FORMATS if "ollama" not in b.__name__])
def test_every_hosted_format_is_priced(build):
    assert price(decode(build("Yes."))) > 0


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
    assert price(Call(replies.openai_chat("Yes."))) is None


@pytest.mark.parametrize(("kind", "expected"), [("credits", 0.0), ("timeout", None), ("cut_stream", None)])
def test_a_refused_call_is_free_but_a_lost_reply_may_not_be(kind, expected):
    assert price(decode(damage(replies.openai_chat("Yes."), kind, 0).exchange)) == expected


def test_an_estimate_goes_by_size_and_output_cap():
    def guess(content="", **fields):
        request = {"model": "gpt-4o-mini", "messages": [{"content": content}], **fields}
        return estimate("POST", CHAT, json.dumps(request).encode())

    assert guess() == pytest.approx(0.0006, rel=0.01)
    assert guess(max_completion_tokens=10_000) == pytest.approx(0.006, rel=0.01)
    assert guess("x" * 400_000) == pytest.approx(0.0156, rel=0.01)
    assert guess(model="smollm2") is None
    assert estimate("GET", CHAT, b"") is None
