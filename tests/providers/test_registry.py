"""What the providers declare, and how their declarations combine."""

import json
from dataclasses import replace

import pytest

from harness.providers.decode import decode
from harness.providers.registry import PROVIDERS
from tests.support import replies
from tests.support.damage import damaged


def test_every_route_has_an_error_for_each_cause():
    declared = [route.errors or each.errors for each in PROVIDERS.values() for route in each.routes]
    declared += [each.errors for each in PROVIDERS.values() if each.rewrites_errors]
    assert declared and all(set(errors) == {"rate_limit", "server_error", "credits"} for errors in declared)


@pytest.mark.parametrize(
    ("path", "fields", "provider"),
    [
        ("/api/embeddings", {"input": "a"}, "ollama"),
        ("/rerank", {"documents": [], "rerankingConfiguration": {}}, "aws.bedrock"),
    ],
)
def test_the_narrower_of_two_routes_is_taken(path, fields, provider):
    sample = replies.exchange(f"http://gateway.test{path}", {"model": "m", **fields}, {}, status=500)
    assert decode(*sample).provider == provider


@pytest.mark.parametrize(("host", "code"), [("openrouter.ai", 402), ("api.groq.com", "insufficient_quota")])
def test_an_error_has_the_shape_of_its_api_unless_the_host_rewrites_it(host, code):
    sample = replace(replies.openai_chat("Yes."), url=f"https://{host}/v1/chat/completions")
    assert json.loads(damaged(sample, "credits").body)["error"]["code"] == code
