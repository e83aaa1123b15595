"""Kappa, the errors, and what each view says of them."""

import json
import random
import warnings

import pytest
from scipy.stats import binom, fisher_exact
from sklearn.metrics import cohen_kappa_score

from harness.labels.agreement import agreements
from harness.labels.kappa import cohens_kappa, grade, luck_of
from harness.labels.label import seen_in
from harness.report import markdown, terminal
from harness.report.agreement import words
from harness.report.case_details import case_details
from harness.report.json_output import check_json
from harness.suites.results.scorecard import MetricOptions
from tests.support import receipts
from tests.support.labelled import judged_row, label_for, labelled, suite_with

MIXED = [(1, 1)] * 5 + [(0, 0)] * 2 + [(0, 1)] * 2 + [(1, 0)] + [(None, 1), (None, 0)]


def agreement_of(pairs, **fields):
    return labelled(pairs, **fields).judges.metrics["correct"]


def random_pairs(chance, grades):
    weights, skill = [chance.random() for _ in range(grades)], chance.random()
    firsts = chance.choices(range(grades), weights, k=chance.randint(1, 60))
    return [(each, each if chance.random() < skill else chance.randrange(grades)) for each in firsts]


@pytest.mark.parametrize("grades", [2, 5])
def test_kappa_is_scikit_learns(grades):
    chance = random.Random(grades)
    for pairs in [[(1, 1)] * 3, *(random_pairs(chance, grades) for _ in range(150))]:
        with warnings.catch_warnings(action="ignore"):  # where it is undefined
            expected = cohen_kappa_score(*zip(*pairs, strict=True))
        kappa = agreement_of(pairs).kappa
        assert (float("nan") if kappa is None else kappa) == pytest.approx(expected, abs=1e-12, nan_ok=True)


def test_luck_is_fishers_test_for_two_grades_and_a_binomial_for_more():
    chance = random.Random(0)
    for pairs in (random_pairs(chance, 2) for _ in range(100)):
        table = [[pairs.count((first, second)) for second in (0, 1)] for first in (0, 1)]
        assert luck_of(pairs) == pytest.approx(fisher_exact(table, alternative="greater").pvalue)
    many = [(n % 3, n % 3) for n in range(540)] + [(n % 3, (n + 1) % 3) for n in range(960)]
    assert luck_of(many) == pytest.approx(binom.sf(539, 1500, 1 / 3))


@pytest.mark.parametrize("grades", [2, 4])
def test_a_blind_judge_seldom_passes_for_better_than_chance(grades):
    chance = random.Random(1)
    runs = ([(chance.randrange(grades), chance.randrange(grades)) for _ in range(30)] for _ in range(1000))
    assert sum(luck_of(pairs) <= 0.05 for pairs in runs) <= 50


def test_scores_are_rounded_with_a_half_upwards():
    assert [grade(score) for score in (0, 0.49999999999999994, 0.5, 1, 2.5, -0.6)] == [0, 0, 1, 1, 3, -1]
    assert agreement_of([(1, 0.5), (0.2, 0.4), (0.4, 2 / 3)]).disagree == ["c2"]
    assert cohens_kappa([]) is None


@pytest.mark.parametrize(
    ("pairs", "ending"),
    [
        ([(None, 1)], "is unchecked: it has no labels"),
        ([(1, 1)] * 30, "kappa is undefined while all have one score: label a case that deserves another"),
        ([(1, 1), (0, 0)] * 2, "kappa 1.00: too few labels to tell it from chance"),
        ([(1, 1), (0, 0)] * 3, "agrees with 6 of 6 labels, kappa 1.00"),
        ([(1, 0), (0, 1)], "kappa -1.00: no better than chance so far, on few labels"),
        ([(1, 1), (1, 0)], "no judge can be while all labels are alike"),
        ([(1, 1)] * 27 + [(0, 1)] * 3, "27 of 30 labels, kappa 0.00: no better than chance"),
        (
            [(1, 1), (0, 0)] * 6 + [(1, 0), (0, 1)] * 5,
            "no better than chance, since luck could give that much",
        ),
    ],
)
def test_what_the_labels_come_to(pairs, ending):
    assert words.standing(agreement_of(pairs)).endswith(ending)


