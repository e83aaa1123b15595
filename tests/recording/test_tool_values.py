"""What a recorded function returns or raises comes back as it was."""

import enum
import json
import sqlite3
import subprocess
import sys
import urllib.error
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import httpx
import pydantic
import pytest

from harness.intercept.tools.values import CannotKeep, from_data, to_data
from harness.intercept.tools.wire import encoded
from harness.wire.json_body import parse_json


class State(enum.StrEnum):
    PAID = "paid"


class Line(NamedTuple):
    sku: str
    count: int


@dataclass(frozen=True, slots=True)
class Price:
    cents: int


@dataclass
class Order:
    price: Price

    def __post_init__(self):
        self.price = Price(self.price.cents + 1)


class Customer(pydantic.BaseModel, extra="allow"):
    orders: tuple[Order, ...]
    note: object = None


class NotFound(LookupError):
    def __init__(self, table, *, key):
        super().__init__(f"{key} is not in {table}")
        self.key = key


def used(name):
    raise RuntimeError(name)


def again(value):
    return from_data(parse_json(encoded([to_data(value)]))[0], used)


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 1, 1.0, 10**30, float("inf"), "é\udcff", b"\xff\x00", bytearray(b"a")],
        [(1, [2, (3,)]), {1, 2}, frozenset("a"), deque([1])],
        [{"b": 1, "a": 2}, {1: "a", (2,): "b"}, {"$type": "tuple"}, OrderedDict(a=1), Counter("aab")],
        [
            date(2026, 1, 2),
            time(3, 4),
            timedelta(-1, 5),
            datetime(2026, 1, 2),
            datetime(2026, 1, 2, tzinfo=UTC),
        ],
        datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
        [Decimal("1.10"), UUID(int=5), Path("a/b"), State.PAID, Line("a", 2), SimpleNamespace(a=(1,))],
        Customer(orders=(Order(Price(1)),), more=Decimal(2)),
    ],
)
def test_a_value_keeps_its_types(value):
    assert (again(value), repr(again(value))) == (value, repr(value))


def test_a_finished_process_is_kept():
    done = subprocess.CompletedProcess(["ls"], 1, b"out", None)
    assert (type(again(done)), vars(again(done))) == (type(done), vars(done))


@pytest.mark.parametrize(
    "error",
    [
        KeyError("a"),
        NotFound("orders", key=7),
        FileNotFoundError(2, "No such file", "a.txt"),
        ConnectionError("down"),
        subprocess.CalledProcessError(2, ["ls"], b"out", b"err"),
        subprocess.TimeoutExpired("ls", 1.5),
        sqlite3.OperationalError("no such table"),
        json.JSONDecodeError("Expecting value", "x", 0),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid"),
        urllib.error.URLError(OSError(5, "broken")),
        ExceptionGroup("two", [KeyError(1), ValueError()]),
        SystemExit(3),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_keeps_its_type_words_and_attributes(error):
    def facts(each):
        return type(each), str(each), repr([each.args, vars(each), getattr(each, "errno", None)])

    assert facts(again(error)) == facts(error)


def test_using_what_an_error_has_lost_is_reported():
    error = again(httpx.HTTPStatusError("gone", request=None, response=httpx.Response(404)))
    assert (type(error), str(error)) == (httpx.HTTPStatusError, "gone")
    with pytest.raises(RuntimeError, match="httpx:Response"):
        error.response.status_code  # noqa: B018


def test_an_error_of_a_module_that_is_not_imported_has_a_stand_in():
    error = from_data(to_data(NotFound("orders", key=7)) | {"$type": "this:Gone"}, used)
    assert (type(error).__name__, str(error), error.key) == ("Gone", "7 is not in orders", 7)
    assert isinstance(error, LookupError)
    assert "this" not in sys.modules


@pytest.mark.parametrize("name", ["os:getcwd", "subprocess:Popen", "this:Zen", "builtins:int"])
def test_a_recording_can_name_only_a_loaded_class_that_holds_data(name):
    with pytest.raises(CannotKeep, match=name):
        from_data({"$type": name, "fields": {}}, used)


def test_a_value_that_holds_itself_cannot_be_kept():
    (value := []).append(value)
    with pytest.raises(CannotKeep, match="itself"):
        to_data(value)
