import math
import random
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from harness.decide.statistics import MIN_PAIRS, Interval, paired, paired_aggregate
from harness.metrics.classification import micro_f1, micro_precision
from harness.suites.metric import Score

HIT, FALSE_ALARM, MISS, REJECTED = (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)


def flips(up, down, n):
    same = [1.0] * (n - up - down)
    return [0.0] * up + [1.0] * down + same, [1.0] * up + [0.0] * down + same


def noisy(n):
    generator = random.Random(1)
    before = [generator.gauss(5, 2) for _ in range(n)]
    return before, [value + generator.gauss(0.3, 1) for value in before]


def test_pass_or_fail_scores_give_the_bonett_price_interval():
    up, down = (7 + 1) / 32, (2 + 1) / 32
    margin = stats.norm.ppf(0.98) * math.sqrt((up + down - (up - down) ** 2) / 32)
    interval = paired(*flips(7, 2, 30))
    assert (interval.n, interval.delta) == (30, pytest.approx(5 / 30))
    assert (interval.low, interval.high) == pytest.approx((up - down - margin, up - down + margin))


@pytest.mark.parametrize(("n", "tolerance"), [(20, 0.15), (100, 0.06), (2000, 0.01)])
def test_it_agrees_with_scipys_paired_t_interval(n, tolerance):
    before, after = noisy(n)
    low, high = stats.ttest_rel(after, before).confidence_interval(0.96)
    interval = paired(before, after)
    assert (interval.low, interval.high) == pytest.approx((low, high), abs=tolerance * (high - low))


@pytest.mark.parametrize("n", [10, 20, 50])
@pytest.mark.parametrize(("up", "down"), [(0.1, 0.1), (0.3, 0.05), (0.02, 0.4), (0.9, 0.0)])
def test_exact_coverage_on_few_pass_or_fail_cases(n, up, down):
    outcomes = [(u, d, n - u - d) for u in range(n + 1) for d in range(n + 1 - u) if u or d]
    chances = stats.multinomial.pmf(outcomes, n, [up, down, 1 - up - down])
    intervals = [paired(*flips(u, d, n)) for u, d, _ in outcomes]
    covered = [each.low <= up - down <= each.high for each in intervals]
    assert chances[covered].sum() / chances.sum() > 0.92


def test_one_flip_is_not_significant_and_many_are():
    assert paired(*flips(1, 0, 10)).low < 0
    interval = paired(*flips(10, 0, 10))
    assert 0 < interval.low < interval.delta == interval.high == 1


@pytest.mark.parametrize("interval", [paired, lambda before, after: paired_aggregate(before, after, fmean)])
def test_edges(interval):
    few = MIN_PAIRS - 1
    assert interval([], []) == Interval(0, None, None, None)
    assert interval([0.0] * few, [1.0] * few) == Interval(few, 1.0, None, None)
    assert interval([0.5] * MIN_PAIRS, [0.5] * MIN_PAIRS) == Interval(MIN_PAIRS, 0.0, 0.0, 0.0)
    assert interval([0] * 20, [50] * 20).low > 1
    with pytest.raises(ValueError, match="shorter"):
        interval([1.0, 1.0], [1.0])


@pytest.mark.parametrize("scores", [flips(5, 1, 20), noisy(40)])
def test_resampling_a_mean_gives_the_closed_form(scores):
    exact, resampled = paired(*scores), paired_aggregate(*scores, fmean)
    assert resampled.delta == pytest.approx(exact.delta)
    tolerance = 0.03 * (exact.high - exact.low)
    assert (resampled.low, resampled.high) == pytest.approx((exact.low, exact.high), abs=tolerance)
    assert resampled == paired_aggregate(*scores, fmean)


def test_f1_agrees_with_scipys_bootstrap():
    moves = [(HIT, HIT)] * 90 + [(MISS, HIT)] * 40 + [(HIT, MISS)] * 15 + [(REJECTED, FALSE_ALARM)] * 20
    moves += [(REJECTED, REJECTED)] * 135
    before, after = ([Score(0, move[side]) for move in moves] for side in (0, 1))

    def difference(picked):
        totals = np.array(moves)[picked].sum(axis=0)
        old, new = 2 * totals[:, 0] / (totals[:, 0] + totals.sum(axis=1))
        return new - old

    everything = np.arange(len(moves))
    low, high = stats.bootstrap((everything,), difference, n_resamples=1500, rng=0).confidence_interval
    interval = paired_aggregate(before, after, micro_f1)
    assert interval.delta == pytest.approx(difference(everything))
    assert (interval.low, interval.high) == pytest.approx((low, high), abs=0.08 * (high - low))


def test_a_move_in_the_counts_alone_is_a_move():
    rest = [Score(0, FALSE_ALARM), *[Score(1, HIT)] * 8]
    interval = paired_aggregate([Score(1, MISS), *rest], [Score(1, HIT), *rest], micro_precision)
    assert interval.low < 0 < interval.delta < interval.high


def test_an_aggregate_may_be_undefined():
    nothing = [Score(1, REJECTED)] * 9
    hit, false_alarm = [Score(1, HIT), *nothing], [Score(0, FALSE_ALARM), *nothing]
    assert paired_aggregate([nothing[0], *nothing], hit, micro_precision) == Interval(10, None, None, None)
    interval = paired_aggregate(false_alarm, hit, micro_precision)  # undefined in some resamples only
    assert interval.low < 0 < interval.delta == 1


def test_a_large_suite_is_resampled_fewer_times_and_stays_right():
    sizes = []

    def mean(scores):
        sizes.append(len(scores))
        return fmean(scores)

    scores = flips(300, 100, 100_000)
    exact, resampled = paired(*scores), paired_aggregate(*scores, mean)
    assert sum(sizes) < 5_000_000
    assert resampled.high - resampled.low == pytest.approx(exact.high - exact.low, rel=0.5)
