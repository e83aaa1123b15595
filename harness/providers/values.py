"""JSON from the wire may have any shape. Each accessor gives its type, or that type's empty value."""

import json
from typing import Any

from pydantic_core import from_json

Json = dict[str, Any]


def load(data: bytes | str, default: Any = None) -> Any:
    """Return parsed JSON, or `default`. What the SDKs' parser can read is never broken."""
    try:
        return from_json(data, cache_strings="keys")
    except (ValueError, TypeError):
        pass  # it takes a third of the time, but refuses more, such as half of a surrogate pair
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return default


def dump(value: Any) -> str:
    """Return JSON text, with no escapes for what is not ASCII."""
    return json.dumps(value, ensure_ascii=False)


def dump_bytes(value: Any) -> bytes:
    """Return compact JSON in UTF-8."""
    # backslashreplace spells a lone surrogate as its JSON escape.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def obj(value: Any) -> Json:
    """Return the value if it is an object, or else an empty one."""
    return value if type(value) is dict else {}


def array(value: Any) -> list[Any]:
    """Return the value if it is a list, or else an empty one."""
    return value if type(value) is list else []


def objects(value: Any) -> list[Json]:
    """Return the objects in a list."""
    return [item for item in value if type(item) is dict] if type(value) is list else []


def listed(value: Any) -> list[Json]:
    """Return the objects in a list, for APIs that take one object in place of a list of one."""
    return [value] if type(value) is dict else objects(value)


def string(value: Any) -> str:
    """Return the value if it is a string, or else an empty one."""
    return value if type(value) is str else ""


def count(value: Any) -> int | None:
    """Return the value if it is a whole number from zero up, or else None."""
    return value if type(value) is int and value >= 0 else None


def float_count(value: Any) -> int | None:
    """Return a count that may be written as a float, as Cohere's are, or None."""
    return count(int(value) if type(value) is float and value.is_integer() else value)


def total(*values: Any) -> int | None:
    """Return the sum of those values that are counts, or None when none is."""
    counts = [value for value in values if type(value) is int and value >= 0]
    return sum(counts) if counts else None
