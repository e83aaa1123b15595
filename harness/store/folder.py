"""A folder of recordings, one file a key, read on demand."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.errors import DamagedFile
from harness.files import write_whole
from harness.models import Request
from harness.settings import Project
from harness.store.format import Recording, StoredRequest, damaged
from harness.store.older import format1
from harness.store.older.loose import LOOSE_KEY_LENGTH
from harness.store.parts import Parts

_BLOCK = 2**16
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
SHORT_NAME = 12  # characters of a recording's name that a baseline holds
_OURS = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?(-[0-9a-f]{8})?\.json")  # others use `cassettes/` too


def is_loose(name: str) -> bool:
    """Return whether a recording, or a key, is one that serves any case, whatever its headers."""
    return len(name) >= LOOSE_KEY_LENGTH


@dataclass(slots=True)
class RecordingFile:
    """A recording, and where it is."""

    name: str  # the file's stem
    recording: Recording
    folder: "Folder" = field(repr=False)
    key: str = ""  # by which it was found

    @property
    def serves_any_case(self) -> bool:
        """Whether it knows no case and few headers, as what was imported does."""
        return is_loose(self.name)

    def request(self) -> Request:
        """Return the recording's request. Raises `DamagedFile`."""
        return self.folder.request(self.name)


def _read_bytes(path: str) -> bytes:
    """Once a replayed call, where a file object costs as much as the read."""
    descriptor = os.open(path, _READING)
    try:
        blocks = [os.read(descriptor, _BLOCK)]
        while len(blocks[-1]) == _BLOCK:
            blocks.append(os.read(descriptor, _BLOCK))
        return b"".join(blocks)
    finally:
        os.close(descriptor)


class Folder:
    """A file is named for its key, followed by a digest of the `rules` that made the key, if any.

    So a file made under today's rules is found by name, and only the others go through `key_of`.
    """

    def __init__(
        self, path: Path, project: Project, rules: str, key_of: Callable[[RecordingFile], str]
    ) -> None:
        self.path, self.parts = path, Parts(path)
        self._prefix = f"{path}{os.sep}"
        self._project, self._rules, self._key_of = project, rules, key_of

    def names(self) -> list[str]:
        """Return the names of the recordings in the folder."""
        try:
            files = os.listdir(self.path)  # noqa: PTH208 (a Path for each of 100,000 files is slow)
        except FileNotFoundError:
            return []
        return sorted(file[:-5] for file in files if _OURS.fullmatch(file))

    def name_for(self, key: str) -> str:
        """Return the name of a new recording."""
        return f"{key}-{self._rules}" if self._rules else key

    def file(self, name: str) -> Path:
        """Return a recording's path."""
        return self.path / f"{name}.json"

    def shown(self, name: str) -> str:
        """Return a recording's path for a message."""
        return self._project.shown(self.file(name))

    def read(self, name: str, *, with_request: bool = False) -> Recording | None:
        """Return a recording by name, or None. Raises `DamagedFile`."""
        try:
            content = _read_bytes(f"{self._prefix}{name}.json").removeprefix(b"\xef\xbb\xbf")
        except FileNotFoundError:
            return None
        except OSError as error:
            raise DamagedFile(f"{self.shown(name)} cannot be read: {error.strerror}.") from None
        try:
            old = format1.parse(content, with_request=with_request)
            return old or Recording.parse(content, with_request=with_request)
        except ValueError as error:
            raise damaged(self.shown(name), content, error) from None

    def request(self, name: str) -> Request:
        """Return a recording's request, put together from its parts. Raises `DamagedFile`."""
        recording = self.read(name, with_request=True)
        try:
            return StoredRequest.model_validate(self.parts.unpack(recording and recording.request)).request()
        except OSError as error:
            lost = ValueError(f"its part {self._project.shown(Path(error.filename))} cannot be read")
            raise damaged(self.shown(name), b"", lost) from None
        except ValueError as error:
            raise damaged(self.shown(name), b"", error) from None

    def write(self, name: str, recording: Recording, request: Request) -> None:
        """Write a recording, after the parts that it needs."""
        packed = self.parts.pack(StoredRequest.of(request).model_dump(exclude_defaults=True))
        write_whole(self.file(name), recording.model_copy(update={"request": packed}).dump())

    def __iter__(self) -> Iterator[RecordingFile]:
        for name in self.names():
            if recording := self.read(name):
                yield RecordingFile(name, recording, self)

    @cached_property
    def _listing(self) -> tuple[bool, dict[str, list[str]]]:
        names, rekeyed = self.names(), defaultdict(list)
        for name in names:
            if name.partition("-")[2] != self._rules and (recording := self.read(name)):
                rekeyed[self._key_of(RecordingFile(name, recording, self))].append(name)
        return any(map(is_loose, names)), dict(rekeyed)

    @property
    def has_loose(self) -> bool:
        """Whether a loose key could find anything here."""
        return self._listing[0]

    def older_names(self, key: str) -> list[str]:
        """Return the files that answer this key, though other rules named them."""
        return self._listing[1].get(key, [])

    def find(self, key: str) -> RecordingFile | None:
        """Return the recording that answers a key, if any."""
        own = self.name_for(key)
        recording = self.read(own)
        found = [RecordingFile(own, recording, self, key)] if recording else []
        # With no rules nothing can merge.
        if (found and not self._rules) or not (older := self.older_names(key)):
            return found[0] if found else None
        found[:0] = [RecordingFile(name, each, self, key) for name in older if (each := self.read(name))]
        if len({tuple(take.digest() for take in each.recording.takes) for each in found}) > 1:
            files = "".join(f"\n  {self.shown(each.name)}" for each in found[:5])
            raise DamagedFile(
                "The rules in [tool.harness] would merge recordings that hold different replies:"
                f"{files}\nNarrow the rule or, if they are the same question, delete all but one."
            )
        return found[0] if found else None
