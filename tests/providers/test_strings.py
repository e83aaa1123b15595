import json
import re
from dataclasses import replace

import pytest
from botocore.eventstream import EventStreamBuffer

from harness.providers.decode import decode
from harness.rewrite.secrets.scrub import Scrubber
from harness.rewrite.strings import edit_strings
from harness.store.takes import make_take
from tests.support import replies
from tests.support.replies import FORMATS, JSON, SSE, WITH_TOOLS, sse

ADDRESS = "annabel@example.com"


def finder(pattern):
    return lambda text: [
        (*found.span(), '<"x">' if "quote" in text else "[x]") for found in re.finditer(pattern, text)
    ]


find = finder(r"\w+@example\.com")


def edited(sample, find=find):
    return replace(sample, chunks=edit_strings(sample.headers["content-type"], sample.chunks, find))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("build", FORMATS)
def test_an_address_is_found_over_events_and_byte_chunks(build, stream):
    arguments = {"to": ADDRESS} if build in WITH_TOOLS else None
    sample = build(f"Write to {ADDRESS} or bo@example.com, café.", arguments, stream)
    sample.chunks = [bytes([byte]) for byte in sample.body]
    result = edited(sample)
    call = decode(*result)
    assert (call.text, call.failure, call.input_tokens) == ("Write to [x] or [x], café.", None, 10)
    assert [made.arguments for made in call.tool_calls] == [{"to": "[x]"}] * bool(arguments)
    assert b"@ex" not in result.body


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("build", FORMATS)
def test_without_a_match_the_same_chunks_come_back(build, stream):
    sample = build("Nothing private.", stream=stream)
    assert all(new is old for new, old in zip(edited(sample).chunks, sample.chunks, strict=True))


@pytest.mark.parametrize(
    ("content_type", "before", "after"),
    [
        (JSON, rb'{ "a" : "ann\u0040example.com", "n": 1.50 }', b'{ "a" : "[x]", "n": 1.50 }'),
        (JSON, b'{"ann@example.com": 1}', b'{"[x]": 1}'),
        (JSON, b'["quote ann@example.com"]', rb'["quote <\"x\">"]'),
        (JSON, rb'{"a": "to\nann@example.com"}', rb'{"a": "to\n[x]"}'),
        (JSON, rb'{"a": "[\"to\\nann@example.com\"]"}', rb'{"a": "[\"to\\n[x]\"]"}'),
        (JSON, rb'{"a": "ann\u0040example.com and', b'{"a": "[x] and'),
        (
            JSON,
            b'[{"text": "ann@exa"}, {"text": "mple.com"}]',
            b'[{"text": "ann@exa"}, {"text": "mple.com"}]',
        ),
        ("text/plain", b"caf\xe9 ann@example.com", b"caf\xe9 [x]"),
        ("", b"to ann@example.com", b"to [x]"),
        ("image/png", b"\x89PNG ann@example.com", b"\x89PNG ann@example.com"),
        ("application/octet-stream", b"\xff ann@example.com", b"\xff ann@example.com"),
        (SSE, b": ann@example.com\n\nid: 7\nevent: e\ndata: 1\n\n", b"id: 7\nevent: e\ndata: 1\n\n"),
        (SSE, b"data: ann@exa\n\ndata: mple.com!\n\n", b"data: [x]\n\ndata: !\n\n"),
        (
            SSE,
            b'data: {"t":"ann@exa"}\n\ndata: {"t":"mple.com!"}\n\n',
            b'data: {"t":"[x]"}\n\ndata: {"t":"!"}\n\n',
        ),
        (SSE, b'data: {"ann@example.com":"bo@example.com"}\n\n', b'data: {"[x]":"[x]"}\n\n'),
        (SSE, b'data: {"a": "ann@example.com an', b'data: {"a": "[x] an'),
        (replies.NDJSON, b'{"a":1}\n{"a": "ann@example.com', b'{"a":1}\n{"a": "[x]'),
    ],
)
def test_bodies(content_type, before, after):
    assert b"".join(edit_strings(content_type, [before], find)) == after


def test_interleaved_choices_are_joined_apart():
    said = [(0, "ann@exa"), (1, "Hello "), (0, "mple.com"), (1, "there")]
    chunks = sse({"choices": [{"index": index, "delta": {"content": text}}]} for index, text in said)
    events = [json.loads(chunk.removeprefix(b"data: ")) for chunk in edit_strings(SSE, chunks, find)]
    assert [event["choices"][0]["delta"]["content"] for event in events] == ["[x]", "Hello ", "", "there"]


def test_neither_a_lone_piece_nor_a_repeated_label_matches_by_accident():
    sample = replies.openai_chat("12345678", stream=True)
    assert edited(sample, finder(r"^\d{4}$|r1r1")).chunks == sample.chunks


@pytest.mark.parametrize("build", [replies.bedrock_converse, replies.bedrock_invoke])
def test_botocore_accepts_the_new_frames(build):
    def headers(sample):
        buffer = EventStreamBuffer()
        buffer.add_data(sample.body)
        return [frame.headers for frame in buffer]

    sample = build(ADDRESS, stream=True)
    assert edited(sample).body != sample.body
    assert headers(edited(sample)) == headers(sample)


@pytest.mark.parametrize("build", WITH_TOOLS)
def test_an_answer_is_never_taken_for_a_token_exchange(build):
    take, _ = make_take(*build("", {"access_token": "made-up-by-the-model"}), Scrubber(), at=0)
    assert not take.token
