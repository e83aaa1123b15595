"""`reply=`: the failures that only the user can state."""

from typing import Literal

import pytest
from pydantic import BaseModel

import harness
from harness.errors import UsageError
from tests.support.in_process import record_sample, running
from tests.support.provider import completion


class Verdict(BaseModel):
    score: int


def one_each(case, call):
    harness.align(case.input, harness.parse(call.text)["scores"])


def asserts(case, call):
    assert call.text.isupper()


@pytest.mark.parametrize(
    ("check", "reply", "cause"),
    [
        (Verdict, '{"score": 1}', None),
        (Verdict, '```json\n{"score": 1}\n```', None),
        (Verdict, '{"rating": 1}', "invalid_fields"),
        (Verdict, "I cannot say.", "not_json"),
        (Verdict, completion("Let me think", finish="length"), "truncated"),
        (list[int], '["a"]', "invalid_fields"),
        (list[int] | None, "[1]", None),
        (Literal["bug", "billing"], "bug\n", None),
        (Literal["bug", "billing"], "A bug, I think.", "invalid_fields"),
        (one_each, '{"scores": [1, 2, 3]}', None),
        (one_each, '{"scores": [1, 2]}', "count_mismatch"),
        (one_each, '{"marks": [1, 2, 3]}', "invalid_fields"),
        (asserts, "quiet", "invalid_fields"),
        (lambda case, call: call.text == "yes", "no", "invalid_fields"),
    ],
)
def test_an_answer_that_breaks_it_unscores_the_case_at_its_layer(tmp_path, ask, replies, check, reply, cause):
    replies(reply)
    sample = record_sample(tmp_path, lambda case: bool(ask()), input=["x", "y", "z"], reply=check)
    assert sample.diagnosis.cause == cause


@pytest.mark.parametrize(("second", "cause"), [("Score this ticket.", None), ("Another.", "invalid_fields")])
def test_only_a_later_answer_to_the_same_question_makes_it_good(tmp_path, ask, replies, second, cause):
    replies('{"rating": 1}', '{"score": 1}')
    sample = record_sample(tmp_path, lambda case: [ask(), ask(second)], reply=Verdict)
    assert sample.diagnosis.cause == cause
    assert [finding.name for finding in sample.findings] == ["invalid_fields"]


def test_a_turn_that_calls_tools_and_a_judge_are_not_held_to_it(tmp_path, ask, replies):
    tool = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    replies(completion(None, finish="tool_calls", tool_calls=[tool]), '{"score": 1}', "1")

    def judge(case, output):
        return int(ask("Judge it."))

    sample = record_sample(tmp_path, lambda case: [ask(), ask("Go on.")], reply=Verdict, metrics=[judge])
    assert sample.scores == {"judge": 1}


def test_a_bug_in_the_function_is_the_users_mistake_and_not_the_models(tmp_path, ask):
    with running(tmp_path, live=True) as run:
        run.samples(lambda case: ask(), reply=lambda case, call: call.txet)
    [problem] = run.ledger.problems
    assert problem.kind == "usage"
    assert "reply= raised AttributeError" in problem.message


@pytest.mark.parametrize("bad", ["json", lambda text: text, {"type": "object"}, type("Plain", (), {})])
def test_what_cannot_check_an_answer_is_refused_with_the_fix(bad):
    def demo(case):
        pass

    with pytest.raises(UsageError, match=r"suite demo: reply=.*function of \(case, call\)"):
        harness.suite(cases=[], reply=bad)(demo)
