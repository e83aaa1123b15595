"""The decision on a metric, and when `--until-clear` has seen enough."""

import random

import pytest

from benchmarks.decisions import Scenario, run
from harness.decide.sequence import Bets, anytime_interval
from harness.decide.until_clear import Referee, shuffled
from harness.report import markdown, terminal
from harness.report.json_output import check_json
from harness.suites.results.scorecard import MetricOptions
from tests.support.runs import accepted, judged, manifest, result

CRASHED = {"status": "unscored", "layer": "app", "cause": "exception", "scores": {"m": None}, "output": None}


def results(scores, side="old", **row):
    """None stands for a case that is unscored."""
    return [
        result(f"c{n:03}", **CRASHED, recordings=[f"{side}-{n}"])
        if score is None
        else result(f"c{n:03}", scores={"m": score}, output=score, recordings=[f"{side}-{n}"], **row)
        for n, score in enumerate(scores)
    ]


def compared(before, after, *, cost=0.0, **options):
    collected = manifest([f"c{n:03}" for n in range(len(before))], **options)
    baseline = accepted(*results(before, cost=cost), collected=collected)
    return judged(*results(after, "new", cost=cost), baseline=baseline, collected=collected)


def metric(receipt):
    return check_json(receipt)["suites"][0]["metrics"]["m"]


@pytest.mark.parametrize(
    ("before", "after", "ending"),
    [
        ([0] * 3, [1] * 3, "Too few cases to tell. About 7 more cases may settle it."),
        ([1] * 11, [0] * 3 + [1] * 8, "No detectable difference. About {} more cases may settle it."),
        ([1] * 11, [0] + [1] * 10, "No detectable difference."),
    ],
)
def test_more_cases_are_suggested_only_when_they_are_within_reach(before, after, ending):
    receipt = compared(before, after)
    decision = terminal.render(receipt).splitlines()[1]
    assert decision.endswith(f"pts. {ending.format(metric(receipt)['needed']['cases'])}")


@pytest.mark.parametrize(
    ("scores", "floor", "words"),
    [
        ([1] * 8 + [0] * 3, 0.8, "m is 72.7%, below its floor of 80%."),
        ([0.7999], 0.8, "m is 79.99%, below its floor of 80%."),
        ([3, 4], 4, "m is 3.5, below its floor of 4."),
    ],
)
def test_a_limit_is_told_in_the_units_of_the_table(scores, floor, words):
    assert compared(scores, scores, floor=floor).suites[0].breaches == [words]


@pytest.mark.parametrize(
    ("before", "after", "options", "decision"),
    [
        ([0] * 40, [1] * 12 + [0] * 28, {}, "better"),
        ([1] * 40, [0] * 12 + [1] * 28, {}, "worse"),
        ([0] * 40, [1] * 12 + [0] * 28, {"better": "lower"}, "worse"),
        ([0] * 40, [1] * 2 + [0] * 38, {}, "unclear"),
        ([0] * 3, [1] * 3, {}, "unclear"),
        ([1] * 3, [1] * 3, {}, "same"),
        ([0.5] * 40, [0.501, 0.499] * 20, {}, "same"),
        ([0.5] * 40, [0.49] * 40, {}, "same"),
        ([0.5] * 40, [0.49] * 40, {"cutoff": 0}, "worse"),
    ],
)
def test_the_decision(before, after, options, decision):
    assert metric(compared(before, after, **options))["decision"] == decision


def test_a_move_past_the_cutoff_is_material_and_yet_not_called_better():
    receipt = compared([0] * 40, [1] * 2 + [0] * 38)
    assert metric(receipt)["material"]
    for text in (terminal.render(receipt), markdown.render(receipt).partition("---\n\n")[0]):
        assert "+5.0 pts" in text
        assert "better" not in text


@pytest.mark.parametrize("after", [[1] * 39 + [None], [0] * 39 + [None]])
def test_a_lost_case_rules_out_better_and_same(after):
    found = metric(compared([0] * 40, after))
    assert (found["decision"], found["lost"], found["needed"]) == ("unclear", 1, None)


def test_a_change_that_crashes_the_hard_cases_is_worse():
    receipt = compared([0] * 40, [1] * 20 + [None] * 20)
    assert "Decision: worse. It loses the scores of 20 cases." in terminal.render(receipt)


