"""Attributes that are set on other people's modules and classes for a while."""

import contextlib
from collections.abc import Iterable
from typing import Any

_ABSENT = object()


class Patches(contextlib.ExitStack):
    """Attributes that are put back, in reverse, when the stack closes."""

    def set(self, changes: Iterable[tuple[Any, str, Any]]) -> None:
        """Set each attribute, given as its owner, its name and its value."""
        for owner, name, value in changes:
            old = vars(owner).get(name, _ABSENT)
            setattr(owner, name, value)
            if old is _ABSENT:
                self.callback(delattr, owner, name)
            else:
                self.callback(setattr, owner, name, old)
