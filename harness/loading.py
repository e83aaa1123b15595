"""Keeping start-up short: no garbage is collected meanwhile, and rare patterns are compiled later."""

import contextlib
import gc
import re
from collections.abc import Iterator
from typing import Any, cast


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Collect nothing meanwhile, and hide all that exists by then from later collections.

    They are a third of a short run. Use it only before any of the app's code has run.
    """
    with collector_paused():
        try:
            yield
        finally:
            gc.freeze()


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Collect no garbage meanwhile."""
    is_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if is_on:
            gc.enable()


def pattern_on_use(text: str, flags: int = 0) -> re.Pattern[str]:
    """Return a pattern that is compiled when one of its methods is first called."""
    return cast(re.Pattern[str], PatternOnUse(text, flags))


class PatternOnUse:
    """Stands in for a compiled pattern. The functions of `re` do not take it."""

    def __init__(self, text: str, flags: int) -> None:
        self._text, self._flags = text, flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self._text, self._flags), name)
        setattr(self, name, found)
        return found
