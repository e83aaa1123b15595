"""Undoes what a formatter does to a JSON file: it sorts the keys, and may write 1.0 as 1.

A reply is stored as data and must give back its very bytes. So a file has a `layout`, which notes the order
of its objects' keys and its fragile numbers. Each note begins with a value's place in a walk by sorted keys.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeGuard

from pydantic_core import to_json

_Places = list[tuple[Any, Any, Any]]  # each a holder, a key in it, and the value there

FIELD = "layout"
_LISTS = (list, tuple)
_EXACT_INTEGERS = 2**53  # jq and JavaScript hold every number as a float
# pydantic's spelling of a float to which Python gives an exponent. No string can end a line so.
_WITH_EXPONENT = re.compile(r"[0-9](?<=[ -].)(?:\.0000[0-9]*+|[.0-9]*+e[-+]?[0-9]++)(?=,?\n)")


class Rewritten(ValueError):
    """A file has been changed, and no layout undoes it. Any words follow the recording's name."""


def dumps(fields: dict[str, Any]) -> str:
    """Return a file's text, with its layout last.

    No space follows that field's name. Any formatter adds one or joins the lines, and so gives itself away.
    """
    places = _walk(fields)
    # What `json.dumps` gives, which is many times slower once it has to indent.
    text = to_json(fields, indent=1).decode()
    if any(type(value) is float and "e" in repr(value) for _, _, value in places):
        text = _WITH_EXPONENT.sub(lambda number: repr(float(number[0])), text)
    layout = " ".join(_notes(places))
    if layout:
        text = text.removesuffix("\n}") + f',\n "{FIELD}":"{layout}"\n}}'
    return text + "\n"


def is_reformatted(content: bytes) -> bool:
    """Return whether a file has a layout that a formatter has been over, though it kept our indent."""
    return b'\n "layout": ' in content


def restored(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a parsed file as it was written, without its layout. It is changed in place."""
    layout = fields.pop(FIELD, "")
    if not layout or not isinstance(layout, str):
        return fields
    notes = dict(note.partition(":")[::2] for note in layout.split())
    orders: dict[tuple[str, ...], list[str]] = {}
    for place, (holder, key, value) in enumerate(_walk(fields)):
        note = notes.get(str(place))
        if isinstance(value, dict):
            names = tuple(sorted(value))
            if note and sorted(note.split(".")) == sorted(map(str, range(len(names)))):
                orders[names] = [names[int(rank)] for rank in note.split(".")]
            for name in orders.get(names, names):
                value[name] = value.pop(name)
        elif note and type(value) in (int, float):
            holder[key] = _number(note, value)
    return fields


def is_sorted(fields: Any) -> TypeGuard[dict[str, Any]]:
    """Return whether a value is an object with several keys, in alphabetical order."""
    return isinstance(fields, dict) and len(fields) > 1 and list(fields) == sorted(fields)


def has_order(data: Any) -> bool:
    """Return whether sorting could have changed the data."""
    return any(isinstance(value, dict) and len(value) > 1 for _, _, value in _walk(data))


def _notes(places: _Places) -> Iterator[str]:
    orders: dict[tuple[str, ...], list[str]] = {}  # objects with the same keys mostly have them in one order
    for place, (_, _, value) in enumerate(places):
        if isinstance(value, str):
            continue
        if isinstance(value, dict):
            names = tuple(sorted(value))
            if list(value) != orders.get(names, list(names)):
                orders[names] = list(value)
                ranks = {name: str(rank) for rank, name in enumerate(names)}
                yield f"{place}:{'.'.join(map(ranks.__getitem__, value))}"
        elif _is_fragile(value):
            yield f"{place}:{value!r}"


def _walk(top: Any) -> _Places:
    """Return where each value stands, an object or a list before what it holds."""
    places: _Places = []
    _add_places([top], [0], places)
    return places


def _add_places(holder: Any, keys: Iterable[Any], places: _Places) -> None:
    for key in keys:
        value = holder[key]
        places.append((holder, key, value))
        if isinstance(value, dict):
            _add_places(value, sorted(value), places)
        elif isinstance(value, _LISTS):
            _add_places(value, range(len(value)), places)


def _is_fragile(value: Any) -> bool:
    if type(value) is float:
        return value.is_integer()
    return type(value) is int and abs(value) > _EXACT_INTEGERS


def _number(note: str, value: float) -> Any:
    """Return a number as it was written, unless someone has changed it."""
    try:
        written = json.loads(note)
        return written if float(written) == float(value) else value
    except (ValueError, TypeError, OverflowError):
        return value
