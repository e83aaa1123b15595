import asyncio
import itertools
from dataclasses import dataclass

import pytest

from harness.errors import UsageError
from harness.suites.outputs import iterators
from harness.suites.outputs.iterators import Endless, read_all, read_all_async
from harness.suites.outputs.plain import plain


@dataclass(slots=True)
class Chunk:
    parts: dict


async def forever():
    while True:
        yield 1


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(iterators, "MOST_ITEMS", 1000)
    monkeypatch.setattr(iterators, "MOST_BYTES", 2**20)


def test_an_iterator_of_the_most_items_is_read():
    assert read_all(iter(range(1000))) == list(range(1000))


@pytest.mark.parametrize(
    "output",
    [itertools.count(), {"a": [itertools.repeat("x")]}, iter([itertools.count()]), Chunk({1: range(10**12)})],
)
def test_an_endless_iterator_is_refused_wherever_it_stands(output):
    with pytest.raises(Endless, match="1,000 items"):
        plain(output)


def test_an_endless_async_iterator_is_refused():
    with pytest.raises(Endless):
        asyncio.run(read_all_async(forever()))


def test_an_async_iterator_inside_an_output_is_refused():
    with pytest.raises(UsageError, match="async iterator"):
        plain({"stream": forever()})


@pytest.mark.parametrize("wrap", [str, str.encode, lambda text: Chunk({"text": [text]})])
def test_large_items_are_refused_by_their_size(wrap):
    numbers = itertools.count()
    with pytest.raises(Endless, match="1 MB"):
        read_all(wrap("x" * (100_000 + number)) for number in numbers)
    assert next(numbers) == 12


def test_what_the_items_share_counts_once():
    shared = {"table": ["x" * 5_000_000]}
    assert len(read_all(Chunk(shared) for _ in range(100))) == 100
