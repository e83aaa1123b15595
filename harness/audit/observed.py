"""What an audit's pytest hands over to the command: a file for each process, with a record for each test."""

import contextlib
import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.audit.forms import Form, Mask, digest_of, masked

Outcome = Literal["passed", "failed", "skipped", "xfailed"]
Opener = Literal["pytest-recording", "pytest-vcr", "vcrpy"]
# edited: it got the reply to a request that differs from it.
# crossed: the cassette holds it, and it got the reply to another.
# refused: vcrpy had no reply for it.
Kind = Literal["edited", "crossed", "refused"]

_ORDERS, _RECORDS = "orders", ".records"


@dataclass(frozen=True, slots=True)
class Orders:
    """What the command asks of one run."""

    root: Path
    folder: Path  # where pytest starts
    only: frozenset[str] | None = None  # the tests of a second run, whose cassettes have been read already
    moves_date: bool = False


@dataclass(slots=True)
class Difference:
    """A request that is not the recorded one."""

    cassette: str  # its path from the project's root
    kind: Kind
    index: int | None  # of the interaction that answered it
    sent: Form  # after the project's filters
    as_stored: Form  # after its serializer too
    recorded: Form | None  # likewise, the one whose reply it got or, if it got none, the nearest
    recorded_digest: str | None  # of the one whose reply it got, as the cassette holds it
    is_in_turn: bool = True  # see `Play`
    # It takes more runs to find these.
    masks: list[Mask] = field(default_factory=list)  # for `as_stored` and `recorded`
    sent_masks: list[Mask] = field(default_factory=list)
    is_unsteady: bool = False  # it differs between runs where no mask will do

    @property
    def only_varies(self) -> bool:
        """Whether it is the recorded request, but for what differs from run to run."""
        if self.kind != "edited" or self.recorded is None:
            return False
        return digest_of(masked(self.as_stored, self.masks)) == digest_of(masked(self.recorded, self.masks))


@dataclass(frozen=True, slots=True)
class BrokenReply:
    """A recorded reply that is no whole answer."""

    number: int  # of its interaction, from 1
    layer: str
    cause: str
    reason: str


@dataclass(slots=True)
class Contents:
    """The findings in one cassette. No credential's value is among them."""

    credentials: list[str] = field(default_factory=list)  # where each stands
    broken: list[BrokenReply] = field(default_factory=list)
    unread: str | None = None  # why a part of it was not searched


@dataclass(slots=True)
class OpenedCassette:
    """A cassette as one test opened it."""

    name: str
    files: list[
        str
    ]  # those that were read for it, from the root. There are none, if it has not been recorded
    opener: Opener
    record_mode: str
    is_mode_in_code: bool  # so no option of pytest's changes it
    calls: list[str]  # the method and the address of each interaction
    damage: str | None
    contents: Contents | None  # None: it was not searched here


@dataclass(slots=True)
class ObservedTest:
    """One try of a test."""

    id: str
    file: Path
    outcome: Outcome = "passed"
    error: str | None = None  # the name of what it raised
    blocked: list[str] = field(default_factory=list)  # the hosts that it was kept from
    has_marker: bool = False
    opened: list[OpenedCassette] = field(default_factory=list)
    played: dict[str, set[int]] = field(default_factory=dict)  # by cassette: the interactions' indexes
    differences: list[Difference] = field(default_factory=list)
    hides_a_body: bool = False  # so an edit to it could not be seen
    error_in_harness: str | None = None  # why its requests could not be compared


@dataclass(frozen=True, slots=True)
class Collected:
    """The tests that a process means to run."""

    tests: list[str]


@dataclass(frozen=True, slots=True)
class Uncollected:
    """A test file that could not be imported."""

    file: str
    error: str


Record = ObservedTest | Collected | Uncollected


class Handover:
    """A private temporary folder. Each record is added as it is made, so a crash loses no earlier one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def give(self, orders: Orders) -> None:
        """Leave the orders for pytest's processes."""
        (self.folder / _ORDERS).write_bytes(pickle.dumps(orders))

    def orders(self) -> Orders:
        """Return the orders."""
        return pickle.loads((self.folder / _ORDERS).read_bytes())  # type: ignore[no-any-return]

    def add(self, record: Record) -> None:
        """Add a record to this process's file."""
        with (self.folder / f"{os.getpid()}{_RECORDS}").open("ab") as file:
            file.write(pickle.dumps(record))

    def records(self) -> Iterator[Record]:
        """Yield every whole record."""
        for path in sorted(self.folder.glob(f"*{_RECORDS}")):
            with path.open("rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    yield pickle.load(file)
