"""Reads an iterator to its end, or refuses one that seems to have none."""

import gc
import sys
from collections.abc import AsyncIterable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from harness.errors import UsageError

MOST_ITEMS = 250_000
MOST_BYTES = 256 * 2**20
_CODE = (type, ModuleType, FunctionType)  # an item does not own these, and they lead to the whole process


class Endless(UsageError):
    """An iterator went past a limit."""


def read_all(iterator: Iterable[Any]) -> list[Any]:
    """Return the items, or raise `Endless`."""
    read = _Read()
    for item in iterator:
        read.add(item)
    return read.items


async def read_all_async(iterator: AsyncIterable[Any]) -> list[Any]:
    """Return the items, or raise `Endless`."""
    read = _Read()
    async for item in iterator:
        read.add(item)
    return read.items


class _Read:
    def __init__(self) -> None:
        self.items: list[Any] = []
        self._bytes = 0
        self._seen: set[int] = set()  # items may share a client, or hold themselves

    def add(self, item: Any) -> None:
        self.items.append(item)
        self._weigh(item)
        if len(self.items) == 1:  # it may lead to what the app held already, such as an index
            self._bytes = 0
        if len(self.items) > MOST_ITEMS or self._bytes > MOST_BYTES:
            limit = f"{MOST_BYTES // 2**20} MB" if self._bytes > MOST_BYTES else f"{MOST_ITEMS:,} items"
            self.items, self._seen = [], set()  # the traceback keeps this frame
            raise Endless(f"an iterator had not ended after {limit}")

    def _weigh(self, item: Any) -> None:
        pending = [item]
        while pending:
            part = pending.pop()
            if id(part) in self._seen or issubclass(type(part), _CODE):
                continue
            self._bytes += sys.getsizeof(part, 0)
            if held := gc.get_referents(part):
                self._seen.add(id(part))
                pending += held
