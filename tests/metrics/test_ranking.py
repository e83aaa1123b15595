import json
from statistics import fmean
from types import SimpleNamespace

import pytest

from harness import metrics
from harness.errors import UsageError
from harness.suites.case import Case

CASE = Case(
    expected={
        "relevant": ["a", "b", "c", "d", 5],
        "unwanted": ["x"],
        "needles": ["a", "n", "m", "o"],
        "lookalikes": ["x", "y"],
        "clusters": {"flood": ["a", "x"], "vote": ["q"], "unlabelled": []},
    }
)
AT_K = [
    metrics.recall_at,
    metrics.unwanted_rate,
    metrics.needle_recall,
    metrics.lookalike_rate,
    metrics.cluster_delivery,
]


@pytest.fixture
def kept(monkeypatch):
    stages = {}
    monkeypatch.setattr("harness.suites.running.notes", lambda: SimpleNamespace(kept=stages))
    return stages


def test_each_metric_on_one_ranking():
    ready = [factory(3) for factory in AT_K]
    assert {each.name: (each(CASE, ["a", "x", "5", "q", "b"]), each.better) for each in ready} == {
        "recall_at_3": (2 / 3, "higher"),
        "unwanted_rate_at_3": (1 / 3, "lower"),
        "needle_recall_at_3": (1 / 4, "higher"),
        "lookalike_rate_at_3": (1 / 2, "lower"),
        "cluster_delivery_at_3": (1 / 2, "higher"),
    }


def test_a_repeat_takes_a_place_and_counts_once():
    assert metrics.recall_at(2)(CASE, ["a", "a", "b"]) == 1 / 2
    assert metrics.unwanted_rate(9)(CASE, ["a", "a", "a", "x"]) == 1 / 2


def test_an_empty_ranking_finds_nothing_and_earns_no_unwanted_rate():
    assert metrics.recall_at(3)(CASE, []) == 0
    assert metrics.unwanted_rate(3)(CASE, []) is None


@pytest.mark.parametrize("factory", AT_K)
@pytest.mark.parametrize("expected", [None, {}])
def test_without_labels_it_does_not_apply(factory, expected):
    assert factory(3)(Case(expected=expected), ["a"]) is None


def test_other_places_for_labels():
    assert metrics.recall_at(3)(Case(expected=["a", "b"]), ["a"]) == 1 / 2
    assert metrics.recall_at(3, of=lambda case: case.extra["gold"])(Case(extra={"gold": {"a"}}), ["a"]) == 1
    assert metrics.recall_at(3, of="lookalikes")(CASE, ["y"]) == 1 / 2


@pytest.mark.parametrize(
    ("factory", "expected", "output"),
    [
        *[
            (metrics.recall_at, ["a"], output)
            for output in ("a", None, {"a"}, {"a": 1}, [{"id": "a"}], [None])
        ],
        (metrics.recall_at, "a,b", ["a"]),
        (metrics.unwanted_rate, ["a"], ["a"]),
        (metrics.cluster_delivery, {"clusters": ["a"]}, ["a"]),
        (metrics.cluster_delivery, {"clusters": {"flood": "a"}}, ["a"]),
    ],
)
def test_a_wrong_shape_is_an_error(factory, expected, output):
    with pytest.raises(TypeError, match="must be"):
        factory(3)(Case(expected=expected), output)


@pytest.mark.parametrize("arguments", [(0,), ("3",), (True,), (3, ["a"])])
def test_bad_arguments(arguments):
    with pytest.raises(UsageError, match="recall_at"):
        metrics.recall_at(*arguments)


def test_reached(kept):
    kept["scorer"] = ["a", "5", "z"]
    assert metrics.reached("scorer")(CASE, None) == 2 / 5
    with pytest.raises(LookupError, match=r"No stage 'scorrer'.*noted: 'scorer'"):
        metrics.reached("scorrer")(CASE, None)


def test_the_published_figures_of_a_real_feed(corpus, kept):
    runs = json.loads((corpus / "ranking-runs.json").read_text(encoding="utf-8"))["runs"]
    assert [len(run["fixtures"]) for run in runs] == [10, 10]
    published = [
        "capped_recall",
        "unwanted_rate",
        "needle_recall",
        "lookalike_rate",
        "world_critical_delivery",
    ]
    for run in runs:
        ready = {name: factory(run["k"]) for name, factory in zip(published, AT_K, strict=True)}
        ready["reached_scorer"] = metrics.reached("scorer")
        rows = []
        for reader in run["fixtures"]:
            kept["scorer"] = reader["reached_scorer"]
            case = Case(expected=reader | {"clusters": run["world_critical_clusters"]})
            rows.append({name: round(each(case, reader["delivered"]), 4) for name, each in ready.items()})
            assert rows[-1] == reader["expected"]
        for name in ready:
            assert round(fmean(row[name] for row in rows), 4) == run["expected"][name]