def test_as_many_more_cases_as_it_asks_for_settle_it():
    before, after = [0] * 30 + [1] * 10, [1] * 4 + [0] * 28 + [1] * 8
    needed = metric(compared(before, after, cost=0.01))["needed"]
    times = needed["times_the_samples"]
    assert metric(compared(before * times, after * times))["decision"] == "better"
    assert metric(compared(before * (times // 3), after * (times // 3)))["decision"] == "unclear"
    assert needed["cost"] == pytest.approx(0.02 * needed["cases"])


def test_changed_cases_are_those_that_behave_otherwise_and_the_worst_come_first():
    after = [0.5] * 200
    after[10], after[20], after[30] = 0.9, 0.4, 0.1
    for render in (terminal.render, markdown.render):
        text = render(compared([0.5] * 200, after))
        assert text.index("c030") < text.index("c020") < text.index("c010")
        assert "c000" not in text
        assert "Only the recordings are new in 197 cases." in text


@pytest.mark.parametrize("kind", ["pass or fail", "graded"])
def test_with_no_true_change_about_one_run_in_twenty_at_most_says_better_or_worse(kind):
    outcomes = [run(Scenario(kind, 40), seed) for seed in range(300)]
    assert sum(each.at_once in ("better", "worse") for each in outcomes) <= 15
    assert sum(each.until_clear in ("better", "worse") for each in outcomes) <= 15


def test_a_drop_of_30_points_stops_within_80_cases_in_nine_runs_of_ten():
    outcomes = [run(Scenario("pass or fail", 200, drop=0.3), seed) for seed in range(100)]
    assert sum(each.until_clear == "worse" and each.asked <= 80 for each in outcomes) >= 90


def test_the_bets_hold_however_long_they_are_watched():
    def ever_wins(seed):
        generator, bets = random.Random(seed), Bets(0, -1, 1.0)
        return any(bets.add(generator.choice((-1, 1))) or bets.have_won for _ in range(400))

    assert sum(map(ever_wins, range(300))) <= 9


def test_the_interval_at_any_time_holds_the_mean_and_leaves_zero_when_the_bets_win():
    differences, bets = [], Bets(0, -1, 1.0)
    for difference in [-1, 0, 0, -1, 1, -1] * 10:
        differences.append(difference), bets.add(difference)
        low, high = anytime_interval(differences, 1.0)
        assert low <= -1 / 3 <= high
        assert (high < 0) == bets.have_won
    assert bets.have_won


def stop(before, after, side="new", **options):
    referee = Referee([each.row for each in results(before)], "m", MetricOptions(**options), None)
    return next(
        (n for n, each in enumerate(results(after, side), 1) if referee.is_clear_after(each.row)), None
    )


def test_a_prompt_that_breaks_every_case_stops_at_once():
    assert stop([1] * 50, [None] * 50) == stop([1] * 50, [0] * 50) < 10


def test_a_few_cases_that_do_not_move_are_not_yet_the_same():
    assert stop([1] * 200, [1] * 200) is None
    assert 40 < stop([1] * 200, [1] * 200, cutoff=0.1) < 100


def test_a_metric_that_is_no_fraction_is_scaled_by_its_baseline():
    assert stop([100, 500] * 25, [400, 800] * 25, better="lower") < 15


def test_a_variant_that_needs_no_new_reply_is_not_stopped():
    assert stop([1] * 50, [0] * 50, side="old") is None


def test_the_order_depends_on_the_seed_and_a_new_case_moves_no_other():
    cases = [f"c{n}" for n in range(20)]
    assert cases != shuffled(cases, 0) != shuffled(cases, 1)
    assert [case for case in shuffled([*cases, "new"], 0) if case != "new"] == shuffled(cases, 0)


def test_with_no_bound_on_a_score_only_a_loss_stops_the_run():
    assert stop([2, 3] * 25, [2, 3] * 25, cutoff=5) is None
    assert stop([100, 500] * 25, [0, 100] * 25, better="lower") is None


def abstaining(scores):
    return [result(f"c{n:03}", scores={"m": score}, output=score) for n, score in enumerate(scores)]


def test_cases_that_gain_a_score_do_not_make_up_for_those_that_lose_it():
    before, after = [1] * 15 + [None] * 15 + [0] * 10, [None] * 15 + [0] * 15 + [1] * 10
    assert metric(judged(*abstaining(after), baseline=accepted(*abstaining(before))))["decision"] == "unclear"


def test_a_model_that_mostly_abstains_is_worse():
    receipt = judged(*abstaining([None] * 35 + [1] * 5), baseline=accepted(*abstaining([1] * 40)))
    assert "Decision: worse. It loses the scores of 35 cases." in terminal.render(receipt)


def test_an_outage_is_not_a_worse_model():
    down = [result(f"c{n:03}", status="unscored", layer="provider", cause="rate_limit") for n in range(20)]
    assert judged(*down, baseline=accepted(*results([1] * 20))).suites[0].comparison.decision == "unclear"


def test_one_unmoved_case_among_edited_ones_is_not_the_same():
    edited = [*results([0] * 20, case="edited")[1:], results([1])[0]]
    assert metric(judged(*edited, baseline=accepted(*results([1] * 20))))["decision"] == "unclear"
