"""The interval of one run's figure."""

import math
import random

import pytest
from scipy import stats

from harness.decide.statistics import counted_interval, mean_interval
from harness.metrics.classification import micro_f1, micro_precision, micro_recall
from harness.suites.metric import Score

# Each is a way to draw a score, the true mean, and whether scores lie in 0..1.
MEANS = {
    "a coin": (lambda r: float(r.random() < 0.5), 0.5, True),
    "rare failures": (lambda r: float(r.random() < 0.9), 0.9, True),
    "a judge's grades": (lambda r: r.choices([0, 0.25, 0.5, 0.75, 1], [1, 1, 2, 6, 10])[0], 0.7875, True),
    "high, with rare zeros": (lambda r: r.uniform(0.9, 1) * (r.random() < 0.95), 0.9025, True),
    "a long tail": (lambda r: r.lognormvariate(3, 1), math.exp(3.5), False),
}


def one_label(generator):
    return Score(0, generator.choices([(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)], [27, 6, 3, 64])[0])


def many_labels(generator):
    """A case's labels go right or wrong together, so they are not so many trials."""
    return Score(0, generator.choices([(9, 0, 0), (0, 8, 4)], [3, 1])[0])


def share_covered(draw, interval, truth, n, runs):
    generator = random.Random(1)
    found = [ends for _ in range(runs) if (ends := interval([draw(generator) for _ in range(n)]))]
    return sum(low <= truth <= high for low, high in found) / len(found)


@pytest.mark.parametrize("passed", [0, 13, 20])
def test_pass_or_fail_scores_give_wilsons_interval(passed):
    wilson = stats.binomtest(passed, 20).proportion_ci(method="wilson")
    scores = [1.0] * passed + [0.0] * (20 - passed)
    assert mean_interval(scores, is_fraction=True) == pytest.approx(tuple(wilson))


@pytest.mark.parametrize("n", [10, 30, 100])
@pytest.mark.parametrize("kind", MEANS)
def test_a_means_interval_holds_the_truth(kind, n):
    draw, truth, is_fraction = MEANS[kind]
    assert share_covered(draw, lambda s: mean_interval(s, is_fraction=is_fraction), truth, n, 400) > 0.9


@pytest.mark.parametrize(
    ("draw", "aggregate", "truth"),
    [
        (one_label, micro_f1, 54 / 63),
        (one_label, micro_recall, 27 / 30),
        (many_labels, micro_precision, 27 / 35),
    ],
)
def test_an_aggregates_interval_holds_the_truth(draw, aggregate, truth):
    assert share_covered(draw, lambda scores: counted_interval(scores, aggregate), truth, 30, 100) > 0.9


@pytest.mark.parametrize("is_fraction", [True, False])
def test_on_many_graded_scores_it_is_about_as_narrow_as_students(is_fraction):
    generator = random.Random(1)
    scores = [generator.betavariate(4, 2) for _ in range(1000)]
    student = stats.ttest_1samp(scores, 0).confidence_interval()
    assert mean_interval(scores, is_fraction=is_fraction) == pytest.approx(tuple(student), abs=0.002)


def test_a_perfect_f1_on_few_cases_is_not_certain():
    low, high = counted_interval([Score(1, (1, 0, 0))] * 10, micro_f1)
    assert 0.5 < low < 0.8
    assert high == 1


def test_four_cases_give_no_interval():
    assert mean_interval([1.0] * 4, is_fraction=True) is None
    assert counted_interval([Score(1, (1, 0, 0))] * 4, micro_f1) is None
