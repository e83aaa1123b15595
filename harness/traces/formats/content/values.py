"""Parsing a trace's JSON into values that can be written out again."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from json import loads
from typing import Any

from pydantic_core import from_json

from harness.providers.values import float_count

MAX_DEPTH = 200  # of lists and objects. pydantic's parser has the same limit
_LAST_SECOND = 10**11  # no trace is from after the year 5000, so a larger time is in smaller units
# What a request, a reply or a message has near its start, and a user's or a model's own JSON does not.
_BODY_FIELD = re.compile(
    r'"role": ?"(system|developer|user|assistant|model)"|"finish_reason":|"(messages|choices)": ?\[\{'
    r'|"object": ?"(chat\.completion|response)"|"id": ?"(chatcmpl-|resp_|msg_)'
)


class Undeclared(str):
    """A text of an export that may be the app's own, or the JSON of its data."""

    __slots__ = ()


class BadValue(Exception):
    """A value that cannot be read. The message says why and what to do, and quotes none of it."""


def parse(text: str | bytes) -> Any:
    """Return parsed JSON. Raises `ValueError` if it is none, and `RecursionError` if it is too deep."""
    try:
        return from_json(text, allow_inf_nan=False, cache_strings="keys")
    except ValueError:
        return writable(loads(text))


def writable(value: Any, depth: int = 0) -> Any:
    """Return a value with U+FFFD for half a surrogate pair, and None for NaN and infinity."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if type(value) is str and not value.isascii():
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if type(value) is dict:
        return {writable(key): writable(item, depth + 1) for key, item in value.items()}
    if type(value) is list:
        return [writable(item, depth + 1) for item in value]
    if type(value) is float and not math.isfinite(value):
        return None
    return value


def decoded(value: Any, times: int = 2) -> Any:
    """Return what a text holds as JSON, encoded once or twice. A text such as `123` stays a text."""
    for _ in range(times):
        if type(value) is not str or not value.lstrip().startswith(("{", "[", '"')):
            break
        try:
            value = parse(value)
        except (ValueError, RecursionError):
            break
    return value


def is_cut(value: Any) -> bool:
    """Return whether a value that ought to be a JSON list or object is only the start of one."""
    return type(value) is str and value.startswith(("{", "[")) and type(decoded(value)) is str


def is_cut_body(value: Any) -> bool:
    """Return whether a value that may be any text is only the start of a request, a reply or messages."""
    return type(value) is str and bool(_BODY_FIELD.search(value)) and is_cut(value)


def undeclared(value: Any) -> Any:
    """Return a span's input or output, marked if it is a text. One that is cut short is not known."""
    if is_cut_body(value):
        return None
    if type(value) is str:
        return Undeclared(value)
    return value


def declared_json(value: Any) -> Any:
    """Return the data in a text that is said to be JSON. If that data is a text, it is the app's own."""
    if type(value) is str:
        with suppress(ValueError, RecursionError):
            return parse(value)
    return value


def first(fields: dict[str, Any], *names: str) -> Any:
    """Return the first of these fields that is there and is not null."""
    for name in names:
        value = fields.get(name)
        if value is not None:
            return value
    return None


def identifier(value: Any) -> str:
    """Return an id, which may be a number, as text. It is empty for any other value."""
    if type(value) in (str, int):
        return str(value)
    return ""


def whole_number(value: Any) -> int | None:
    """Return a count, which some exports write as text."""
    if type(value) is str and value.isascii() and value.isdigit() and len(value) < 20:
        return int(value)
    return float_count(value)


def unix_time(value: Any) -> float | None:
    """Return a time that is in ISO 8601, or in seconds, milli-, micro- or nanoseconds since 1970."""
    number = whole_number(value) or value
    if type(number) in (int, float) and 0 < number < _LAST_SECOND * 10**9:
        while number >= _LAST_SECOND:
            number /= 1000
        return float(number)
    if type(value) is str:
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
