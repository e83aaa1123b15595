"""What a tool is given besides its arguments: the fields of its `self`, and its closure's variables."""

import contextlib
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from harness.intercept.tools.values import CannotKeep, attributes_of, is_pure_python, is_record, to_data

Fields = dict[str, Any]  # as JSON data, by name

STATE_FIELDS = ("self", "closure")  # of a tool's request
_DEEPEST = 4  # levels that are searched for plain values, where they stand beside others
_ABSENT = object()


def holders_of(receiver: object) -> list[object]:
    """Return all that `self.name` may find a value on, those first that the others outrank."""
    if isinstance(receiver, type):
        return list(reversed(receiver.__mro__[:-1]))
    return [*holders_of(type(receiver)), receiver]


@dataclass
class _Changes:
    """What real runs of recorded tools have done to one holder's fields."""

    holder: object  # or a weak reference to it
    running: int = 0
    in_replay: Fields = field(default_factory=dict)  # all of them, as the runs under way found them
    changed: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # what they left, and what was there


class States:
    """Gives fields as they will be in replay, where a tool does not run and so changes none.

    A counter, a cache or a connection that the tool itself keeps is thus the same in `record` and in replay.
    """

    def __init__(self) -> None:
        self._changes: dict[int, _Changes] = {}  # by the holder's id
        self._lock = threading.RLock()

    def fields(self, holders: Sequence[object]) -> Fields:
        """Return the plain fields of these, later ones over earlier."""
        with self._lock:
            merged = {name: value for holder in holders for name, value in self._in_replay(holder).items()}
        return _without_none(merged)

    def _in_replay(self, holder: object) -> Fields:
        changes = self._changes.get(id(holder))
        if changes and changes.running:
            return changes.in_replay
        fields = _plain_fields(holder)
        for name, (left, was) in changes.changed.items() if changes else ():
            if fields.get(name, _ABSENT) == left:  # or else the app has set it since
                fields[name] = was
        return {name: value for name, value in fields.items() if value is not _ABSENT}

    @contextlib.contextmanager
    def changing(self, holders: Sequence[object]) -> Iterator[None]:
        """Enclose a real run that replay will not have."""
        with self._lock:
            for holder in holders:
                changes = self._changes_of(holder)
                changes.in_replay = self._in_replay(holder)
                changes.running += 1
        try:
            yield
        finally:
            with self._lock:
                for holder in holders:
                    self._note_changes(holder)

    def _changes_of(self, holder: object) -> _Changes:
        key = id(holder)
        if key not in self._changes:
            try:
                held: object = weakref.ref(holder, lambda _: self._changes.pop(key, None))
            except TypeError:
                held = holder  # so that no other object gets its id
            self._changes[key] = _Changes(held)
        return self._changes[key]

    def _note_changes(self, holder: object) -> None:
        changes = self._changes[id(holder)]
        changes.running -= 1
        if not changes.running:
            was, left = changes.in_replay, _plain_fields(holder)
            pairs = {name: (left.get(name, _ABSENT), was.get(name, _ABSENT)) for name in was | left}
            changes.changed = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _plain_fields(holder: object) -> Fields:
    values: dict[str, Any] = {}
    if isinstance(holder, FunctionType):
        for name, cell in zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it has no value yet
                values[name] = cell.cell_contents
    elif isinstance(holder, type):
        values = {name: value for name, value in vars(holder).items() if not name.startswith("_")}
    else:
        values = attributes_of(holder)
        if isinstance(holder, dict):
            values = {**holder, **values}
        elif isinstance(holder, list):
            values["items"] = list(holder)
    return _plain_members(values, _DEEPEST)


def _plain_members(members: dict[Any, Any], depth: int) -> Fields:
    named = ((name, value) for name, value in list(members.items()) if isinstance(name, str | int))
    return {str(name): _plain(value, depth) for name, value in named}


def _without_none(fields: Fields) -> Fields:
    """None is left out, like the connection that it may become."""
    return {name: value for name, value in fields.items() if value is not None}


def _plain(value: Any, depth: int) -> Any:
    """Return a value as data, or else its plain members, or else None."""
    with contextlib.suppress(CannotKeep, RuntimeError):  # another thread may be changing it
        return to_data(value)
    if depth == 0:
        return None
    # A client's or a connection's plain fields, such as a process id, differ from run to run.
    if isinstance(value, dict | list | tuple) or is_record(type(value)) or _is_only_data(value, depth):
        return _without_none(_plain_members(_members(value), depth - 1)) or None
    return None


def _members(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if is_record(type(value)) or is_pure_python(type(value)):
        return attributes_of(value)
    return {}


def _is_only_data(value: Any, depth: int) -> bool:
    """Whether all that it holds is plain, as with an app's configuration."""
    with contextlib.suppress(CannotKeep, RuntimeError):
        to_data(value)
        return True
    members = list(_members(value).values())
    return depth > 0 and bool(members) and all(_is_only_data(member, depth - 1) for member in members)
