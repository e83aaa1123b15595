"""Reading a body that may be JSON."""

from typing import Any

from pydantic_core import from_json


def parse_json(content: bytes) -> Any:
    """Return the object or array that `content` holds, or None."""
    try:
        data = from_json(content, allow_inf_nan=False, cache_strings="keys")
    except ValueError:
        return None
    return data if isinstance(data, dict | list) else None


def parse_nested(content: bytes) -> Any:
    """Do as `parse_json` does, if the parser will still take the data once it is nested in a file."""
    padded = parse_json(b"[[[[[" + content + b"]]]]]") if parse_json(content) is not None else None
    return padded[0][0][0][0][0] if padded else None
