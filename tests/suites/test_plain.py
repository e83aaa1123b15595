import dataclasses
import datetime
import json

import pydantic
import pytest

from harness.errors import UsageError
from harness.suites.plain import as_text, plain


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


def test_what_cannot_be_compared_is_refused():
    loop = []
    loop.append(loop)
    for value in (object(), loop, lambda: None):
        with pytest.raises(UsageError):
            plain(value)
