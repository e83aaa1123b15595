"""Check what a ready metric is given: its arguments, and then each output and label."""

import reprlib
from typing import Any

from harness.errors import UsageError


def require_count(factory: str, value: Any) -> None:
    """Raise a usage error unless the argument is a whole number, 1 or more."""
    if type(value) is not int or value < 1:
        raise UsageError(f"metrics.{factory} needs a whole number, 1 or more, as in {factory}(10).")


def require_text(factory: str, what: str, value: Any) -> None:
    """Raise a usage error unless the argument is text that is not blank."""
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"metrics.{factory} needs {what} as text, not {reprlib.repr(value)}.")


def wrong_shape(what: str, value: Any, wanted: str) -> TypeError:
    """Return the error that leaves a metric unscored, where a 0 or a pass would mislead."""
    return TypeError(f"{what} is {reprlib.repr(value)} ({type(value).__name__}), but must be {wanted}.")
