import dataclasses
import datetime
import json
from collections import OrderedDict

import pydantic
import pytest

from harness.errors import UsageError
from harness.metrics import exact_match
from harness.suites.case import Case
from harness.suites.outputs.plain import as_text, key_orders, plain, plain_output


class Model(pydantic.BaseModel):
    tags: set[str]


@dataclasses.dataclass
class Record:
    model: Model
    day: datetime.date


def test_objects_become_their_fields():
    value = Record(Model(tags={"b", "a"}), datetime.date(2026, 1, 2))
    assert plain(value) == {"day": "2026-01-02", "model": {"tags": ["a", "b"]}}


def test_different_values_stay_different_and_can_be_written():
    values = [
        1,
        True,
        1.0,
        "1",
        None,
        float("nan"),
        float("inf"),
        "nan",
        {1: 0},
        {"1": 0},
        {2: 0},
        b"a",
        b"b",
        "\ud83d",
    ]
    texts = [as_text(plain(value)) for value in values]
    assert len(set(texts)) == len(values)
    assert [json.loads(text.encode()) for text in texts] == [plain(value) for value in values]


def test_the_order_of_a_sum_does_not_show():
    assert 0.1 + 0.2 + 0.3 != 0.3 + 0.2 + 0.1
    assert plain(0.1 + 0.2 + 0.3) == plain(0.3 + 0.2 + 0.1) != plain(0.6000001)


@pytest.mark.parametrize(
    "wrap", [lambda x: x, lambda x: [{"deep": (x,)}], lambda x: Record(x, None), lambda x: iter([x])]
)
def test_an_ordered_dicts_order_is_kept_beside_the_same_data(wrap):
    forward, backward, unordered = (
        plain_output(wrap(value))[0]
        for value in (OrderedDict(a=1, b=2), OrderedDict(b=2, a=1), {"b": 2, "a": 1})
    )
    assert json.dumps(forward) == json.dumps(backward) == json.dumps(unordered)
    assert [list(key_orders(data)) for data in (forward, backward, unordered)] == [
        [["a", "b"]],
        [["b", "a"]],
        [],
    ]


def test_the_order_of_a_plain_dict_does_not_show_through_its_ordered_values():
    items = [("x", OrderedDict(a=1, b=2)), ("y", OrderedDict(d=1, c=2))]
    one, other = (list(key_orders(plain_output(dict(pairs))[0])) for pairs in (items, items[::-1]))
    assert one == other


def test_exact_match_ignores_the_order_of_keys():
    assert exact_match.function(Case("a", "", expected=OrderedDict(a=1, b=2)), OrderedDict(b=2, a=1))


def test_what_cannot_be_compared_is_refused():
    loop = []
    loop.append(loop)
    for value in (object(), loop, lambda: None):
        with pytest.raises(UsageError):
            plain(value)
