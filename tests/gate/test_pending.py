"""When a judge's misses take the verdict away, and when they leave the judge pending."""

import pytest

from harness.gate.receipt import Spending
from harness.recording.problem import Problem
from harness.report import terminal
from harness.report.judges.usage import spending_split
from harness.report.ranking import rank, ranking_layouts, ranking_words
from harness.suites.results.scorecard import Usage
from tests.support.runs import accepted, judged, result


def scored(name, **row):
    judge = Usage(metrics=["m"], calls=1, cost=3.0, recordings=[f"judge-{name}:1"])
    usual = {"calls": 2, "cost": 4.0, "recordings": [f"judge-{name}:1", "r:1"], "judge": judge}
    return result(name, **usual | row)


def waiting(name, *others, **row):
    """A case whose judge missed."""
    miss = Problem(kind="miss", message="No recording.", case=name, metric="m")
    fields = {"status": "no_verdict", "scores": {"m": None}, "pending": ["m"], "judge": Usage()}
    return result(name, problems=[miss, *others], **fields | row)


def app_missed(name):
    miss = Problem(kind="miss", message="No recording.", case=name)
    return result(name, problems=[miss], status="no_verdict", output=None)


def raised(name):
    failure = {"status": "unscored", "layer": "app", "cause": "exception", "raised": "KeyError"}
    return result(name, **failure, scores={"m": None}, output=None, judge=Usage())


BASELINE = accepted(scored("a"), scored("b"))
IN_TEARDOWN = Problem(kind="miss", message="No recording.", case="a")


@pytest.mark.parametrize(
    ("results", "baseline", "code"),
    [
        pytest.param([waiting("a", output="B"), scored("b")], BASELINE, 1, id="an output changed"),
        pytest.param([waiting("a", output="B"), waiting("b")], BASELINE, 1, id="and the rubric"),
        pytest.param([waiting("a"), raised("b")], BASELINE, 1, id="the rubric, and a case raises"),
        pytest.param([waiting("a", output="B"), scored("b"), waiting("c")], BASELINE, 1, id="and a new case"),
        pytest.param([waiting("a"), waiting("b")], BASELINE, 3, id="the rubric alone"),
        pytest.param([waiting("a", case="2"), scored("b")], BASELINE, 3, id="a label"),
        pytest.param([scored("a"), scored("b"), waiting("c")], BASELINE, 3, id="a new case alone"),
        pytest.param([waiting("a", output="B"), app_missed("b")], BASELINE, 3, id="the app missed too"),
        pytest.param(
            [waiting("a", IN_TEARDOWN, output="B"), scored("b")], BASELINE, 3, id="its teardown too"
        ),
        pytest.param([waiting("a"), waiting("b")], None, 3, id="no baseline"),
    ],
)
def test_a_judge_is_pending_only_if_the_suite_has_changed_whatever_it_says(results, baseline, code):
    receipt = judged(*results, baseline=baseline)
    [suite] = receipt.suites
    assert receipt.exit_code == code
    assert suite.card.pending == (["m"] if code == 1 else [])
    assert "m" not in suite.card.figures
    assert "the judge m" in terminal.render(receipt)


@pytest.mark.parametrize("has_only_totals", [False, True])
def test_what_a_judge_no_longer_asks_or_finds_recorded_is_no_change_of_recordings(has_only_totals):
    before = [scored(name, judge=None) if has_only_totals else scored(name) for name in "abc"]
    found = scored("c", output="B", recordings=["old:1", "r:1"], judge=Usage(calls=1, recordings=["old:1"]))
    [suite] = judged(waiting("a", output="B"), raised("b"), found, baseline=accepted(*before)).suites
    assert suite.comparison.words == "Same recordings, cases and metrics: this is your code."
    assert suite.comparison.lost == ["b"]


def test_another_reply_to_the_app_is_still_a_change_of_recordings():
    [suite] = judged(waiting("a", output="B", recordings=["r:2"]), scored("b"), baseline=BASELINE).suites
    assert suite.comparison.differs == ["outputs", "recordings"]


def test_a_ranking_gives_the_judges_cost_apart_unless_a_side_has_only_totals():
    cheap, dear = accepted(scored("a")), accepted(scored("a", cost=9.0))
    ranking = rank({"cheap": cheap, "dear": dear})
    columns = {name: cells for name, *cells in zip(*ranking_words.rows(ranking), strict=True)}
    assert (columns["cost"], columns["judge's cost"]) == (["$1.00", "$6.00"], ["$3.00", "$3.00"])
    row = ranking_layouts.as_json(ranking)["rows"][0]
    assert (row["cost"], row["judge_cost"]) == (4, 3)

    ranking = rank({"cheap": cheap, "old": accepted(scored("a", judge=None))})
    columns = {name: cells for name, *cells in zip(*ranking_words.rows(ranking), strict=True)}
    assert columns["cost with the judge"] == ["$4.00", "$4.00"]
    assert "judge's cost" not in columns


def test_a_judge_of_unknown_price_leaves_the_apps_cost_known():
    spent = Spending(calls=3, cost=2.0, unpriced=1, judge_calls=1, judge_unpriced=1)
    words = " The app: 2 calls, cost $2.00. The judge: 1 call, cost unknown (1 call unpriced)."
    assert spending_split(spent) == words


def test_an_unknown_cost_is_said_once():
    spent = Spending(calls=3, unpriced=3, judge_calls=1, judge_unpriced=1)
    assert spending_split(spent) == " The judge sent 1 of them."


def test_an_edited_rubric_beside_a_bug_is_not_called_the_same_metrics():
    only_bug = terminal.render(judged(waiting("a", output="B"), scored("b"), baseline=BASELINE))
    assert "Same recordings, cases and metrics: this is your code." in only_bug
    both = terminal.render(judged(waiting("a", output="B"), waiting("b"), baseline=BASELINE))
    assert "Same recordings" not in both
    assert "Your code changed 1 case, and a judge's requests are new" in both
