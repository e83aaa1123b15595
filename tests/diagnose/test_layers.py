import json
from itertools import permutations

import pytest

from harness.diagnose.layers import call_cause, diagnose, outages, transcript_of
from harness.models import Choice, Message, ToolCall
from tests.diagnose.build import LOOKUP, chat, failed, http


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (http("{", 404), None),
        (failed("credits"), "credits"),
        (chat('{"a": "b\x1b[K"}'), "control_bytes"),
        (chat("Once upon", finish="length"), "truncated"),
        (chat(finish="refusal"), "refusal"),
        (chat(" "), "empty"),
        (chat('{"a": 1'), "not_json"),
        (chat("[0.5, 0."), "not_json"),
        (chat('["a", "b'), "not_json"),
        (chat("No.", json_mode=True), "not_json"),
        (chat('```json\n{"a": 1}\n```'), "code_fence"),
        (chat("```\n[1, 2]\n```"), "code_fence"),
        (chat('Sure: {"a": 1}', json_mode=True), "surrounding_text"),
        (chat('{"id": "1"}', reply_schema=LOOKUP), "invalid_fields"),
        (chat('{"id": 1}', reply_schema=LOOKUP), None),
        (chat("1", json_mode=True, reply_schema={"type": "STRING"}), "invalid_fields"),
        (chat("null", json_mode=True, reply_schema={"type": "STRING", "nullable": True}), None),
        (chat("[1] See the manual."), None),
        (chat("[Docs](http://x.test) explain it."), None),
        (chat('["Dune"](http://x.test) is good.'), None),
        (chat('Like so:\n```json\n{"a": 1,\n```'), None),
        (chat("{name} is a placeholder"), None),
        (chat("Let me look.", json_mode=True, tool_calls=[ToolCall("f", {})]), None),
        (chat('"a": 1}', messages=[Message("user", "Return JSON."), Message("assistant", "{")]), None),
        (chat("", ending="abandoned", finish=None), None),
        (chat('{"a"', ending="abandoned", finish=None), "cut_stream"),
    ],
)
def test_call_cause(call, cause):
    assert call_cause(call) == cause


@pytest.mark.parametrize("prompt", ["Respond in JSON.", "Classify this ticket: Please return JSON"])
def test_a_prompts_wording_decides_nothing(prompt):
    assert call_cause(chat("bug", prompt)) is None


def unanswered(calls):
    return transcript_of(calls).unanswered


def broken(prompt="Score it.", **fields):
    return chat('{"a"', prompt, json_mode=True, **fields)


def after(first, text, message):
    return chat(text, messages=[*first.messages, Message("assistant", first.text), Message("user", message)])


def task(instructions):
    return [Message("system", instructions), Message("user", "A ticket.")]


def prefilled(prompt):
    return [Message("user", prompt), Message("assistant", "{")]


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([failed("rate_limit"), chat("ok")], []),
        ([failed("rate_limit"), chat("ok", model="fallback")], []),
        ([failed("rate_limit"), chat("ok", "Another question")], [0]),
        ([chat("ok"), failed("rate_limit")], [1]),
        ([failed("rate_limit", messages=task("Rate it.")), chat("ok", messages=task("Sum it up."))], [0]),
        ([chat("ok"), failed("timeout", ending="cancelled")], []),
        ([failed("timeout", ending="cancelled")] * 2, [0, 1]),
        ([broken(), chat('{"a": 1}')], []),
        ([broken(), broken(), chat('{"a": 1}')], []),
        ([broken(), chat('{"a": 1}'), chat('{"a": 2}')], [0]),
        ([chat('{"a": 1}'), broken(), chat('{"a": 2}')], [1]),
        ([chat("ok"), failed("rate_limit"), chat("ok")], []),
        ([broken(), chat("Sorry.")], [0]),
        ([broken(), chat('{"a": 1}', "Another question")], [0]),
        ([broken(), after(broken(), '{"a": 1}', "That was invalid. Try again.")], []),
        ([broken(), after(broken(), "Sorry.", "That was invalid. Try again.")], [0]),
        ([broken(), chat('{"a": 1}', "Score it.\nOnly the object, please.")], []),
        ([broken("Score item 1"), chat('{"a": 1}', "Score item 12")], [0]),
        ([chat('{"a"')], []),
        ([chat("", finish="length")], [0]),
        ([chat("", finish="refusal")], [0]),
        ([chat("")], [0]),
        ([chat("", has_media=True)], []),
        ([chat("", messages=[Message("user", "Send it."), Message("tool", "Sent.")])], []),
        ([broken(other_choices=[Choice('{"a": 1}', "stop")])], []),
        ([chat("Once upon", finish="length")], []),
        ([chat(tool_calls=[ToolCall("f", '{"a')], finish="length")], [0]),
        ([chat(finish="refusal", json_mode=True)], [0]),
        ([failed("auth", messages=prefilled("a")), chat('"a": 1}', messages=prefilled("b"))], [0]),
        ([failed("auth", messages=[Message("user", "?", attachments="image")]), chat("ok", "?")], [0]),
        ([http("", 404)], []),
        ([http("", 500)], [0]),
        ([http("", 429), http("fine")], []),
        ([http("", 429, request=b'{"q": "Score this text."}'), chat("ok", "Score this text.")], []),
        ([http("", 429, request=b'{"q": "Score this text."}'), chat("ok", "Another question")], [0]),
    ],
)
def test_unanswered(calls, expected):
    assert unanswered(calls) == expected


