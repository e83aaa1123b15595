"""Ranking several scorecards, and `harness diff` with any number of sides."""

import json
import random

import pytest

from harness.baselines.baseline import Baseline
from harness.cli.diffing import diff
from harness.errors import UsageError
from harness.gate.receipt import SuiteResult
from harness.metrics.classification import AGGREGATES
from harness.report import json_output, markdown, terminal
from harness.report.ranking import rank, ranking_layouts, variant_rankings
from harness.settings import Project
from harness.suites.results.figures import fill_figures
from harness.suites.results.scorecard import MetricOptions, Row, Scorecard
from tests.support import receipts
from tests.support.runs import write_baseline

CRASH = "crash"
HIT, MISS, REJECTED = (1, 0, 0), (0, 0, 1), (0, 0, 0)


def card(scores, *, usage=None, **options):
    """A score is a number, the counts of an aggregate, None where it does not apply, or CRASH."""
    rows = []
    for number, score in enumerate(scores):
        row = Row(id=f"{number:03}", case="1", status="scored", **usage or {})
        if score == CRASH:
            row.status, score = "unscored", None
        elif isinstance(score, tuple):
            row.counts, score = {"m": list(score)}, float(score != MISS)
        row.scores = {"m": score}
        rows.append(row)
    made = Scorecard(name="demo", source="test_demo.py", metrics={"m": MetricOptions(**options)}, rows=rows)
    fill_figures(made, {"m": (AGGREGATES | {"max": max}).get(options.get("aggregate"))})
    return made


def passing(number, of=100, **options):
    return card([1.0] * number + [0.0] * (of - number), **options)


def order(**sides):
    return [place.name for place in rank(sides).places]


def decisions(**sides):
    return {place.name: place.decision for place in rank(sides).places}


def text(**sides):
    return "\n".join(ranking_layouts.terminal_lines(rank(sides)))


def test_each_row_has_its_decision_against_the_top_one():
    found = decisions(poor=passing(50), best=passing(90), near=passing(88), twin=passing(90))
    assert list(found.items()) == [("best", None), ("twin", "same"), ("near", "unclear"), ("poor", "worse")]


def test_sides_that_tie_share_a_rank():
    places = rank({"a": passing(5), "b": passing(9), "c": passing(9)}).places
    assert [place.rank for place in places] == [1, 1, 3]


def test_the_lowest_leads_where_lower_is_better():
    found = decisions(high=passing(60, better="lower"), low=passing(10, better="lower"))
    assert list(found.items()) == [("low", None), ("high", "worse")]


def test_an_aggregate_ranks_by_its_figure_and_not_by_the_mean():
    many = card([(9, 0, 0), MISS, MISS], aggregate="micro_f1")
    few = card([(0, 0, 9), HIT, HIT], aggregate="micro_f1")
    assert order(few=few, many=many) == ["many", "few"]


@pytest.mark.parametrize("gone", [CRASH, None])
@pytest.mark.parametrize(
    ("easy", "hard", "options"),
    [
        ([1.0] * 16, [1.0, 0.0, 0.0, 0.0], {}),
        ([0.0] * 16, [0.0, 1.0, 1.0, 1.0], {"better": "lower"}),
        ([10.0] * 16, [500.0] * 4, {"better": "lower"}),
        ([HIT] * 4 + [REJECTED] * 92, [HIT, MISS, MISS, MISS], {"aggregate": "micro_f1"}),
        ([0.1] * 16, [0.9] * 4, {"better": "lower", "aggregate": "max"}),
    ],
    ids=["higher", "lower", "unbounded", "f1", "custom"],
)
def test_losing_the_hard_cases_does_not_lift_a_side(easy, hard, options, gone):
    sides = {"loses": card(easy + [gone] * 4, **options), "tries": card(easy + hard, **options)}
    assert order(**sides) == ["tries", "loses"]


def test_a_side_that_crashes_often_is_worse_for_that():
    assert "worse: loses coverage" in text(a=passing(70), b=card([1.0] * 60 + [CRASH] * 40))


def test_one_crash_does_not_sink_a_side_that_is_far_ahead():
    found = decisions(poor=passing(50), good=card([1.0] * 99 + [CRASH]))
    assert list(found.items()) == [("good", None), ("poor", "worse")]


def test_a_top_side_is_not_shown_to_be_ahead_on_only_the_cases_that_it_kept():
    top, other = card([1.0] * 85 + [CRASH] * 15), card([0.0] * 20 + [1.0] * 80)
    assert decisions(top=top, other=other) == {"top": None, "other": "unclear"}


def test_picking_the_top_of_equal_sides_seldom_makes_another_worse():
    generator = random.Random(1)

    def noisy():
        return card([float(generator.random() < 0.6) for _ in range(40)])

    runs = [decisions(**{name: noisy() for name in "abcde"}) for _ in range(100)]
    assert sum("worse" in run.values() for run in runs) <= 7


def test_sides_with_other_cases_are_ranked_on_those_that_all_have():
    sides = {"short": passing(8, of=10), "long": passing(10, of=20)}
    assert order(**sides) == ["long", "short"]
    assert "Their cases differ. They are ranked on the 10 cases that all have." in text(**sides)


def test_sides_with_no_case_in_common_are_unclear():
    edited = passing(10)
    for row in edited.rows:
        row.case = "2"
    assert decisions(a=passing(90), b=edited)["b"] == "unclear"
    assert "no case in common" in text(a=passing(90), b=edited)


def test_a_custom_aggregate_gets_no_interval_of_the_mean():
    places = rank({"a": passing(90, aggregate="max"), "b": passing(0, aggregate="max")}).places
    assert [(p.value, p.interval, p.decision) for p in places] == [(1, None, None), (0, None, "unclear")]


