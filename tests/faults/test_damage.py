import json

import pytest

from harness.faults.damage import KINDS, damage
from harness.providers.decode import decode
from tests.support.damage import damaged, every_damage
from tests.support.replies import EMBEDDINGS, FORMATS, RERANKS, WITH_TOOLS, invoked, openai_chat

ITEMS = [{"id": "a1", "score": 1}, {"id": "a2", "score": 2}, {"id": "a3", "score": 3}]
TEXT = json.dumps({"scores": ITEMS})
FAILURES = ("cut_stream", "rate_limit", "server_error", "credits", "timeout")
LIST_KINDS = ("drop_item", "extra_item", "reorder")


def after(kind, text, seed=0):
    sample = damaged(openai_chat(text), kind, seed)
    return sample and decode(*sample).text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("build", FORMATS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_damage_shows_in_every_format(kind, build, stream):
    sample = build(TEXT, stream=stream)
    result = damage(*sample, kind, 1)
    assert result == damage(*sample, kind, 1)
    assert sample == build(TEXT, stream=stream)
    assert result.what and "content-length" not in result.response.headers
    call = decode(*damaged(sample, kind, 1))
    assert call.failure == (kind if kind in FAILURES else None)
    if kind in FAILURES:
        return
    assert (call.streamed, call.finish) == (stream, "length" if kind == "truncated" else "stop")
    items = json.loads(call.text)["scores"] if kind in (*LIST_KINDS, "wrong_type") else None
    match kind:
        case "code_fence":
            assert call.text == f"```json\n{TEXT}\n```"
        case "surrounding_text":
            assert all(call.text.split(TEXT)) and TEXT in call.text
        case "control_bytes":
            assert "D\x1b[K\n" in call.text
        case "truncated":
            assert call.text and TEXT.startswith(call.text) and call.text != TEXT
        case "empty":
            assert call.text == ""
        case "drop_item":
            assert len(items) == 2 and all(item in ITEMS for item in items)
        case "extra_item":
            assert len({item["id"] for item in items}) == 4 and [i for i in items if i in ITEMS] == ITEMS
        case "reorder":
            assert items != ITEMS == sorted(items, key=lambda item: item["id"])
        case "wrong_type":
            assert (
                sum(
                    type(new[k]) is not type(old[k])
                    for new, old in zip(items, ITEMS, strict=True)
                    for k in old
                )
                == 1
            )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("build", WITH_TOOLS)
def test_tool_calls_are_damaged(build, stream):
    def call_after(kind):
        return decode(*damaged(build("Wait.", {"n": 12345}, stream), kind))

    assert call_after("wrong_type").tool_calls[0].arguments == {"n": "12345"}
    cut = call_after("truncated")
    assert cut.finish == "length" and cut.tool_calls[0].arguments != {"n": 12345}
    empty = call_after("empty")
    assert (empty.text, empty.tool_calls, empty.finish, empty.failure) == ("", [], "stop", None)


@pytest.mark.parametrize("sample", [*EMBEDDINGS.values(), *RERANKS.values()])
def test_embeddings_and_rankings_get_failures_and_list_faults(sample):
    applied = every_damage(sample)
    assert set(applied) == {*FAILURES, *LIST_KINDS}
    assert all(decode(*applied[kind]).failure == kind for kind in FAILURES)
    assert all(json.loads(applied[kind].body) != json.loads(sample.body) for kind in LIST_KINDS)


def test_a_vendor_that_we_cannot_read_gets_only_failures():
    sample = invoked("acme.paint-v1", {}, {"images": ["AA=="]})
    applied = every_damage(sample)
    assert {kind: decode(*each).failure for kind, each in applied.items()} == {k: k for k in FAILURES}


@pytest.mark.parametrize(
    ("kind", "before", "expected"),
    [
        ("reorder", "```json\n[1, 2]\n```", "```json\n[2, 1]\n```"),
        ("drop_item", 'As [1] says: {"a": ["x", "y"]}. Done.', 'As [1] says: {"a": ["y"]}. Done.'),
        (
            "reorder",
            '{"tags": [1, 2], "in": {"rows": [10, 20]}}',
            '{"tags": [1, 2], "in": {"rows": [20, 10]}}',
        ),
        ("reorder", '{"a1": 0.5, "b2": 1}', '{"b2": 1, "a1": 0.5}'),
        ("extra_item", '{"7": true}', '{"79": true, "7": true}'),
        ("drop_item", "[1]", "[]"),
        ("reorder", "[1, 2]\nAgain: [1, 2]", "[2, 1]\nAgain: [1, 2]"),
        ("reorder", "<think>[1, 2] or [1, 2, 3]</think> [1, 2]", "<think>[1, 2] or [1, 2, 3]</think> [2, 1]"),
        ("drop_item", '{"label": "spam", "reason": "shouting"}', None),
        ("drop_item", '{"scores": [[1, 2], [3', None),
        ("drop_item", "See [1].", None),
        ("reorder", "[1, 1]", None),
        ("extra_item", "[]", None),
        ("wrong_type", '{"ok": true}', '{"ok": "true"}'),
        ("wrong_type", "billing", None),
        ("code_fence", "billing", None),
        ("code_fence", "```json\n[1]\n```", None),
        ("surrounding_text", "billing", None),
        ("control_bytes", "billing", "bill\x1b[4D\x1b[K\nbilling"),
        ("empty", "", None),
    ],
)
def test_what_a_kind_does_to_an_answer(kind, before, expected):
    assert after(kind, before) == expected


def test_the_seed_chooses_the_damage():
    assert len({after("drop_item", json.dumps(list(range(9))), seed) for seed in range(9)}) > 1


def test_only_a_successful_model_call_is_damaged():
    failed = damaged(openai_chat(TEXT), "rate_limit")
    other = openai_chat(TEXT)
    other.url = "https://example.com/search"
    assert not any(damage(*sample, kind, 0) for sample in (failed, other) for kind in KINDS)


def test_an_unknown_kind_is_named():
    with pytest.raises(ValueError, match="'shuffle' is not a kind of fault"):
        damage(*openai_chat(TEXT), "shuffle", 0)
