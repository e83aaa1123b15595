"""Whatever the bytes, nothing raises, and a call's fields keep their types."""

import json
import re
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.faults.damage import KINDS, damage
from harness.providers import framing
from harness.providers.decode import decode
from harness.providers.prices import estimate, price
from harness.rewrite.strings import edit_strings
from tests.providers.test_client_tools import SAMPLES as CLIENT_TOOL_SAMPLES
from tests.providers.test_decisions import SAMPLE as DECISION
from tests.providers.test_prices import BILLS
from tests.providers.test_provider_tools import SAMPLES as PROVIDER_TOOL_SAMPLES
from tests.providers.test_requests import REQUESTS
from tests.support.replies import EMBEDDINGS, FORMATS, RERANKS, exchange

SAMPLES = [
    *(build('[{"id": 1}, {"id": 2}]', {"n": 1}, stream) for build in FORMATS for stream in (False, True)),
    *EMBEDDINGS.values(),
    *RERANKS.values(),
    *(sample for sample, _ in BILLS),
    *CLIENT_TOOL_SAMPLES,
    *PROVIDER_TOOL_SAMPLES,
    DECISION,
    *(exchange(url, request, {"error": {"code": 429, "message": "No."}}) for url, request, _ in REQUESTS),
]
ODD = [None, True, -1, 7, 10**30, 1.5, "", "x", "\ud800", [], [None], [[]], ["x"], [{}], {}, {"a": []}]


def exercise(sample):
    call = decode(*sample)
    texts = [call.text, *(message.text for message in call.messages), *call.tools, *call.provider_tools]
    assert all(type(text) is str for text in texts + [made.name for made in call.tool_calls])
    assert all(
        type(text) in (str, type(None)) for text in (call.model, call.id, call.error, call.previous_id)
    )
    assert all(type(tokens) in (int, type(None)) for tokens in (call.input_tokens, call.output_tokens))
    assert (price(call) or 0) >= 0 and (estimate("POST", sample.url, sample.request_body) or 0) >= 0
    for kind in KINDS:
        if damaged := damage(*sample, kind, 0):
            assert damaged.what
    content_type = sample.headers["content-type"]
    assert edit_strings(content_type, sample.chunks, lambda _: []) == list(sample.chunks)
    edit_strings(
        content_type, sample.chunks, lambda text: [(*m.span(), "#") for m in re.finditer("[dx]", text)]
    )


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def mutate(value, random):
    for _ in range(random.randint(1, 3)):
        if found := list(places(value)):
            node, key = random.choice(found)
            node[key] = json.loads(json.dumps(random.choice(ODD)))
    return value


@pytest.mark.parametrize("sample", SAMPLES)
def test_any_json_in_any_place(sample):
    random = Random(0)
    for _ in range(6):
        body = framing.read(sample.headers["content-type"], sample.body)
        mutate([event.value for event in body.events], random)
        exercise(replace(sample, chunks=framing.write(body)))
        request = json.dumps(mutate(json.loads(sample.request_body), random)).encode()
        exercise(replace(sample, request_body=request, chunks=()))


@settings(derandomize=True, database=None, deadline=None, max_examples=75)
@given(st.sampled_from(SAMPLES), st.floats(0, 1), st.binary(max_size=20), st.booleans(), st.text(max_size=8))
def test_any_bytes_in_any_place(sample, where, noise, keep_rest, url):
    at = int(len(sample.body) * where)
    exercise(replace(sample, chunks=[sample.body[:at], noise, sample.body[at:] * keep_rest]))
    exercise(replace(sample, url=url + sample.url, request_body=sample.request_body + noise))


@pytest.mark.parametrize("depth", [300, 600, 900, 100_000])
def test_deep_nesting(depth):
    nested = "[" * depth + "1" + "]" * depth
    for sample in (
        FORMATS[0](nested),
        replace(SAMPLES[1], chunks=[f'data: {{"choices": {nested}}}\n\n'.encode()]),
    ):
        exercise(sample)
