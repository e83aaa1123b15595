"""Any output as JSON-like data that is the same on every replay, and that keeps different values apart."""

import hashlib
import json
import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence, Set
from enum import Enum
from typing import Any

from harness.data import writable
from harness.errors import UsageError
from harness.suites.outputs.iterators import read_all
from harness.suites.outputs.objects import data_of, extras_of

TYPE_KEY = "<type>"  # names the class that an object of an output was made from
MOST_DEPTH = 100
_SIGNIFICANT_DIGITS = 12  # of a float's 15 to 17: the rest depends on the order of a sum
_BUILT_IN = frozenset({type(None), bool, int, float, str, bytes, list, tuple, dict, set})

_Place = tuple[str | int, ...]  # the keys and indices that lead to a value

as_text = json.JSONEncoder(ensure_ascii=False, sort_keys=True, allow_nan=False).encode


class _Ordered(dict[str, Any]):
    """An `OrderedDict` as plain data: sorted like any dict, with its own order beside it."""

    order: list[str]


def digest(value: Any) -> str:
    """Return a short digest of plain data."""
    return hashlib.sha256(as_text(value).encode()).hexdigest()[:16]


def as_formatters_read(text: str | bytes) -> str:
    """Return JSON text in a form that no formatter changes. To jq and JavaScript, 1 and 1.0 are one."""
    return json.dumps(json.loads(text, parse_int=float), sort_keys=True)


def steady(number: float) -> float:
    """Return a float without the digits that depend on the order of a sum."""
    return float(f"{number:.{_SIGNIFICANT_DIGITS}g}") + 0.0


def plain(value: Any) -> Any:
    """Return any value as JSON-like data."""
    return _Converter(typed=False).data(value, ())


def plain_output(value: Any) -> tuple[Any, list[Any]]:
    """Return an output as JSON-like data, and what else it holds, such as the order of a table's rows.

    The data keeps the names of classes: `Approve(x)` and `Reject(x)` have the same fields. It also keeps what
    `key_orders` reads.
    """
    converter = _Converter(typed=True)
    return converter.data(value, ()), converter.extras


class _Converter:
    """One value's conversion. `extras` has what its data leaves out, each with its place in the data."""

    def __init__(self, *, typed: bool) -> None:
        self._typed = typed
        self.extras: list[Any] = []

    def data(self, value: Any, place: _Place) -> Any:
        if len(place) > MOST_DEPTH:
            raise UsageError(f"it is nested more than {MOST_DEPTH} deep, or holds itself")
        if self._typed and type(value) not in _BUILT_IN and (extras := extras_of(value)):
            self.extras.append([list(place), _Converter(typed=False).data(extras, ())])
        if isinstance(value, Enum):
            return self.data(value.value, (*place, ""))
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
            return self._fields(value, place)
        if isinstance(value, Iterator | range):
            value = read_all(value)
        if isinstance(value, Set):
            return sorted((self.data(item, (*place, "")) for item in value), key=as_text)
        if isinstance(value, Sequence):
            return [self.data(item, (*place, index)) for index, item in enumerate(value)]
        inner = data_of(value)
        if self._typed and isinstance(inner, dict):
            inner = inner | {TYPE_KEY: type(value).__name__}
        return self.data(inner, (*place, ""))

    def _fields(self, value: Mapping[Any, Any], place: _Place) -> dict[str, Any]:
        fields = {}
        for key, item in value.items():
            name = _name(key, place)
            fields[name] = self.data(item, (*place, name))
        if len(fields) < len(value):
            raise UsageError("two keys of a dict are written the same")
        if self._typed and isinstance(value, OrderedDict) and len(fields) > 1:
            ordered = _Ordered(sorted(fields.items()))
            ordered.order = list(fields)
            return ordered
        return dict(sorted(fields.items()))


def key_orders(data: Any) -> Iterator[list[str]]:
    """Yield the keys of each `OrderedDict` that typed plain data was made from, in its order."""
    if isinstance(data, _Ordered):
        yield data.order
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from key_orders(item)


def _name(key: Any, place: _Place) -> str:
    if isinstance(key, str) and not isinstance(key, Enum):
        return writable(key)
    name = _Converter(typed=False).data(key, (*place, ""))
    return name if isinstance(name, str) else f"<{as_text(name)}>"
