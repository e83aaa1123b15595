"""Holds a conversation's history once, though each of its requests repeats it.

A request is cut into pieces, and each distinct piece is held once, under a name. A list of names would still
grow with every turn, so runs of names are pieces too, and runs of those. A run ends where one of its own
names says, and not at a fixed count, so a history that grows, or is trimmed or edited, keeps most of its
runs.

`History` holds the pieces in memory: for the ledger, a receipt and the page. `store.parts` holds them in
files, and `report/html/page/calls.js` has `unfold` in JavaScript.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, AnyStr, Generic, NamedTuple, TypeVar

Name = TypeVar("Name")
Piece = TypeVar("Piece")

# In names. The files of recordings depend on both.
_SHORTEST_RUN = 3
_LONGEST_RUN = 12


class Run(NamedTuple):
    """A piece that stands for several others, in order."""

    names: tuple[Any, ...]


def cut(whole: AnyStr, seam: AnyStr, shortest: int, longest: int) -> Iterator[AnyStr]:
    """Yield pieces that each end before a seam, where that gives a length within the limits."""
    start = 0
    while start < len(whole):
        end = whole.find(seam, start + shortest, start + longest)
        if end < 0:
            end = start + longest
        yield whole[start:end]
        start = end


def fold(names: list[Name], may_end_run: Callable[[Name], object], hold: Callable[[Run], Name]) -> list[Name]:
    """Return a few names that stand for all of these. `hold` keeps a run, and returns its name.

    `may_end_run` must be true of about half of all names, and depend on nothing but the name.
    """
    runs: list[Name] = []
    start = 0
    for end, name in enumerate(names, 1):
        length = end - start
        if length >= _SHORTEST_RUN and (length == _LONGEST_RUN or may_end_run(name)):
            runs.append(hold(Run(tuple(names[start:end]))))
            start = end
    if not runs:
        return names
    return fold(runs, may_end_run, hold) + names[start:]


def unfold(names: Iterable[Name], look_up: Callable[[Name], Piece | Run]) -> list[Piece]:
    """Return the pieces that the names stand for, in order."""
    pieces: list[Piece] = []
    for name in names:
        found = look_up(name)
        if isinstance(found, Run):
            pieces += unfold(found.names, look_up)
        else:
            pieces.append(found)
    return pieces


class History(Generic[Piece]):
    """Pieces in memory, each named by its place in `held()`. A run comes after all that it names."""

    def __init__(self, held: Sequence[Piece | Run] = ()) -> None:
        self._pieces: dict[int, Piece | Run] = dict(enumerate(held))
        self._names = {piece: name for name, piece in self._pieces.items()}
        self._new_names = itertools.count(len(held))

    def name(self, piece: Piece | Run) -> int:
        """Hold a piece if it is new, and return its name."""
        name = self._names.get(piece)
        if name is None:
            # This order needs no lock: at worst, two threads both hold the piece.
            name = next(self._new_names)
            self._pieces[name] = piece
            self._names[piece] = name
        return name

    def add(self, pieces: Iterable[Piece]) -> list[int]:
        """Hold a request's pieces, and return the few names that `read` takes for it."""
        return fold([self.name(piece) for piece in pieces], _has_odd_bits, self.name)

    def read(self, names: Iterable[int]) -> list[Piece]:
        """Return the pieces of a request."""
        return unfold(names, self._pieces.__getitem__)

    def held(self) -> list[Piece | Run]:
        """Return all that is held, as data to send on."""
        return [self._pieces[name] for name in range(len(self._pieces))]

    def take_in(self, held: Iterable[Piece | Run]) -> list[int]:
        """Hold what another history held. Return the names here, by their place there."""
        names: list[int] = []
        for piece in held:
            if isinstance(piece, Run):
                names.append(self.name(Run(tuple(names[old] for old in piece.names))))
            else:
                names.append(self.name(piece))
        return names


def _has_odd_bits(name: int) -> int:
    """Unlike being odd, this follows no rhythm that the turns of a conversation could share."""
    return name.bit_count() % 2
