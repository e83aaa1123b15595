import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from harness.diagnose.parse import parse
from harness.errors import ParseError

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)
tricky = st.text('ab[]{}"\\`,: 1\n', max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | tricky,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(tricky, inner, max_size=3),
    max_leaves=8,
)
objects = st.dictionaries(tricky, values, max_size=3)


class Verdict(BaseModel):
    id: int
    score: float


def refusal(text, *shape):
    with pytest.raises(ParseError) as caught:
        parse(text, *shape)
    assert caught.value.text == text
    return caught.value


@pytest.mark.parametrize(
    "form",
    [
        "@",
        "```json\n@\n```",
        "```\n@",
        "Sure:\n```json\n@\n```\nAnything else?",
        "As [1] and [the docs](http://x.test) say, @ is right.",
        'Given the form {"id": <id>}, in [0, 1): @',
        '<think>maybe {"id": 2, "score": 0} or {</think>@',
        "@ again: @",
        'Settings {"a": 1} gave @',
    ],
)
def test_reads_the_one_value_that_fits(form):
    assert parse(form.replace("@", '{"id": 1, "score": 0.5}'), Verdict) == Verdict(id=1, score=0.5)


def test_reads_scalars_and_lists():
    assert parse("```json\n42\n```", int) == 42
    assert parse("null") is None
    assert parse("Scores: [3]", list[int]) == [3]
    assert parse("They are [1, 2].", list[int]) == [1, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "empty"),
        (" \n", "empty"),
        ('\x1b[K{"a": 1}', "control_bytes"),
        ("I cannot say, see [1].", "not_json"),
        ('{"a": [1, 2]', "not_json"),
        ('{"a": 1} and {"b": ', "not_json"),
        ("{scores: [1, 2]}", "not_json"),
        ('{"a": [1, 2],}', "not_json"),
        ('"a": [1, 2]}', "not_json"),
        ('{"a": 1}, "b": 2}', "not_json"),
        ('{"a": NaN}', "not_json"),
        ("[1e999]", "not_json"),
        ('{"a": 1, "a": 2}', "not_json"),
        ('{"a": 1} or {"a": true}', "not_json"),
        ('{"a": 1} no, {"a": 2,}', "not_json"),
    ],
)
def test_never_guesses(text, cause):
    assert refusal(text).cause == cause


def test_says_the_fields_present_against_those_expected():
    error = refusal('[{"id": 1, "score": 1}, {"id": 2, "rating": 1}]', list[Verdict])
    assert error.cause == "invalid_fields"
    assert "1.score" in error.reason
    assert "present: id, rating; expected: id, score" in error.reason


def test_lists_no_fields_when_only_a_value_is_wrong():
    reason = refusal('{"id": 1, "score": "high"}', Verdict).reason
    assert reason.startswith("score: ")
    assert "fields present" not in reason


@pytest.mark.parametrize("unit", ["[", "{", "]", '{"a":', '["', "[a] and so on ", "[1,]", '{"', "```"])
def test_a_megabyte_of_brackets_is_refused(unit):
    assert refusal(unit * (1_000_000 // len(unit))).cause == "not_json"


def test_deep_nesting_is_refused():
    assert refusal("[" * 500_000 + "]" * 500_000).cause == "not_json"


@quick
@given(objects, st.sampled_from(["@", "```json\n@\n```", "Here: @ Done."]))
def test_round_trip(value, form):
    assert parse(form.replace("@", json.dumps(value))) == value


@quick
@given(objects, st.sampled_from(["", "```json\n", "Here: "]))
def test_no_prefix_of_a_value_is_read(value, opening):
    text = json.dumps([value])
    for end in range(1, len(text)):
        assert refusal(opening + text[:end]).cause == "not_json"


@quick
@given(st.text('a[]{}"\\`,: 1\n', max_size=30))
def test_what_is_read_is_json(text):
    with contextlib.suppress(ParseError):
        value = parse(text)
        assert json.loads(json.dumps(value, allow_nan=False)) == value