def about(document, instruction="Score it."):
    return [Message("user", document), Message("user", instruction)]


def looked_up(query, call_id):
    asked = Message("assistant", tool_calls=[ToolCall("look", {"q": query}, call_id)])
    return [Message("user", "Find it."), asked, Message("tool", "None.", tool_call_id=call_id)]


def ending_in(text):
    return [Message("user", "Score it."), Message("assistant", text)]


A, B = about("The first document."), about("The second document.")
PICTURES = [[Message("user", attachments=name), Message("user", "Score it.")] for name in "ab"]


@pytest.mark.parametrize(
    ("first", "second", "is_retry"),
    [
        ({"messages": A}, {"messages": A}, True),
        ({"messages": A}, {"messages": [Message("system", "Be brief."), *A], "model": "fallback"}, True),
        ({"messages": A}, {"messages": [Message("user", "Be brief."), *A]}, True),
        ({"messages": [*A, Message("assistant", "{")]}, {"messages": A}, True),
        ({"messages": looked_up("a", "call_1")}, {"messages": looked_up("a", "toolu_1")}, True),
        ({"messages": ending_in("{")}, {"messages": ending_in("{")}, True),
        ({"messages": ending_in("One document.")}, {"messages": ending_in("Another.")}, False),
        ({"messages": ending_in('{"id": 1, "n":')}, {"messages": ending_in('{"id": 2, "n":')}, False),
        ({"messages": A}, {"messages": B}, False),
        ({"messages": A}, {"messages": B, "model": "fallback"}, False),
        ({"messages": A}, {"messages": A[1:]}, False),
        ({"messages": A}, {"messages": [*A, Message("assistant", "0"), *B]}, False),
        ({"messages": PICTURES[0]}, {"messages": PICTURES[1]}, False),
        ({"messages": looked_up("a", "1")}, {"messages": looked_up("b", "1")}, False),
        ({"previous_id": "a"}, {"previous_id": "a"}, True),
        ({"previous_id": "a"}, {"previous_id": "b"}, False),
        ({"sources": "a"}, {"sources": "b"}, False),
    ],
)
def test_a_retry_holds_the_whole_conversation(first, second, is_retry):
    assert outages([failed("server_error", **first), chat("7", **second)]) == ([] if is_retry else [0])


def test_a_conversation_that_the_server_forgot_may_be_sent_again_whole():
    first = chat("Hello.", "Hi", id="a")
    assert outages([first, failed("bad_request", previous_id="a"), after(first, "7", "Score it.")]) == []


def test_what_mends_one_document_does_not_mend_another():
    bad = [chat('{"score": seven}', messages=messages, json_mode=True) for messages in (A, B)]
    good = '{"score": 7}'
    for mended in (
        chat(good, messages=B),
        chat(good, messages=about(B[0].text, "Score it.\nOnly JSON.")),
        after(bad[1], good, "Mend it."),
    ):
        assert unanswered([*bad, mended]) == [0]


@pytest.mark.parametrize(("messages", "expected"), [(A, []), (B, [0])])
def test_a_fallback_for_an_unknown_route_was_sent_the_same_document(messages, expected):
    instruction = Message("user", "Score the document above.")
    lost = http("", 503, request=json.dumps([A[0].text, instruction.text]).encode())
    assert unanswered([lost, chat("7", messages=[messages[0], instruction])]) == expected


def test_outages_are_failures_on_the_wire():
    assert outages([chat('{"a"', "one"), failed("credits", "two")]) == [1]


def test_a_fallback_value_is_unscored_unless_the_suite_scores_degraded():
    calls = [failed("rate_limit"), failed("server_error", error="overloaded")]
    diagnosis = diagnose(calls, None)
    assert (diagnosis.cause, diagnosis.call) == ("server_error", 1)
    assert "overloaded" in diagnosis.reason
    degraded = diagnose(calls, None, score_degraded=True)
    assert degraded.cause is None
    assert [finding.name for finding in degraded.findings] == ["rate_limit", "server_error"]


def test_the_order_of_concurrent_calls_does_not_matter():
    calls = [failed("auth", "a"), chat("{", "b"), failed("timeout", "c", ending="cancelled"), chat("ok", "d")]
    seen = [diagnose(order, None) for order in permutations(calls)]
    assert {(d.cause, *(finding.name for finding in d.findings)) for d in seen} == {
        ("auth", "auth", "not_json", "timeout")
    }


def test_many_calls():
    calls = [failed("rate_limit", messages=about(str(n))) for n in range(10_000)]
    calls += [chat("ok", messages=about(str(n))) for n in range(1, 10_000)]
    assert unanswered(calls) == [0]


def test_the_search_for_a_repair_reads_a_history_once_for_each_broken_reply():
    searches = []

    class Text(str):
        def __contains__(self, text):
            searches.append(text)
            return super().__contains__(text)

    history, calls = [], []
    for turn in range(40):  # the app rewrites each question as it files it, so no turn plainly continues one
        reply = f'{{"turn": {turn}, "answer": "yes"' + ("" if turn % 2 else "}")
        calls.append(chat(reply, messages=[*history, Message("user", f"Ask {turn}?")], json_mode=True))
        history.append(Message("user", Text(f"Asked {turn}.")))
    assert diagnose(calls, None).cause == "not_json"
    assert 0 < len(searches) <= 20 * 40
