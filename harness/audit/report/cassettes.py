"""An audit's findings about the cassettes themselves."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.audit.observed import Contents, ObservedTest
from harness.audit.vcrpy.files import cassettes_under, path_from


@dataclass(slots=True)
class Unplayed:
    """A recorded call that no test asked for."""

    file: str
    interaction: int  # from 1
    request: str


@dataclass(slots=True)
class Credentials:
    """Where a file holds credentials."""

    file: str
    places: list[str]


@dataclass(slots=True)
class Broken:
    """A recorded reply that is no whole answer."""

    file: str
    interaction: int
    layer: str
    cause: str
    reason: str


@dataclass(slots=True)
class CassetteFindings:
    """None of these changes the exit code."""

    unplayed: list[Unplayed] = field(default_factory=list)
    unopened: list[str] = field(default_factory=list)
    credentials: list[Credentials] = field(default_factory=list)
    broken: list[Broken] = field(default_factory=list)
    unsearched: list[str] = field(default_factory=list)  # a sentence for each file that we cannot read


def findings_in(root: Path, tests: Sequence[ObservedTest], folders: Sequence[Path]) -> CassetteFindings:
    """Return the findings in the cassettes that these tests opened, and in all others under the folders."""
    opened = [cassette for test in tests for cassette in test.opened]
    known = {root / file for cassette in opened for file in cassette.files}
    unopened = sorted(
        {path_from(root, path) for folder in folders for path in cassettes_under(folder, known)}
    )
    searched = {cassette.files[0]: cassette.contents for cassette in opened if cassette.contents}
    sound = {file for cassette in opened if not cassette.damage for file in cassette.files}
    findings = CassetteFindings(list(_unplayed(tests)), unopened)
    for file in sorted({*sound, *unopened}):
        contents = searched.get(file) or _contents_of(root, file)
        if contents.credentials:
            findings.credentials.append(Credentials(file, contents.credentials))
        if contents.unread:
            findings.unsearched.append(contents.unread)
        if file in sound:
            findings.broken += [Broken(file, e.number, e.layer, e.cause, e.reason) for e in contents.broken]
    return findings


def _contents_of(root: Path, file: str) -> Contents:
    from harness.audit.contents import contents_of_file  # most audits need none of what it loads

    return contents_of_file(root / file, file)


def _unplayed(tests: Sequence[ObservedTest]) -> Iterator[Unplayed]:
    """A cassette is passed over if a test of it stopped early, or if its files are joined in several ways."""
    played: dict[str, set[int]] = defaultdict(set)
    for test in tests:
        for name, indexes in test.played.items():
            played[name] |= indexes
    calls: dict[tuple[str, ...], list[str]] = {}  # by the files that are read together
    played_in: dict[tuple[str, ...], set[int]] = defaultdict(set)
    stopped = set()
    for test in tests:
        for cassette in test.opened:
            files = tuple(cassette.files)
            calls[files] = cassette.calls
            played_in[files] |= played[cassette.name]
            if test.outcome != "passed":
                stopped.add(files)
    ways = Counter(file for files in calls for file in files)
    for files in sorted(calls.keys() - stopped):
        if all(ways[file] == 1 for file in files):
            for index, request in enumerate(calls[files]):
                if index not in played_in[files]:
                    yield Unplayed(" + ".join(files), index + 1, request)
