"""Objects in an output: the data that they give, and what that data leaves out."""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel, RootModel

from harness.errors import UsageError

_CONVERSIONS = ("to_dict", "tolist", "to_list")
_WRITTEN_WHOLE = (date, time, PurePath, Decimal, Fraction, UUID, timedelta, complex)
_DEEPEST = 6  # levels of a field in which objects are opened. They may be a graph, with ever more paths


def data_of(value: Any) -> Any:
    """Return the data of an object that is no number, text or collection, or raise `UsageError`."""
    if isinstance(value, AsyncIterator):  # its fields say nothing of what it would yield
        raise UsageError("an async iterator is read only when it is the whole output")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, _WRITTEN_WHOLE):
        return str(value)
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    if isinstance(value, BaseModel):
        return value.root if isinstance(value, RootModel) else dict(iter(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if _is_table(value) and not all(axis.is_unique for axis in value.axes):
        # Its dicts are keyed by label, and would keep only the last of the rows that share one.
        if value.ndim == 1:
            return {"index": value.index.tolist(), "data": value.tolist()}
        rows = list(value.itertuples(index=False, name=None))
        return {"index": value.index.tolist(), "columns": value.columns.tolist(), "data": rows}
    if convert := _conversion(value):
        return convert()
    if not callable(value) and (fields := getattr(value, "__dict__", None)):
        return fields
    raise UsageError(f"a {type(value).__name__} cannot be compared from run to run")


def extras_of(value: Any) -> dict[str, Any]:
    """Return what tells an object from another that has the same data. Most have nothing."""
    name = type(value).__name__
    if isinstance(value, Enum):  # a number says nothing of which member it is
        return {} if isinstance(value.value, str) else {"member": f"{name}.{value.name}"}
    if _is_table(value):
        axes = [[list(axis.names), axis.tolist()] for axis in value.axes]
        return {"axes": axes, "name": value.name if value.ndim == 1 else None}
    if _is_a(value, "pandas", "Index"):
        return {"names": list(value.names)}
    if _is_a(value, "polars", "DataFrame"):
        return {"columns": value.columns}
    if _is_a(value, "polars", "Series"):
        return {"name": value.name}
    if _is_a(value, "numpy", "ndarray") or _is_a(value, "numpy", "generic"):
        is_bare = value.size and not value.dtype.names
        return {} if is_bare else {"shape": value.shape, "names": value.dtype.names}
    if isinstance(value, RootModel) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return {"class": name, "fields": getattr(value, "_fields", None)}
    if isinstance(value, (BaseModel, BaseException, type, *_WRITTEN_WHOLE)):
        return {}
    return _left_out(value)


def _left_out(value: Any) -> dict[str, Any]:
    """The fields that an object's conversion passes over, or may."""
    fields = _fields(value)
    if dataclasses.is_dataclass(value):
        shown = {field.name for field in dataclasses.fields(value)}
    elif isinstance(value, str | int | float | Mapping | Sequence | Set):
        shown = set()
    elif _conversion(value):  # its own method may leave out anything
        return {name: _data_in(field) for name, field in fields.items()}
    else:
        shown = set(getattr(value, "__dict__", ()))
    # Beside what is shown, private fields are the class's own bookkeeping.
    return {
        name: _data_in(field)
        for name, field in fields.items()
        if name not in shown and not name.startswith("_")
    }


def _fields(value: Any) -> dict[str, Any]:
    fields = {
        name: field
        for name, field in getattr(value, "__dict__", {}).items()
        if not isinstance(getattr(type(value), name, None), functools.cached_property)
    }
    for base in type(value).__mro__:
        slots = vars(base).items() if "__slots__" in vars(base) else ()
        for name, slot in slots:
            if inspect.ismemberdescriptor(slot):
                with contextlib.suppress(AttributeError):  # it was never set
                    fields[name] = slot.__get__(value)
    return fields


def _data_in(value: Any, inside: tuple[int, ...] = ()) -> Any:
    """Only the data in a field. Any other object, such as a client or a file, counts by its class."""
    if value is None or isinstance(value, (str, int, float, bytes, *_WRITTEN_WHOLE)):
        return value
    if id(value) in inside:
        return "(itself)"
    inside = (*inside, id(value))
    if isinstance(value, dict):
        return {str(_data_in(key, inside)): _data_in(item, inside) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_data_in(item, inside) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(str(_data_in(item, inside)) for item in value)
    if isinstance(value, Enum):
        return value.name
    if _is_a(value, "numpy", "ndarray") or _is_a(value, "numpy", "generic"):
        return _data_in(value.tolist(), inside)
    if _is_table(value) or _is_a(value, "pandas", "Index") or _is_polars(value):
        return _data_in([data_of(value), extras_of(value)], inside)
    if len(inside) <= _DEEPEST and not isinstance(value, type):
        if isinstance(value, BaseModel):
            return [type(value).__name__, _data_in(data_of(value), inside)]
        if dataclasses.is_dataclass(value) or _conversion(type(value)):
            return [type(value).__name__, _data_in(_fields(value), inside)]
    return type(value).__name__


def _conversion(value: Any) -> Callable[[], Any] | None:
    """The method by which it gives its data, as tables and arrays do."""
    methods = (getattr(value, name, None) for name in _CONVERSIONS)
    return next(filter(callable, methods), None)


def _is_table(value: Any) -> bool:
    """Whether it is a DataFrame or a Series, of pandas or of a library that copies it."""
    return all(hasattr(type(value), name) for name in ("axes", "iloc", "to_dict"))


def _is_polars(value: Any) -> bool:
    return _is_a(value, "polars", "DataFrame") or _is_a(value, "polars", "Series")


def _is_a(value: Any, library: str, name: str) -> bool:
    """Whether it is of a library's class. No library is imported for this."""
    return isinstance(value, getattr(sys.modules.get(library), name, ()))
