"""Any output as JSON-like data that is the same on every replay, and that keeps different values apart."""

import dataclasses
import hashlib
import json
import math
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel, RootModel

from harness.errors import UsageError
from harness.suites.iterators import read_all

MOST_DEPTH = 100
_SIGNIFICANT_DIGITS = 12  # of a float's 15 to 17: the rest depends on the order of a sum

as_text = json.JSONEncoder(ensure_ascii=False, sort_keys=True, allow_nan=False).encode


class _Ordered(dict[str, Any]):
    """An `OrderedDict` as plain data: sorted like any dict, with its own order beside it."""

    order: list[str]


def digest(value: Any) -> str:
    """Return a short digest of plain data."""
    return hashlib.sha256(as_text(value).encode()).hexdigest()[:16]


def steady(number: float) -> float:
    """Return a float without the digits that depend on the order of a sum."""
    return float(f"{number:.{_SIGNIFICANT_DIGITS}g}") + 0.0


def writable(text: str) -> str:
    """Return text that can be written to a file. Half of a surrogate pair cannot be written as UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def plain(value: Any, depth: int = 0, *, typed: bool = False) -> Any:
    """Return any value as JSON-like data.

    `typed` keeps the names of classes: `Approve(x)` and `Reject(x)` have the same fields.
    It also keeps what `key_orders` reads.
    """
    if depth > MOST_DEPTH:
        raise UsageError(f"it is nested more than {MOST_DEPTH} deep, or holds itself")
    if isinstance(value, Enum):
        return plain(value.value, depth + 1, typed=typed)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return writable(str.__str__(value))
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return steady(value) if math.isfinite(value) else {"<float>": str(float(value))}
    if isinstance(value, bytes | bytearray):
        return {"<bytes>": hashlib.sha256(value).hexdigest()}
    if isinstance(value, Mapping):
        fields = {_name(key, depth): plain(item, depth + 1, typed=typed) for key, item in value.items()}
        if len(fields) < len(value):
            raise UsageError("two keys of a dict are written the same")
        if typed and isinstance(value, OrderedDict) and len(fields) > 1:
            ordered = _Ordered(sorted(fields.items()))
            ordered.order = list(fields)
            return ordered
        return dict(sorted(fields.items()))
    if isinstance(value, Iterator | range):
        value = read_all(value)
    if isinstance(value, Set | Sequence):
        items = [plain(item, depth + 1, typed=typed) for item in value]
        return sorted(items, key=as_text) if isinstance(value, Set) else items
    inner = _unwrapped(value)
    if typed and isinstance(inner, dict):
        inner = inner | {"<type>": type(value).__name__}
    return plain(inner, depth + 1, typed=typed)


def key_orders(data: Any) -> Iterator[list[str]]:
    """Yield the keys of each `OrderedDict` that typed plain data was made from, in its order."""
    if isinstance(data, _Ordered):
        yield data.order
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from key_orders(item)


def _name(key: Any, depth: int) -> str:
    if isinstance(key, str) and not isinstance(key, Enum):
        return writable(key)
    name = plain(key, depth + 1)
    return name if isinstance(name, str) else f"<{as_text(name)}>"


def _unwrapped(value: Any) -> Any:
    if isinstance(value, AsyncIterator):  # its fields say nothing of what it would yield
        raise UsageError("an async iterator is read only when it is the whole output")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, Decimal | Fraction | UUID | timedelta | complex):
        return str(value)
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    if isinstance(value, BaseModel):
        return value.root if isinstance(value, RootModel) else dict(iter(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("to_dict", "tolist"):  # pandas, NumPy
        if callable(getattr(value, method, None)):
            return getattr(value, method)()
    if not callable(value) and (fields := getattr(value, "__dict__", None)):
        return fields
    raise UsageError(f"a {type(value).__name__} cannot be compared from run to run")
