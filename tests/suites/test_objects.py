"""An output is kept with no loss: by its data, or else by a digest of what that leaves out."""

import dataclasses
import enum
import functools
import random
import threading
import uuid
from collections import namedtuple

import numpy as np
import pandas as pd
import pydantic
import pytest

from harness.baselines.rows import row_changes, unchecked_in
from harness.suites.case import Case
from harness.suites.outputs.plain import plain_output
from harness.suites.result_builder import ResultBuilder
from harness.suites.results.scorecard import Scorecard
from tests.support.in_process import running

FRAME = pd.DataFrame({"name": ["tea", "rain"], "score": [1, 2]})
Approve, Reject = namedtuple("Approve", "order"), namedtuple("Reject", "order")
Verdict, Trouble = enum.Enum("Verdict", "GOOD"), enum.Enum("Trouble", "TIMEOUT")


class Ranking:
    def __init__(self, *rows):
        self._rows, self._lock, self._itself = rows, threading.Lock(), [self]

    def to_dict(self):
        return dict(self._rows)


class Report:
    def __init__(self, held):
        self.held = held

    def to_dict(self):
        return {}


@dataclasses.dataclass
class Node:
    links: object


class Timed(pydantic.BaseModel):
    score: int = 1
    _began: float = pydantic.PrivateAttr(default_factory=random.random)


class Ranked(list):
    def __init__(self, confidence):
        self.confidence = confidence


@dataclasses.dataclass
class Total:
    def __init__(self, number):
        self.number = number

    @functools.cached_property
    def double(self):
        return 2 * self.number


class Slotted:
    __slots__ = ("__dict__", "score")

    def __init__(self, score):
        self.score, self.name = score, "a"


@pytest.fixture
def row_of(tmp_path):
    def row_of(output):
        with running(tmp_path) as run:
            samples = run.samples(lambda case: output)
            suite = dataclasses.make_dataclass("Suite", ["samples", "metrics"])(1, [])
            return ResultBuilder(suite, samples, run.scope).row(Case("a"), "digest")

    return row_of


def repeated(*scores):
    return pd.DataFrame({"score": scores}, index=["a"] * len(scores))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (FRAME, FRAME.sort_values("score", ascending=False)),
        ({"deep": [FRAME]}, {"deep": [FRAME[::-1]]}),
        (FRAME, FRAME[["score", "name"]]),
        (FRAME, FRAME.rename_axis("id")),
        (FRAME[[]], FRAME[[]][:1]),
        (repeated(1, 2), repeated(3, 2)),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), pd.DataFrame([[3, 2]], columns=["a", "a"])),
        (FRAME.score, FRAME.score[::-1]),
        (FRAME.score, FRAME.score.rename("cost")),
        (repeated(1, 2).score, repeated(3, 2).score),
        (np.zeros((0, 2)), np.zeros((0, 3))),
        (np.zeros(1, dtype=[("low", int), ("high", int)]), np.zeros(1, dtype=[("high", int), ("low", int)])),
        (Ranking(("a", 1), ("b", 2)), Ranking(("b", 2), ("a", 1))),
        (Ranking(("a", 1), ("a", 2)), Ranking(("a", 3), ("a", 2))),
        (Report(FRAME), Report(FRAME[::-1])),
        (Report({"deep": [FRAME.score]}), Report({"deep": [FRAME.score[::-1]]})),
        (Report(FRAME), Report(FRAME.assign(score=0))),
        (Report(FRAME.index), Report(FRAME.index[::-1])),
        (Report(Report(FRAME)), Report(Report(FRAME[::-1]))),
        (Report([Node(1), Node(2)]), Report([Node(2), Node(1)])),
        (Report(Timed(score=1)), Report(Timed(score=2))),
        (Approve(7), Reject(7)),
        (Verdict.GOOD, Trouble.TIMEOUT),
        (Verdict.GOOD, 1),
        (Ranked(0.9), Ranked(0.1)),
        (Total(1), Total(2)),
        (Slotted(1), Slotted(2)),
    ],
)
def test_different_outputs_are_a_change(row_of, one, other):
    assert row_of(one).status == "scored"
    assert row_of(one) == row_of(one)
    assert [kind for kind, _ in row_changes(row_of(one), row_of(other))] == ["outputs"]


def test_what_only_varies_is_no_change(row_of):
    read = Total(1)
    assert read.double == 2
    assert row_of([read, Ranking(("a", 1))]) == row_of([Total(1), Ranking(("a", 1))])
    assert row_of([Timed(), Report(Timed())]) == row_of([Timed(), Report(Timed())])


def test_a_held_graph_is_not_walked_along_every_path(row_of):
    nodes = [Node([]) for _ in range(20)]
    for node in nodes:
        node.links += nodes
    assert row_of(Report(nodes[0])).status == "scored"


@pytest.mark.parametrize("output", [np.arange(3), np.float32(1), uuid.UUID(int=1), pd.Timestamp(0)])
def test_most_objects_hold_nothing_beyond_their_data(output):
    assert plain_output(output)[1] == []


def test_a_baseline_from_before_orders_were_kept_is_the_same_and_says_what_it_lacks(row_of):
    now = row_of(FRAME)
    data = {"<type>": "DataFrame", "name": {"<0>": "tea", "<1>": "rain"}, "score": {"<0>": 1, "<1>": 2}}
    stored = now.model_copy(update={"output": data, "output_extras": ""})
    [before] = Scorecard(name="demo", source="", metrics={}, diagnosis=3, rows=[stored]).rows
    assert list(row_changes(before, now)) == []
    assert "a table's order" in next(unchecked_in(before, now))
