"""Score precision, recall and F1 over the whole suite (micro-averaged).

Each labelled case carries its true positives, false positives and false negatives, even when all are
zero: leaving a true negative out would hide a mended false positive from the paired difference.
"""

import math
from itertools import chain
from typing import Any

from harness.errors import UsageError
from harness.metrics.checks import wrong_shape
from harness.suites.case import Case
from harness.suites.metric import Aggregate, Metric, Score, metric
from harness.suites.outputs.plain import plain

_LABEL = str | int | float


def precision(positive: Any = True) -> Metric:
    """Return a metric: the share of predicted positives that are true."""
    return _counting("precision", positive, micro_precision)


def recall(positive: Any = True) -> Metric:
    """Return a metric: the share of actual positives that were predicted."""
    return _counting("recall", positive, micro_recall)


def f1(positive: Any = True) -> Metric:
    """Return a metric: the harmonic mean of precision and recall."""
    return _counting("f1", positive, micro_f1)


def micro_precision(scores: list[Score]) -> float | None:
    """Return the precision of the cases' summed counts, or None with nothing to count."""
    hits, false_alarms, _ = _totals(scores)
    return _share(hits, false_alarms)


def micro_recall(scores: list[Score]) -> float | None:
    """Return the recall of the cases' summed counts, or None with nothing to count."""
    hits, _, misses = _totals(scores)
    return _share(hits, misses)


def micro_f1(scores: list[Score]) -> float | None:
    """Return the F1 of the cases' summed counts, or None with nothing to count."""
    hits, false_alarms, misses = _totals(scores)
    return _share(2 * hits, false_alarms + misses)


AGGREGATES: dict[str, Aggregate] = {each.__name__: each for each in (micro_precision, micro_recall, micro_f1)}


def _totals(scores: list[Score]) -> list[float]:
    counts = list(chain.from_iterable([score.counts for score in scores]))
    return [math.fsum(counts[column::3]) for column in range(3)]


def _share(right: float, wrong: float) -> float | None:
    return right / (right + wrong) if right + wrong else None


def _counting(name: str, positive: Any, aggregate: Aggregate) -> Metric:
    if isinstance(positive, Case) or not isinstance(label := plain(positive), _LABEL):
        raise UsageError(f'metrics.{name} needs one class, as in {name}(positive="spam").')

    def score(case: Case, output: Any) -> Score | None:
        if case.expected is None:
            return None
        called, true = _positives(plain(output), plain(case.expected), label)
        counts = len(called & true), len(called - true), len(true - called)
        own = aggregate([Score(0, counts)])
        return Score(1.0 if own is None else own, counts)  # with nothing to count, nothing was wrong

    return metric(score, name=name if label is True else f"{name}_{label}", aggregate=aggregate)


def _positives(output: Any, expected: Any, positive: Any) -> tuple[set[Any], set[Any]]:
    if isinstance(expected, list):
        called, true = _labels("The output", output), _labels("case.expected", expected)
        if positive is True:
            return called, true
        return called & {str(positive)}, true & {str(positive)}
    for what, label in (("case.expected", expected), ("The output", output)):
        # "true" from a CSV file never equals True, and would make every case a silent negative.
        comparable = isinstance(label, _LABEL) and isinstance(label, str) == isinstance(positive, str)
        if not comparable or (isinstance(positive, bool) and label not in (True, False)):
            raise wrong_shape(what, label, f"one class of the same kind as positive={positive!r}")
    return {output} & {positive}, {expected} & {positive}


def _labels(what: str, value: Any) -> set[str]:
    if not isinstance(value, list) or not all(isinstance(label, _LABEL) for label in value):
        raise wrong_shape(what, value, "a collection of classes, each text or a number")
    return set(map(str, value))
