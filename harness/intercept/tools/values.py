"""Python values as readable JSON, and back with their types.

What JSON lacks is an object with a `$type`. A recording may come from anyone, so reading one imports nothing
and calls no constructor of the app's: it looks a loaded class up, and fills an empty instance.
"""

import contextlib
import dataclasses
import math
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path, PurePosixPath
from subprocess import CompletedProcess
from types import BuiltinFunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any, NoReturn
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel

TYPE = "$type"
# Each is written with `str`, and read by its function.
_TEXTS: dict[type, Callable[[str], Any]] = {
    **{kind: kind for kind in (float, complex, Decimal, Fraction, UUID, type(Path()), PurePosixPath)},
    **{kind: kind.fromisoformat for kind in (date, time, datetime)},
}
_SEQUENCES = (tuple, set, frozenset, deque)
_MAPPINGS = (dict, OrderedDict, Counter)
_BUILT_IN = {kind.__name__: kind for kind in (*_TEXTS, *_SEQUENCES, *_MAPPINGS, bytes, bytearray, timedelta)}


class CannotKeep(Exception):
    """Says what the value is, as in "a sqlite3:Row"."""


def name_of(kind: type) -> str:
    """Return the name by which a class is looked up."""
    return f"{kind.__module__}:{kind.__qualname__}"


def to_data(value: Any) -> Any:
    """Return a value as JSON data, or raise `CannotKeep`."""
    try:
        return _data(value)
    except RecursionError:
        raise CannotKeep("a value that holds itself") from None


def _data(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int) or (kind is float and math.isfinite(value)):
        return value
    if kind is str:
        try:
            value.encode()
        except UnicodeEncodeError:
            return {TYPE: "str", "latin1": value.encode(errors="surrogatepass").decode("latin-1")}
        return value
    if kind is list:
        return [_data(item) for item in value]
    if kind is dict and TYPE not in value and all(type(key) is str for key in value):
        return {key: _data(item) for key, item in value.items()}
    if _BUILT_IN.get(kind.__name__) is kind:
        return {TYPE: kind.__name__, **_built_in_data(value)}
    return {TYPE: name_of(kind), **_instance_data(value)}


def _built_in_data(value: Any) -> dict[str, Any]:
    if isinstance(value, bytes | bytearray):  # never base64, in which a secret could not be found
        try:
            return {"text": value.decode()}
        except UnicodeDecodeError:
            return {"latin1": value.decode("latin-1")}
    if isinstance(value, timedelta):
        return {"value": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, dict):
        return {"items": [[_data(key), _data(item)] for key, item in value.items()]}
    if isinstance(value, set | frozenset):
        return {"items": sorted(map(_data, value), key=repr)}
    if isinstance(value, tuple | deque):
        return {"items": [_data(item) for item in value]}
    if isinstance(value, datetime) and isinstance(value.tzinfo, ZoneInfo):
        return {"value": value.isoformat(), "zone": value.tzinfo.key}
    return {"value": value.isoformat() if isinstance(value, date | time) else str(value)}


def _instance_data(value: Any) -> dict[str, Any]:
    kind = type(value)
    if isinstance(value, Enum):
        return {"value": _data(value.value)}
    if _is_named_tuple(kind):
        return {"fields": _data(attributes_of(value))}
    if isinstance(value, BaseException):
        return {
            "message": str(value).encode(errors="backslashreplace").decode(),
            "args": [_data_or_gap(each) for each in value.args],
            "bases": [name_of(base) for base in kind.__mro__[1:] if issubclass(base, BaseException)],
            **_attributes(value, _data_or_gap),
        }
    if is_record(kind):
        return _attributes(value, _data)
    raise CannotKeep(f"a {name_of(kind)}")


def _data_or_gap(value: Any) -> Any:
    """An error often holds a response or a connection that nobody reads."""
    try:
        return to_data(value)
    except CannotKeep:
        return {TYPE: "gap", "value": name_of(type(value))}


def attributes_of(value: Any) -> dict[str, Any]:
    """Return what an instance holds in its dict and its slots, and a named tuple in its fields."""
    if _is_named_tuple(type(value)):
        return dict(zip(value._fields, value, strict=True))
    parts = _attributes(value, lambda held: held).values()
    return {name: held for part in parts for name, held in part.items()}


def _attributes(value: Any, write: Callable[[Any], Any]) -> dict[str, Any]:
    slots = {}
    for name, slot in _slots(type(value)).items():
        with contextlib.suppress(AttributeError):
            # An OSError tells a file name that is None from one that was never set, and shows both as None.
            if (held := slot.__get__(value)) is not None or slot.__objclass__.__module__ != "builtins":
                slots[name] = write(held)
    fields = {name: write(held) for name, held in getattr(value, "__dict__", {}).items()}
    return {part: held for part, held in (("fields", fields), ("slots", slots)) if held}


