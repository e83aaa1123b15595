from types import SimpleNamespace

import pytest

from harness.diagnose.align import align
from harness.errors import AlignError


def test_by_position():
    aligned = align("ab", [1, 2])
    assert dict(aligned) == {"a": 1, "b": 2}
    assert aligned.problem is None


@pytest.mark.parametrize(
    ("verdicts", "by", "cause"),
    [
        ([1], None, "count_mismatch"),
        ([1, 2, 3], None, "count_mismatch"),
        (None, None, "invalid_fields"),
        ("ab", None, "invalid_fields"),
        ([], "id", "id_mismatch"),
        ([1, 2], "id", "id_mismatch"),
        ([{"id": 9}, {"score": 1}], "id", "id_mismatch"),
    ],
)
def test_refuses(verdicts, by, cause):
    with pytest.raises(AlignError) as caught:
        align([1, 2], verdicts, by=by)
    assert caught.value.cause == cause


def test_by_id_keeps_the_good_and_reports_the_rest():
    items = [SimpleNamespace(id=n) for n in (1, 2, 3, 4)]
    verdicts = [{"id": id, "v": v} for id, v in [("3", 0), (3, 0), (1, 5), (2, 0), (2, 1), (9, 0)]]
    aligned = align(items, verdicts, by="id")
    assert [(item.id, verdict["v"]) for item, verdict in aligned] == [(1, 5), (3, 0)]
    assert aligned.problem == "missing ids: 4; unknown ids: 9; duplicate ids: 2, 3"
    assert aligned["1"]["v"] == 5
    assert 2 not in aligned
    assert aligned.get(2) is None


def test_by_mapping_or_function():
    assert align([{"id": 1}, {"id": 2}], {"2": "b", "1": "a"}).verdicts == ["a", "b"]
    assert align([1, 2], [(2, "b"), None], by=lambda pair: pair[0]).pairs == [(2, (2, "b"))]
    assert len(align([], [], by="id")) == 0


@pytest.mark.parametrize("items", [[1, "1"], [{"name": 1}]])
def test_bad_items_are_not_the_models_fault(items):
    with pytest.raises(ValueError, match="align") as caught:
        align(items, [{"id": 1}], by="id")
    assert not isinstance(caught.value, AlignError)
