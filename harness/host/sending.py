"""Marks our own use of the network, which the hooks, the socket guard and the seal then let by."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_sending = ContextVar("sending", default=False)
is_sending = _sending.get
# Each hears 1 as a send begins and -1 as it ends. The seal cannot tell whose a native connection is.
observers: list[Callable[[int], None]] = []


@contextlib.contextmanager
def sending() -> Iterator[None]:
    """Mark what this thread or task sends as ours, with the processes that it starts."""
    token, told = _sending.set(True), observers.copy()
    for observer in told:
        observer(1)
    try:
        yield
    finally:
        _sending.reset(token)
        for observer in told:
            observer(-1)


def mark_as_ours() -> None:
    """Mark all that a thread of our own will ever send."""
    _sending.set(True)