def test_which_error_is_lenient_follows_the_metrics_direction():
    result = labelled([(0, 1), (0, 0), (1, 1)])
    labels = {each.key: each for each in result.judges.metrics["correct"].labels.values()}
    result.card.metrics = {"correct": MetricOptions(better="lower")}
    agreement = agreements(result.card, result.card.rows, labels)["correct"]
    assert words.errors(agreement) == [
        ("Too lenient, it passes 0 of 1 that labels fail", []),
        ("Too harsh, it fails 1 of 2 that labels pass", ["c0"]),
    ]


def test_a_wider_scale_has_no_pass_or_fail():
    lenient, _ = words.errors(agreement_of([(2, 4), (5, 5)]))
    assert lenient == ("Too lenient, it scores 1 of 2 better than the label", ["c0"])


@pytest.mark.parametrize(
    "change",
    [
        {"output": "other"},
        {"case": "edited"},
        {"output_extras": "1"},
        {"key_order": "1"},
        {"output_digest": "1"},
    ],
)
def test_a_label_counts_only_for_what_was_seen(change):
    label = label_for(judged_row("a", 1), 1)
    agreement = suite_with([judged_row("a", 1, **change)], [label]).judges.metrics["correct"]
    assert (agreement.n, agreement.outdated, agreement.label_next) == (0, ["a"], ["a"])
    assert suite_with([judged_row("a", 0, recordings=["new"])], [label]).judges.metrics["correct"].n == 1


def test_the_digest_that_files_hold_stays_as_it_is():
    assert seen_in(judged_row("a", 1)) == "c5e026abeca63362"


def test_a_metric_whose_labels_are_of_other_cases_still_has_labels():
    result = suite_with([judged_row("a", 1)], [label_for(judged_row("gone", 1), 1)])
    assert "none of its labels counts here" in views(result)[0]


def test_a_label_waits_for_a_judge_that_failed():
    row = judged_row("a", 0, scores={}, failed=["correct"])
    agreement = suite_with([row], [label_for(row, 1)]).judges.metrics["correct"]
    assert (agreement.n, agreement.waiting, agreement.label_next) == (0, ["a"], [])


def test_the_next_cases_even_out_the_judges_grades():
    upcoming = agreement_of([(1, 1)] * 2 + [(None, 0)] * 2 + [(None, 1)] * 30).label_next
    assert (set(upcoming[:2]), len(upcoming)) == ({"c2", "c3"}, 10)


def views(result):
    run = receipts.receipt(result)
    return [terminal.render(run), markdown.render(run), case_details(result, result.card.rows[0])]


@pytest.mark.parametrize("is_green", [True, False])
def test_every_view_has_kappa_both_errors_and_the_cases(is_green):
    result = labelled(MIXED)
    if not is_green:
        result.comparison.differs = ["outputs"]
    for text in (view.replace("`", "") for view in views(result)):
        assert (
            "correct agrees with 7 of 10 labels, kappa 0.35: too few labels to tell it from chance." in text
        )
        assert "it passes 2 of 4 that labels fail: c7, c8" in text
        assert "it fails 1 of 6 that labels pass: c9" in text
        assert "Label next: c11, c10" in text
        assert 'harness label demo c11 --metric correct --score "..."' in text


def test_json_has_agreement_only_for_a_metric_with_labels():
    run = check_json(receipts.receipt(labelled(MIXED), labelled([(None, 1)])))
    checked, unchecked = (suite["metrics"] for suite in json.loads(json.dumps(run))["suites"])
    agreement = checked["correct"]["agreement"]
    assert (agreement["n"], agreement["disagree"]) == (10, ["c7", "c8", "c9"])
    assert agreement["kappa"] == pytest.approx(8 / 23)
    assert "agreement" not in checked["words"] | unchecked["correct"]
    assert unchecked["correct"]["label_next"] == ["c0"]


def test_an_unchecked_judge_keeps_the_green_line_one_line():
    [line] = views(labelled([(None, 1)]))[0].splitlines()
    assert line.endswith("correct is unchecked: it has no labels (`harness label`; start with c0).")


def test_a_models_labels_are_never_called_a_persons():
    for text in views(labelled([(1, 0), (0, 1)], model="big-1")):
        assert "0 of 2 model-labelled cases" in text
        assert "person" not in text


def test_a_case_id_stays_text_in_the_command():
    result = suite_with([judged_row("-a; $(rm x)", 1)], [])
    command = words.label_command(result, "correct")
    assert command == """harness label --metric correct --score "..." -- demo '-a; $(rm x)'"""
