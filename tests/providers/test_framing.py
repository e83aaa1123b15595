import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.providers import framing
from harness.providers.values import load
from tests.support.properties import json_values, quick
from tests.support.replies import SSE


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_server_sent_events_are_read_as_the_standard_says(newline):
    lines = [b"\xef\xbb\xbfevent:a", b"data:[1,", b": comment", b"data: 2]", b"", b": idle", b""]
    lines += [b"colour: red", b"data:  two spaces", b"", b"data: unclosed"]
    body = framing.read(SSE, newline.join(lines))
    assert [(event.name, event.value) for event in body.events] == [
        ("a", [1, 2]),
        ("", " two spaces"),
        ("", "unclosed"),
    ]
    assert not body.closed


def test_names_ids_and_retries_are_written_back():
    chunks = [b"id: 1\nretry: 50\nevent: message\ndata: a\ndata: b\n\n", b"id: 2\n\n", b'data: {"a":1}\n\n']
    assert framing.write(framing.read(SSE, b"".join(chunks))) == chunks


@pytest.mark.parametrize("value", ['"\\ud83d"', "NaN", "1e400", "1" * 40, "[" * 300 + "]" * 300, "0.1", "-0"])
def test_a_long_body_is_read_as_a_short_one_is(value):
    text = f'{{"value": {value}, "padding": "{"x" * 10_000}"}}'
    assert repr(load(text.encode())) == repr(json.loads(text))


@quick
@given(
    json_values, st.integers(0, 30), st.sampled_from(["", "NaN", "-0", "1E400", "\\ud83d", "\ud83d", "\t"])
)
def test_json_is_read_as_the_standard_library_reads_it(value, place, odd):
    text = json.dumps(value, ensure_ascii=False)
    text = text[:place] + odd + text[place:]
    try:
        expected = json.loads(text)
    except ValueError:
        expected = "broken"
    for data in (text, text.encode(errors="surrogatepass")):
        assert repr(load(data, "broken")) == repr(expected)
