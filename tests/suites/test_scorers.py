"""Scorers that were written for other tools."""

import enum
import functools
from decimal import Decimal
from types import SimpleNamespace as Result

import pytest

import harness
from harness.errors import UsageError
from harness.suites.result_builder import ResultBuilder
from harness.suites.suite import ATTRIBUTE
from tests.support.in_process import running

CASE = harness.Case("a", "in", "wanted")


def scored(root, *results):
    """Return the row and the notes of a case whose metric gives these, one a sample."""
    left = list(results)
    options = {"metrics": [harness.metric(lambda case, output: left.pop(0), name="m")], "samples": len(left)}
    declared = getattr(harness.suite(cases=[CASE], **options)(scored_suite), ATTRIBUTE)
    with running(root) as run:
        builder = ResultBuilder(declared, run.samples(scored_suite, **options), run.scope)
        row = builder.row(CASE, "1")
        return row, builder.evidence(CASE, row, full=False).metric_notes.get("m")


def scored_suite(case):
    return "out"


@pytest.mark.parametrize(
    ("result", "score", "reason"),
    [
        (Result(name="Factuality", score=0.6, metadata={"rationale": "Why."}, error=None), 0.6, "Why."),
        (Result(name="Levenshtein", score=0, metadata={}, error=None), 0, None),
        (Result(score=None, metadata={"rationale": "Skipped."}), None, "Skipped."),
        (Result(value=True, reason="Why."), 1, "Why."),
        (Result(value=0.5, explanation="Why.", reason="a_code", metadata=None), 0.5, "Why."),
        ({"key": "tone", "score": False, "comment": "Why.", "metadata": None}, 0, "Why."),
        ({"pass": True, "score": 0.7, "reason": "Why."}, 0.7, "Why."),
        ({"pass": False, "reason": ["One.", "Two."]}, 0, "One.\nTwo."),
        (harness.Score(0.5, reason="Why."), 0.5, "Why."),
        (Decimal("0.25"), 0.25, None),
    ],
)
def test_a_result_gives_its_score_and_its_reason(tmp_path, result, score, reason):
    row, note = scored(tmp_path, result)
    assert (row.scores["m"], row.failed, note) == (score, [], reason)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (Result(score=0, error=TimeoutError("slow")), "has an error: TimeoutError: slow"),
        ({"score": 1, "error": "no context"}, "has an error: no context"),
        ({"grade": 1, "reason": "Why."}, "or a dict or an object with a score"),
        (Result(value="C"), "its result's value is 'C', which is not"),
        ({"score": float("nan")}, "its result's score is nan"),
        (enum.Enum("Grade", "FAIL PASS").FAIL, "it gave <Grade.FAIL: 1>"),
    ],
)
def test_an_error_or_an_unreadable_score_fails_the_metric(tmp_path, result, words):
    row, note = scored(tmp_path, result)
    assert (row.scores["m"], row.failed) == (None, ["m"])
    assert words in note


def test_a_reason_is_no_part_of_the_row(tmp_path):
    assert scored(tmp_path, {"score": 1, "reason": "One."})[0] == scored(tmp_path, 1)[0]


def test_a_reason_is_scrubbed_and_cut(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-canary-0123456789abcdef")
    _, note = scored(tmp_path, {"score": 1, "reason": f"It said {key}. " * 1000})
    assert "canary" not in note
    assert len(note) == 2001


def test_each_sample_gives_its_reason(tmp_path):
    assert scored(tmp_path, *({"score": 1, "reason": why} for why in "ABA"))[1] == "A\nB"


def test_a_later_samples_reason_does_not_hide_a_failure(tmp_path):
    assert "down" in scored(tmp_path, {"error": "down"}, {"score": 1, "reason": "Fine."})[1]


class Scorer:
    name = "Factuality"

    def __call__(self, output, expected=None, **more):
        return output, expected, more.get("input")


@pytest.mark.parametrize(
    ("scorer", "got"),
    [
        (Scorer(), ("out", "wanted", "in")),
        (functools.partial(Scorer(), input="fixed"), ("out", "wanted", "fixed")),
        (lambda expected, output: (output, expected), ("out", "wanted")),
        (lambda input, output, expected: (output, expected, input), ("out", "wanted", "in")),
        (lambda case, output, expected=1: (case, output, expected), (CASE, "out", 1)),
    ],
)
def test_a_scorer_of_output_and_expected_gets_them_by_name(scorer, got):
    assert harness.metric(scorer)(CASE, "out") == got


def test_such_a_scorer_keeps_its_own_name():
    assert harness.metric(Scorer()).name == "Factuality"


@pytest.mark.parametrize(
    ("scorer", "words"),
    [
        (Scorer, r"Give an instance: Scorer\(\)"),
        (lambda output, target: 1, r"takes \(output, target\). It must take \(case, output\)"),
        (lambda answer, case: 1, "in that order"),
        (lambda output, expected, context: 1, "by those names"),
    ],
)
def test_a_scorer_that_would_get_the_wrong_arguments_is_refused(scorer, words):
    with pytest.raises(UsageError, match=words):
        harness.metric(scorer)
