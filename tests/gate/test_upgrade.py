"""A new version of the diagnosis is no regression, and hides none."""

import pytest

from harness.diagnose.layers import DIAGNOSIS_VERSION
from harness.gate.comparison import compare
from tests.gate.test_compare import ROW, card

UNSCORED = {"status": "unscored", "layer": "parser", "cause": "code_fence", "scores": {"m": None}}


def compared(change, before=ROW, **fields):
    after = card(ROW.model_copy(update=change)).model_copy(update={"diagnosis": 2, **fields})
    return compare(card(before), after, {})


@pytest.mark.parametrize(
    ("change", "before"),
    [
        ({"findings": ["count_mismatch"]}, {}),
        (UNSCORED, {}),
        ({}, UNSCORED),
        (UNSCORED, {"calls": 2, "recordings": ["judge:1", "r:1"]}),
        ({"input_tokens": 9}, {"scores": {"m": None}}),
    ],
)
def test_what_only_the_diagnosis_explains_is_listed_and_passes(change, before):
    comparison = compared(change, ROW.model_copy(update=before))
    assert (comparison.differs, [case.id for case in comparison.newly_seen]) == ([], ["a"])


@pytest.mark.parametrize(
    ("change", "differs"),
    [
        (UNSCORED | {"output": 2}, ["outputs"]),
        (UNSCORED | {"raised": "KeyError"}, ["outputs"]),
        ({"findings": ["shifted"], "calls": 2}, ["outputs"]),
        ({"findings": ["shifted"], "scores": {"m": 0.0}}, ["metrics"]),
        ({"findings": ["shifted"], "recordings": ["r:2"]}, ["outputs", "recordings"]),
        (UNSCORED | {"cause": "metric_error", "failed": ["m"]}, ["outputs"]),
    ],
)
def test_the_users_own_change_still_fails(change, differs):
    assert compared(change).differs == differs


@pytest.mark.parametrize("fields", [{"diagnosis": 1}, {"checks_replies": True}])
def test_a_new_status_fails_under_the_same_version_or_a_new_reply_check(fields):
    assert compared(UNSCORED, **fields).differs == ["outputs"]


def test_a_finding_inside_an_envelope_is_newly_seen_against_version_2():
    before = card(ROW).model_copy(update={"diagnosis": 2})
    after = card(ROW.model_copy(update={"findings": ["tool_error"]}))
    comparison = compare(before, after.model_copy(update={"diagnosis": DIAGNOSIS_VERSION}), {})
    assert (comparison.differs, [case.id for case in comparison.newly_seen]) == ([], ["a"])


def test_it_is_your_code_only_when_an_output_shows_that():
    assert "your code" in compared({"output": 2}).words
    assert "your code" not in compared(UNSCORED | {"cause": "metric_error", "failed": ["m"]}).words
