"""Copies and edits of JSON-like data."""

from collections.abc import Callable
from typing import Any


def copied(value: Any) -> Any:
    """Return lists and dicts anew, so that a change in place is seen by no other code."""
    if type(value) is list:
        return [copied(item) for item in value]
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    return value


def map_strings(value: Any, change: Callable[[str], str], other: Callable[[Any], Any] | None = None) -> Any:
    """Return the data with each string changed, and each other leaf through `other`.

    Keys that become equal are numbered, not lost.
    """
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_strings(item, change, other) for item in value]
    if isinstance(value, dict):
        changed: dict[str, Any] = {}
        for key, item in value.items():
            name = change(key)
            changed[f"{name} #{len(changed)}" if name in changed else name] = map_strings(item, change, other)
        return changed
    return other(value) if other else value


def writable(text: str) -> str:
    """Return text that can be written to a file. Half of a surrogate pair cannot be written as UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
