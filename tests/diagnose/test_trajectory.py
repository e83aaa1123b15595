import pytest

from harness.findings.trajectory import conversations
from harness.models import Message, ToolCall
from tests.diagnose.build import agent, chat, failed, http

STEPS = [("get", {"id": n}, f"row {n}") for n in range(3)]


def shape(calls):
    return [[turn.index for turn in conversation.turns] for conversation in conversations(calls)]


def results(calls):
    return [[use.result for turn in found.turns for use in turn.uses] for found in conversations(calls)]


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("keep", [None, 1, 2])
def test_interleaved_conversations_with_the_same_ids_and_trimmed_histories(ids, keep):
    other = [(name, arguments, result.upper()) for name, arguments, result in STEPS]
    pairs = zip(agent(*STEPS, ids=ids, keep=keep), agent(*other, prompt="B", ids=ids, keep=keep), strict=True)
    calls = [call for pair in pairs for call in pair]
    assert shape(calls) == [[0, 2, 4, 6], [1, 3, 5, 7]]
    assert results(calls) == [["row 0", "row 1", "row 2"], ["ROW 0", "ROW 1", "ROW 2"]]


def test_parallel_calls_with_ids_that_the_client_minted():
    first = chat(tool_calls=[ToolCall("get", {"id": 1}), ToolCall("get", {"id": 2})])
    history = [
        *first.messages,
        Message("assistant", tool_calls=[ToolCall("get", {"id": 2}, "y")]),
        Message("assistant", tool_calls=[ToolCall("get", {"id": 1}, "x")]),
        Message("tool", "one", tool_call_id="x"),
        Message("tool", "two", tool_call_id="y", is_error=True),
    ]
    [conversation] = conversations([first, chat("Done.", messages=history)])
    assert [(use.result, use.is_error) for use in conversation.turns[0].uses] == [
        ("one", False),
        ("two", True),
    ]


def test_chained_by_id():
    calls = [
        chat(id="r1", tool_calls=[ToolCall("get", {}, "c")]),
        chat("Hi.", "Other", id="r2"),
        chat("Done.", previous_id="r1", messages=[Message("tool", "row", tool_call_id="c")]),
    ]
    assert shape(calls) == [[0, 2], [1]]
    assert results(calls) == [["row"], []]


def test_a_retry_is_no_turn_but_a_last_failure_is():
    first, second = agent(STEPS[0])
    outage = failed("rate_limit", messages=second.messages)
    assert shape([first, http("x"), outage, second]) == [[0, 3]]
    assert shape([first, outage, outage]) == [[0, 2]]


def test_worked_examples_do_not_join_questions():
    examples = [Message("user", "Great"), Message("assistant", "positive")]
    calls = [chat("positive", messages=[*examples, Message("user", text)]) for text in "abc"]
    assert shape(calls) == [[0], [1], [2]]


def test_many_identical_conversations():
    first, second = agent(STEPS[0])
    assert results([first] * 10_000 + [second] * 10_000) == [["row 0"]] * 10_000
