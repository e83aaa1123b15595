"""JSON from the wire may have any shape. Each accessor gives its type, or that type's empty value."""

import json
from typing import Any

Json = dict[str, Any]

_parse = json.JSONDecoder().decode


def load(data: bytes | str, default: Any = None) -> Any:
    """The standard parser, as in the SDKs, so that what they can read is never called broken."""
    try:
        if type(data) is bytes and data.startswith(b'{"'):  # UTF-8, which spares the guess at an encoding
            return _parse(data.decode(errors="surrogatepass"))
        return json.loads(data)
    except (ValueError, RecursionError):
        return default


def dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def dump_bytes(value: Any) -> bytes:
    # backslashreplace spells a lone surrogate as its JSON escape.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def obj(value: Any) -> Json:
    return value if type(value) is dict else {}


def array(value: Any) -> list[Any]:
    return value if type(value) is list else []


def objects(value: Any) -> list[Json]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def listed(value: Any) -> list[Json]:
    """For APIs that take one object in place of a list of one."""
    return [value] if type(value) is dict else objects(value)


def string(value: Any) -> str:
    return value if type(value) is str else ""


def count(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None


def total(*values: Any) -> int | None:
    """The sum of those that are counts; None when none is."""
    counts = [value for value in values if type(value) is int and value >= 0]
    return sum(counts) if counts else None
