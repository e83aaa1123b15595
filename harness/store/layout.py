"""Undoes what a formatter does to a JSON file: it sorts the keys, and may write 1.0 as 1.

A reply is stored as data and must give back its very bytes. So a file has a `layout`, which notes the order
of its objects' keys and its fragile numbers. Each note begins with a value's place in a walk by sorted keys.
"""

import json
from collections.abc import Iterator
from typing import Any, TypeGuard

FIELD = "layout"
_EXACT_INTEGERS = 2**53  # jq and JavaScript hold every number as a float


class Rewritten(ValueError):
    """A file has been changed, and no layout undoes it. Any words follow the recording's name."""


def dumps(fields: dict[str, Any]) -> str:
    """Return a file's text, with its layout last.

    No space follows that field's name. Any formatter adds one or joins the lines, and so gives itself away.
    """
    text = json.dumps(fields, ensure_ascii=False, indent=1)
    layout = " ".join(_notes(fields))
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
    for place, (holder, key) in enumerate(list(_walk([fields], 0))):
        value, note = holder[key], notes.get(str(place))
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
    return any(isinstance(holder[key], dict) and len(holder[key]) > 1 for holder, key in _walk([data], 0))


def _notes(fields: dict[str, Any]) -> Iterator[str]:
    orders: dict[tuple[str, ...], list[str]] = {}  # objects with the same keys mostly have them in one order
    for place, (holder, key) in enumerate(_walk([fields], 0)):
        value = holder[key]
        if isinstance(value, dict):
            names = tuple(sorted(value))
            if list(value) != orders.get(names, list(names)):
                orders[names] = list(value)
                ranks = {name: rank for rank, name in enumerate(names)}
                yield f"{place}:{'.'.join(str(ranks[name]) for name in value)}"
        elif _is_fragile(value):
            yield f"{place}:{value!r}"


def _walk(holder: Any, key: Any) -> Iterator[tuple[Any, Any]]:
    """Yield where each value stands, an object or a list before what it holds."""
    places = [(holder, key)]
    while places:
        holder, key = places.pop()
        yield holder, key
        value = holder[key]
        if isinstance(value, dict):
            places += [(value, name) for name in sorted(value, reverse=True)]
        elif isinstance(value, list | tuple):
            places += [(value, index) for index in reversed(range(len(value)))]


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
