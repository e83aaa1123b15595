"""Damage to the JSON in an answer: its main list, and the type of one value."""

import copy
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

from harness.providers.values import dump

_OPENER = re.compile(r"[\[{]")
_CITATION = re.compile(r"\[\s*\d*\s*]")
_MOST_OPENERS = 1000  # each false start costs time in proportion to the text
_ID_FIELD = re.compile("(.*_)?(id|index)|.*Id")
_ID_KEY = re.compile(r"[\d-]|^[a-zA-Z]$")


@dataclass(slots=True)
class Embedded:
    """JSON, and the text around it."""

    before: str
    value: Any
    after: str
    indented: bool

    def __str__(self) -> str:
        middle = json.dumps(self.value, ensure_ascii=False, indent=2 if self.indented else None)
        return self.before + middle + self.after


def find_json(text: str) -> Embedded | None:
    """The longest object or list in a text. A citation such as [1] in prose is not one."""
    decoder = json.JSONDecoder()
    best, position = (0, 0, None), 0
    for _ in range(_MOST_OPENERS):
        if not (opener := _OPENER.search(text, position)):
            break
        try:
            value, position = decoder.raw_decode(text, opener.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, opener.end())
            continue
        except (ValueError, RecursionError):
            return None
        citation = (
            _CITATION.match(text, opener.start())
            and text.strip(" \n`json") != text[opener.start() : position]
        )
        if not citation and position - opener.start() > best[1] - best[0]:
            best = (opener.start(), position, value)
    start, end, value = best
    return None if value is None else Embedded(text[:start], value, text[end:], "\n" in text[start:end])


def main_list(value: Any) -> list[Any] | dict[str, Any] | None:
    """The largest list, or object keyed by ids, that is not inside another."""
    return max(_collections(value), key=lambda found: len(dump(found)), default=None)


def damage_list(items: list[Any] | dict[str, Any], kind: str, random: Random) -> str | None:
    """Changes `items` in place, and says how. None when the change would not show."""
    keyed = isinstance(items, dict)
    entries: list[Any] = list(items.items()) if isinstance(items, dict) else list(items)
    size = len(entries)
    if not size:
        return None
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
        rotated = next((each for each in rotations if dump(each) != dump(entries)), None)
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
    """Changes one scalar in place, and says which."""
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
    """A copy of an item, under an id that nobody asked about."""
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
