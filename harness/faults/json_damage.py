"""Damage to the JSON in an answer: its main list, and the type of one value."""

import copy
import re
from collections.abc import Iterator
from random import Random
from typing import Any

from harness.providers.values import dump

_ID_FIELD = re.compile("(.*_)?(id|index)|.*Id")
_ID_KEY = re.compile(r"[\d-]|^[a-zA-Z]$")


def change_list(value: Any, kind: str, random: Random) -> str | None:
    """Drop, add or reorder items in place, and return what was done, or None if it would not show.

    The items are those of the largest list, or object keyed by ids, that is not inside another.
    """
    found = list(_collections(value))
    items = found[0] if len(found) == 1 else max(found, key=lambda each: len(dump(each)), default=None)
    if not items or (kind == "reorder" and len(items) == 1):
        return None
    keyed = isinstance(items, dict)
    entries: list[Any] = list(items.items()) if isinstance(items, dict) else list(items)
    size = len(entries)
    # Never the last of several, so that the items after it shift.
    index = random.randrange(max(size - 1, 1))
    if kind == "drop_item":
        del entries[index]
        what = f"dropped item {index + 1} of {size}"
    elif kind == "extra_item":
        entries.insert(index, _invent_entry(entries, index) if keyed else _invent_item(entries, index))
        what = f"added an item before item {index + 1} of {size}"
    else:
        rotations = (entries[shift:] + entries[:shift] for shift in (index + 1, 1))
        # As text too, since Python holds True, 1 and 1.0 to be equal.
        rotated = next((each for each in rotations if each != entries or dump(each) != dump(entries)), None)
        if rotated is None:
            return None
        entries, what = rotated, f"reordered the {size} items"
    items.clear()
    if isinstance(items, dict):
        items.update(entries)
    else:
        items.extend(entries)
    return what


def change_type(value: Any, random: Random) -> str | None:
    """Change the type of one scalar in place, and return what was done, or None if there is none."""
    leaves = list(_leaves(value, ""))
    if not leaves:
        return None
    node, key, path = random.choice(leaves)
    was_text = isinstance(node[key], str)
    node[key] = [node[key]] if was_text else dump(node[key])
    return f"made {path.removeprefix('.')} a {'list' if was_text else 'string'}"


def _collections(value: Any) -> Iterator[list[Any] | dict[str, Any]]:
    if isinstance(value, list) or (isinstance(value, dict) and _is_keyed_by_ids(value)):
        yield value
    elif isinstance(value, dict):
        for child in value.values():
            yield from _collections(child)


def _is_keyed_by_ids(value: dict[str, Any]) -> bool:
    """Values of one kind, under keys such as `a17` or `b`; or three or more records of one shape."""
    kinds = {float if type(item) is int else type(item) for item in value.values() if item is not None}
    if len(kinds) != 1:
        return False
    if all(_ID_KEY.search(key) for key in value):
        return len(value) > 1 or kinds != {list}
    return len(value) > 2 and kinds == {dict} and len({frozenset(item or ()) for item in value.values()}) == 1


def _invent_entry(entries: list[tuple[str, Any]], index: int) -> tuple[str, Any]:
    key, item = entries[index]
    return _unused(key, [taken for taken, _ in entries]), item


def _invent_item(items: list[Any], index: int) -> Any:
    """Return a copy of an item, under an id that nobody asked about."""
    item = copy.copy(items[index])
    if isinstance(item, dict):
        for key in [key for key in item if _ID_FIELD.fullmatch(key) and type(item[key]) in (int, str)][:1]:
            item[key] = _unused(item[key], [other.get(key) for other in items if isinstance(other, dict)])
    return item


def _unused(like: Any, taken: list[Any]) -> Any:
    if isinstance(like, int):
        return max(each for each in taken if isinstance(each, int)) + 1
    while like in taken:
        like += "9"
    return like


def _leaves(value: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    children: Any = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        place = f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}"
        if isinstance(child, dict | list):
            yield from _leaves(child, place)
        else:
            yield value, key, place
