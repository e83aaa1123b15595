"""Marks our own use of the network, which the hooks and the socket guard then let by."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_sending = ContextVar("sending", default=False)
is_sending = _sending.get


@contextlib.contextmanager
def sending() -> Iterator[None]:
    """Mark what this thread or task sends as ours."""
    token = _sending.set(True)
    try:
        yield
    finally:
        _sending.reset(token)
