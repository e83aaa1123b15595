import pytest

from harness import metrics
from harness.errors import UsageError
from harness.metrics.classification import AGGREGATES
from harness.suites.case import Case


def figure(metric, pairs):
    return metric.aggregate([metric(Case(expected=expected), output) for expected, output in pairs])


def test_single_labels_are_counted_over_the_suite():
    pairs = [("spam", "spam")] * 3 + [("ham", "spam")] + [("spam", "ham")] * 2 + [("ham", "news")] * 4
    assert figure(metrics.precision("spam"), pairs) == 3 / 4
    assert figure(metrics.recall("spam"), pairs) == 3 / 5
    assert figure(metrics.f1("spam"), pairs) == 6 / 9


def test_collections_are_counted_by_label():
    case = Case(expected=["a", "b", "c", 7])
    score = metrics.f1()(case, ("a", "a", "7", "z"))
    assert (score, score.counts) == (4 / 7, (2, 1, 2))
    assert metrics.f1("b")(case, {"a"}).counts == (0, 0, 1)


def test_a_true_negative_stays_paired_and_adds_nothing():
    score = metrics.precision()(Case(expected=False), False)
    assert (score, score.counts) == (1, (0, 0, 0))
    assert [aggregate([score]) for aggregate in AGGREGATES.values()] == [None] * 3


def test_an_unlabelled_case_does_not_apply():
    assert metrics.recall()(Case(), True) is None


@pytest.mark.parametrize(
    ("positive", "expected", "output"),
    [
        (True, "true", True),
        (True, True, "yes"),
        (True, True, 0.8),
        (True, False, None),
        (1, "1", 1),
        ("a", "a", ["a"]),
        (True, ["a"], "a"),
        (True, ["a"], [{"label": "a"}]),
    ],
)
def test_labels_that_could_never_match_are_an_error(positive, expected, output):
    with pytest.raises(TypeError, match="must be"):
        metrics.f1(positive)(Case(expected=expected), output)


def test_names():
    assert [metrics.f1().name, metrics.recall("spam").name] == ["f1", "recall_spam"]
    assert list(AGGREGATES) == ["micro_precision", "micro_recall", "micro_f1"]
    with pytest.raises(UsageError, match="one class"):
        metrics.f1(["a", "b"])
