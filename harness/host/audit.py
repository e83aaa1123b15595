"""One listener to Python's audit events, for all who need them. Python never removes one."""

import contextlib
import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]

_listeners: dict[str, list[Listener]] = defaultdict(list)  # by event


@functools.cache
def _add_audit_hook() -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _listeners:
            for listener in _listeners[event]:
                listener(event, arguments)

    sys.addaudithook(audit)


def listen_for_good(events: Sequence[str], listener: Listener) -> None:
    """Tell the listener of each of these events. What it raises stops the operation."""
    _add_audit_hook()
    for event in events:
        _listeners[event].append(listener)


@contextlib.contextmanager
def listening_to(events: Sequence[str], listener: Listener) -> Iterator[None]:
    """Do the same for the length of a block."""
    listen_for_good(events, listener)
    try:
        yield
    finally:
        for event in events:
            _listeners[event].remove(listener)
