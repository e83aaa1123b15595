import pytest

from harness.gate.comparison import compare
from harness.suites.results.figures import fill_figures
from harness.suites.results.scorecard import MetricOptions, Row, Scorecard, Stage

ROW = Row(id="a", case="1", status="scored", scores={"m": 1.0}, output=1, calls=1, recordings=["r:1"])


def card(*rows, aggregates=None, **options):
    made = Scorecard(name="s", source="t.py", metrics={"m": MetricOptions(**options)}, rows=list(rows))
    fill_figures(made, aggregates or {})
    return made


@pytest.mark.parametrize(
    ("change", "differs"),
    [
        ({}, []),
        ({"output": True}, ["outputs"]),
        ({"output": 2, "scores": {"m": 0.0}}, ["outputs"]),
        ({"output_digest": "x"}, ["outputs"]),
        ({"findings": ["tool_loop"]}, ["outputs"]),
        ({"status": "unscored", "cause": "empty"}, ["outputs"]),
        ({"calls": 2, "repeats": 1}, ["outputs"]),
        ({"stages": [Stage(name="rank", kept=1)]}, ["outputs"]),
        ({"recordings": ["r:2"]}, ["recordings"]),
        ({"out_of_step": True}, ["outputs"]),
        ({"out_of_step": True, "recordings": ["r:2"]}, ["outputs", "recordings"]),
        ({"effects": 1}, []),
        ({"case": "2", "scores": {"m": 0.0}}, ["cases"]),
        ({"id": "b"}, ["cases"]),
        ({"scores": {"m": 0.0}}, ["metrics"]),
        ({"scores": {"m": None}}, ["metrics"]),
    ],
)
def test_what_differs(change, differs):
    assert compare(card(ROW), card(ROW.model_copy(update=change)), {}).differs == differs


def test_a_metrics_options_and_its_aggregate_are_part_of_the_baseline():
    assert compare(card(ROW), card(ROW, cutoff=0.5), {}).differs == ["metrics"]
    assert compare(card(ROW), card(ROW, aggregates={"m": lambda scores: 7}), {}).differs == ["metrics"]


def test_a_floor_is_not_met_by_having_no_value():
    unscored = ROW.model_copy(update={"status": "unscored"})
    assert compare(None, card(unscored, floor=0.0), {}).metrics[0].breach


def test_a_move_of_exactly_the_cutoff_is_not_material():
    before = [ROW.model_copy(update={"id": str(n)}) for n in range(50)]
    after = [before[0].model_copy(update={"scores": {"m": 0.0}}), *before[1:]]
    assert not compare(card(*before), card(*after), {}).metrics[0].material
    assert compare(card(*before[:49]), card(*after[:49]), {}).metrics[0].material


@pytest.mark.parametrize("field", ["write_order", "key_order"])
@pytest.mark.parametrize(
    ("before", "after", "differs"),
    [("w:1", "w:2", ["outputs"]), ("w:1", "w:1", []), (None, "w:2", []), ("w:1", None, [])],
)
def test_an_order_is_compared_where_both_sides_know_it(field, before, after, differs):
    old, new = (card(ROW.model_copy(update={field: order})) for order in (before, after))
    assert compare(old, new, {}).differs == differs


def test_other_calls_are_not_called_another_order_of_writes():
    old, new = ({"write_order": f"{calls}:{calls}", "calls": calls} for calls in (2, 3))
    [case] = compare(card(ROW.model_copy(update=old)), card(ROW.model_copy(update=new)), {}).cases
    assert case.words == "same recordings: it made 3 calls, not 2"
