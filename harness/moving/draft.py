"""The draft of a move: a copy of the recordings to add to, and what the command and pytest tell each other.

The project gets nothing of it until it is whole, and swept for secrets.
"""

import filecmp
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness.audit.forms import Mask
from harness.audit.report.summary import Status
from harness.baselines import journal
from harness.files import remove_with_empty_folders, write_whole
from harness.settings import Project
from harness.store.format import Stored


class VcrTest(Stored):
    """What a run under vcrpy showed of one test."""

    file: Path
    status: Status
    hides_a_body: bool  # its cassette kept none that can be compared
    # By cassette, and then by the index of each interaction that it played: what varies in that request.
    played: dict[str, dict[int, list[Mask]]]
    shared: dict[str, int]  # its cassettes that another test uses too, each with the number of its calls
    digest: str  # of its cassettes and of how it fared, so that a second import can tell a change


class Orders(Stored):
    """The tests to move, by their ids, and those that will not be."""

    tests: dict[str, VcrTest] = {}
    refused: dict[str, str] = {}  # tests and files, each with why
    skipped: list[str] = []

    def played_in(self, cassette: str) -> dict[int, list[Mask]]:
        """Return a cassette's interactions that any test played, each with what varies in its request."""
        played: dict[int, list[Mask]] = {}
        for test in self.tests.values():
            for index, masks in test.played.get(cassette, {}).items():
                played.setdefault(index, []).extend(masks)
        return played


class Moved(Stored):
    """What became of one test."""

    was_there: bool = False  # it has recordings already, and was left alone
    error: str | None = None  # why it could not be moved
    calls: int = 0
    is_filtered: bool = False  # its recordings hold a part of a request that its cassette did not
    meets_closed_port: bool = False  # and passes so
    has_marker: bool = False  # `vcr`
    opens_cassette: bool = False  # by `use_cassette`, in its own code or in a fixture
    vcr_users: list[str] = []  # its fixtures that ask for one of vcrpy's. An empty name is the test itself


class Outcome(Stored):
    """What became of each test that ran, by its id."""

    tests: dict[str, Moved] = {}
    hidden_headers: set[str] = set()  # the project filters them out of its cassettes, and we would not


class Draft:
    """A temporary folder that holds one move."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._cassettes = folder, folder / "cassettes"
        self._orders_file, self._outcome_file = folder / "orders.json", folder / "outcome.json"
        self._copied: set[Path] = set()

    @property
    def begun_at(self) -> int:
        """In nanoseconds, by the file system's clock. The copied files are older."""
        return self._orders_file.stat().st_mtime_ns

    def seen_as(self, project: Project) -> Project:
        """Return the project with the draft's recordings in place of its own."""
        return replace(project, cassettes_at=self._cassettes)

    def as_in_project(self, message: str) -> str:
        """Return a message with the project's names for the draft's files."""
        return message.replace(f"{self.folder}{os.sep}", "")

    def begin(self, project: Project, orders: Orders) -> None:
        """Copy the project's recordings, and leave the orders for pytest."""
        if project.cassettes.is_dir():
            not_needed = shutil.ignore_patterns("_staged", "*.yaml", "*.yml")
            shutil.copytree(project.cassettes, self._cassettes, ignore=not_needed)
        self._copied = self._files()
        write_whole(self._orders_file, orders.model_dump_json())

    def orders(self) -> Orders:
        """Return the tests to move."""
        return Orders.model_validate_json(self._orders_file.read_bytes())

    def leave(self, outcome: Outcome) -> None:
        """Leave word for the command."""
        write_whole(self._outcome_file, outcome.model_dump_json())

    def outcome(self) -> Outcome:
        """Return what the run that filled the draft has left word of."""
        if not self._outcome_file.exists():
            return Outcome()
        return Outcome.model_validate_json(self._outcome_file.read_bytes())

    def hand_over(self, project: Project) -> None:
        """Give the project all that is new in the draft, or nothing. Its write lock must be held."""
        # The journal moves files only within cassettes/.
        landing = project.cassettes / "_staged" / ".import"
        shutil.rmtree(landing, ignore_errors=True)
        # The sweep renames a recording whose request held a secret.
        gone = sorted(self._copied - self._files())
        moves: list[tuple[str | None, str]] = [
            (None, project.shown(project.cassettes / name)) for name in gone
        ]
        for number, name in enumerate(self._written(project)):
            write_whole(landing / str(number), (self._cassettes / name).read_bytes())
            moves.append((project.shown(landing / str(number)), project.shown(project.cassettes / name)))
        if not moves:
            return
        had_baselines = project.baselines.exists()
        journal.commit(project, journal.Journal(moves=moves))
        remove_with_empty_folders(landing / "0", project.cassettes)
        if not had_baselines:  # the journal was there
            project.baselines.rmdir()

    def _files(self) -> set[Path]:
        return {path.relative_to(self._cassettes) for path in self._cassettes.rglob("*") if path.is_file()}

    def _written(self, project: Project) -> Iterator[Path]:
        """Yield each file that the move has added or changed."""
        for name in sorted(self._files()):
            path = self._cassettes / name
            if name not in self._copied or (
                path.stat().st_mtime_ns >= self.begun_at and not filecmp.cmp(path, project.cassettes / name)
            ):
                yield name