@pytest.mark.parametrize(
    ("usage", "cost", "seconds", "words"),
    [
        ({"cost": 0.01, "seconds": 1.5}, pytest.approx(0.1), 1.5, ["$0.10", "1.5 s"]),
        ({"cost": 0.01, "unpriced": 1, "seconds": 0.25}, None, 0.25, ["over $0.10", "250 ms"]),
        ({"cost": None, "unpriced": 2}, None, None, ["unknown  unknown"]),
    ],
)
def test_cost_and_latency_are_never_zero_for_unknown(usage, cost, seconds, words):
    sides = dict.fromkeys("ab", passing(5, of=10, usage=usage | {"calls": 2}))
    row = ranking_layouts.as_json(rank(sides))["rows"][0]
    assert (row["cost"], row["seconds_per_case"]) == (cost, seconds)
    assert all(each in text(**sides) for each in words)


def test_a_name_stays_text_in_markdown():
    blocks = ranking_layouts.markdown_blocks(rank({"@a|<b>": passing(9), "c": passing(8)}), 20)
    shown = "\n".join(blocks)
    assert shown.count("@a") == shown.count("`@a") == 2


def test_a_variant_with_no_verdict_is_left_out_and_named():
    run = receipts.receipt(receipts.same("s.a"), receipts.same("s.b"), receipts.missed("s.c"))
    [ranking] = variant_rankings(run)
    assert ([place.name for place in ranking.places], ranking.left_out) == (["s.a", "s.b"], ["s.c"])


def test_the_metric_that_a_rebuild_named_ranks_its_variants():
    suites = [receipts.same(name, from_stage=True) for name in ("s.a", "s.b")]
    suites[0].comparison.lead = "words"
    assert variant_rankings(receipts.receipt(*suites))[0].metric == "words"


def test_variants_without_metrics_rank_by_coverage():
    cards = {"s.a": card([1.0, CRASH]), "s.b": card([1.0, 1.0])}
    suites = [SuiteResult(card=c.model_copy(update={"name": n, "metrics": {}})) for n, c in cards.items()]
    [ranking] = variant_rankings(receipts.receipt(*suites))
    assert (ranking.metric, ranking.places[0].name) == (None, "s.b")


@pytest.mark.parametrize(
    ("second", "command", "in_terminal", "elsewhere"),
    [
        (receipts.same, "check", False, True),
        (receipts.changed, "check", True, True),
        (receipts.changed, "diff", False, False),
    ],
)
def test_where_a_run_shows_its_variants(second, command, in_terminal, elsewhere):
    run = receipts.receipt(receipts.same("s.a"), second("s.b"), receipts.changed("lone"), command=command)
    assert ("s, ranked by correct" in terminal.render(run)) == in_terminal
    assert ("### s, ranked by correct" in markdown.render(run)) == elsewhere
    assert len(json_output.check_json(run)["rankings"]) == elsewhere


@pytest.fixture
def run_diff(project, capsys):
    """Three variants and a lone suite on the disk. `m` is declared first, and `errors` sorts before it."""
    for name, right in {"demo.a": 10, "demo.b": 30, "demo.c": 20, "lone": 25}.items():
        made = passing(right, of=30)
        made.name, made.metrics["errors"] = name, MetricOptions(better="lower")
        for row in made.rows:
            row.scores["errors"] = float(right)
        fill_figures(made, {})
        write_baseline(Project.at(project.root), Baseline(**vars(made), reason="first"), name)

    def run(*sides, metric=None):
        diff(project.root, list(sides), metric, as_json=True)
        return json.loads(capsys.readouterr().out)

    return run


def names(said):
    return [[row["name"] for row in ranking["rows"]] for ranking in said["rankings"]]


@pytest.mark.parametrize("sides", [["demo"], ["demo.a", "demo.b", "demo.c"]])
def test_diff_ranks_by_the_metric_that_was_declared_first(run_diff, sides):
    assert names(run_diff(*sides)) == [["demo.b", "demo.c", "demo.a"]]


def test_diff_ranks_by_the_metric_that_it_is_given(run_diff):
    assert names(run_diff("demo", metric="errors")) == [["demo.a", "demo.c", "demo.b"]]


def test_diff_of_two_stays_a_comparison_which_a_named_metric_leads(run_diff):
    said = run_diff("demo.a", "demo.b", metric="errors")
    assert list(said) == ["suites", "only_in"]
    assert (said["suites"][0]["lead"], said["suites"][0]["decision"]) == ("errors", "worse")


def test_diff_puts_sides_of_one_suite_each_in_one_table(run_diff, project):
    project.commit()
    assert names(run_diff("demo.a", "HEAD:demo.c", "lone")) == [["lone", "HEAD:demo.c", "demo.a"]]


def test_diff_gives_revisions_a_table_for_each_suite(run_diff, project):
    project.commit()
    demo, lone = names(run_diff("HEAD", "main", "lone"))
    assert (demo[:2], lone) == (["HEAD:demo.b", "main:demo.b"], ["HEAD:lone", "main:lone", "lone"])


@pytest.mark.parametrize(
    ("sides", "metric", "words"),
    [
        (["lone"], None, "nothing to rank in lone"),
        (["demo"], "typo", "They can on: m, errors"),
        (["demo.a", "demo.b"], "typo", "They can on: m, errors"),
        (["demo.a", "demo.b", "demo.x"], None, "demo.x is not a suite"),
    ],
)
def test_diff_names_a_mistake(run_diff, sides, metric, words):
    with pytest.raises(UsageError, match=words):
        run_diff(*sides, metric=metric)
