"""Keeping the garbage collector off what start-up loads, which lives as long as the process does."""

import contextlib
import gc
from collections.abc import Iterator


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