def _slots(kind: type) -> dict[str, MemberDescriptorType]:
    return {
        name: slot
        for base in reversed(kind.__mro__)
        for name, slot in vars(base).items()
        if isinstance(slot, MemberDescriptorType) and name not in ("__dict__", "__suppress_context__")
    }


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def is_record(kind: type) -> bool:
    """Whether its attributes are all that there is to it."""
    is_declared = dataclasses.is_dataclass(kind) or issubclass(kind, BaseModel | CompletedProcess)
    return kind is SimpleNamespace or (is_declared and is_pure_python(kind))


def is_pure_python(kind: type) -> bool:
    """Whether it has no native base, whose state its attributes would not show."""
    return _allocator(kind) is object


def _allocator(kind: type) -> Any:
    """The nearest base that is not made in Python."""
    return next(base for base in kind.__mro__ if isinstance(vars(base).get("__new__"), BuiltinFunctionType))


def _loaded_class(name: str) -> Any:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


class _Gap:
    """Stands for an attribute of an error that could not be kept."""

    def __init__(self, on_use: Callable[[], NoReturn]) -> None:
        self.__use = on_use

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self.__use()

    def __str__(self, *_: Any) -> NoReturn:
        self.__use()

    __bool__ = __iter__ = __getitem__ = __call__ = __str__


def from_data(data: Any, on_gap: Callable[[str], NoReturn]) -> Any:
    """Return the value, or raise `CannotKeep`. `on_gap` is called if the app uses what an error has lost."""
    reader = _Reader()
    try:
        value = reader.value(data)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise CannotKeep(f"a value that cannot be rebuilt ({error})") from None
    reader.on_gap = on_gap
    return value


class _Reader:
    def __init__(self) -> None:
        self.on_gap: Callable[[str], NoReturn] = self._too_early

    def _too_early(self, name: str) -> NoReturn:
        raise CannotKeep(f"a {name}")

    def value(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.value(item) for item in data]
        if not isinstance(data, dict):
            return data
        if TYPE not in data:
            return {key: self.value(item) for key, item in data.items()}
        if (name := data[TYPE]) == "gap":
            return _Gap(lambda: self.on_gap(data["value"]))
        if name == "str":
            return data["latin1"].encode("latin-1").decode(errors="surrogatepass")
        if name in _BUILT_IN:
            return self._built_in(_BUILT_IN[name], data)
        return self._error(data) if "bases" in data else self._instance(data)

    def _built_in(self, kind: Any, data: dict[str, Any]) -> Any:
        if kind in (bytes, bytearray):
            return kind(data["text"].encode() if "text" in data else data["latin1"].encode("latin-1"))
        if kind is timedelta:
            return timedelta(*data["value"])
        if kind in _TEXTS:
            value = _TEXTS[kind](data["value"])
            return value.astimezone(ZoneInfo(data["zone"])) if data.get("zone") else value
        items = self.value(data["items"])
        return kind(dict(items) if kind in _MAPPINGS else items)

    def _instance(self, data: dict[str, Any]) -> Any:
        if (kind := _loaded_class(data[TYPE])) is None:
            raise CannotKeep(f"a {data[TYPE]}, which is no class at the top of an imported module")
        if issubclass(kind, Enum):
            return kind(self.value(data["value"]))
        if _is_named_tuple(kind):
            if list(data["fields"]) != list(kind._fields):
                raise CannotKeep(f"a {data[TYPE]} with other fields than that class has now")
            return tuple.__new__(kind, map(self.value, data["fields"].values()))
        if not is_record(kind):
            raise CannotKeep(f"a {data[TYPE]}")
        return self._filled(_allocator(kind).__new__(kind), data)

    def _filled(self, instance: Any, data: dict[str, Any]) -> Any:
        for name, held in data.get("fields", {}).items():
            vars(instance)[name] = self.value(held)
        slots = _slots(type(instance))
        for name, held in data.get("slots", {}).items():
            with contextlib.suppress(AttributeError):  # read-only, and set from the error's arguments
                slots[name].__set__(instance, self.value(held))
        return instance

    def _error(self, data: dict[str, Any]) -> BaseException:
        """Where its class is not loaded or would word it otherwise, a subclass of that name stands in."""
        loaded = map(_loaded_class, [data[TYPE], *data["bases"]])
        kinds = [kind for kind in loaded if kind and issubclass(kind, BaseException)]
        if name_of(kinds[0]) == data[TYPE]:
            error = self._error_of(kinds[0], data)
            with contextlib.suppress(Exception):
                if str(error) == data["message"]:
                    return error
        module, _, path = data[TYPE].partition(":")
        members = {"__module__": module, "__qualname__": path, "__str__": lambda _: data["message"]}
        bases = [kind for kind in kinds if not any(kind in other.__mro__[1:] for other in kinds)]
        return self._error_of(type(path.rpartition(".")[2], tuple(bases), members), data)

    def _error_of(self, kind: type, data: dict[str, Any]) -> BaseException:
        arguments = self.value(data["args"])
        try:
            error: BaseException = _allocator(kind).__new__(kind, *arguments)
        except TypeError:
            raise CannotKeep(f"a {data[TYPE]}") from None
        BaseException.__init__(error, *arguments)
        known = {name: held for name, held in data.get("slots", {}).items() if name in _slots(kind)}
        self._filled(error, data | {"slots": known})
        return error
