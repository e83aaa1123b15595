"""Whatever a second run does otherwise takes the verdict from the first."""

import pytest

from harness.proof.compare import prove
from harness.recording.problem import Problem
from tests.support.runs import judged, marked, result


def said(first, second):
    receipt = judged(*first)
    prove(receipt, judged(*second))
    return [problem.message for problem in receipt.all_problems()]


def test_two_equal_runs_prove_each_other():
    assert said([result("a"), marked("passed")], [marked("passed"), result("a")]) == []


@pytest.mark.parametrize(
    ("again", "words"),
    [
        (result("a", output={"at": 2}), "output.at varies between runs: 1, then 2."),
        (result("a", output={"at": 1}, recordings=[]), "It depends on the order of the cases"),
        (result("a", output={"at": 1}, case="2"), "The case itself is not the same"),
        (result("b", output={"at": 1}), "The case itself is not the same"),
        (result("a", output={"at": 1}, scores={"m": 0.0}), "m scores the same output differently"),
        (marked("passed"), "did not run this suite"),
    ],
)
def test_each_variation_is_named(again, words):
    [message] = said([result("a", output={"at": 1})], [again])
    assert words in message


def test_a_problem_of_the_second_run_is_told_once():
    missed = result("a", status="no_verdict", problems=[Problem(kind="miss", message="Missed.", case="a")])
    assert said([result("a")], [missed]) == ["Missed."]


def test_a_marked_test_must_end_the_same_way():
    assert said([marked("passed")], [marked("failed")]) == ["It passed, and on a second run it failed."]
