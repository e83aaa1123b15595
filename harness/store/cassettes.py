"""The store: a folder of recordings, one file a key, read on demand."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.errors import DamagedFile
from harness.files import write_whole
from harness.models import Request
from harness.settings import SHARED, Project
from harness.store.credentials import note_names
from harness.store.format import Recording, StoredRequest, Take, damaged
from harness.store.key import Keying
from harness.store.losses import Loss, lossy_forms
from harness.store.scrub import Scrubber

_BLOCK = 2**16
SHORT_NAME = 12  # characters of a recording's name that a baseline holds
_OURS = re.compile(r"[0-9a-f]{64}(-[0-9a-f]{8})?\.json")  # other recorders use `cassettes/` too


@dataclass(slots=True)
class Found:
    """A recording, and the name of its file."""

    name: str  # the file's stem
    recording: Recording


def _read_bytes(path: str) -> bytes:
    """Once a replayed call, where a file object costs as much as the read."""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        blocks = [os.read(descriptor, _BLOCK)]
        while len(blocks[-1]) == _BLOCK:
            blocks.append(os.read(descriptor, _BLOCK))
        return b"".join(blocks)
    finally:
        os.close(descriptor)


class Folder:
    """A file is named for its key, followed by a digest of the rules that made the key, if any.

    So a file made under today's rules is found by name, and only the others are ever keyed again.
    """

    def __init__(self, path: Path, cassettes: "Cassettes") -> None:
        self.path = path
        self._prefix = f"{path}{os.sep}"
        self._cassettes = cassettes

    def names(self) -> list[str]:
        """Return the names of the recordings in the folder."""
        try:
            files = os.listdir(self.path)  # noqa: PTH208 (a Path for each of 100,000 files is slow)
        except FileNotFoundError:
            return []
        return sorted(file[:-5] for file in files if _OURS.fullmatch(file))

    def file(self, name: str) -> Path:
        """Return a recording's path."""
        return self.path / f"{name}.json"

    def shown(self, name: str) -> str:
        """Return a recording's path for a message."""
        return self._cassettes.project.shown(self.file(name))

    def read(self, name: str) -> Recording | None:
        """Return a recording by name, or None. Raises `DamagedFile`."""
        try:
            content = _read_bytes(f"{self._prefix}{name}.json")
        except FileNotFoundError:
            return None
        except OSError as error:
            raise DamagedFile(f"{self.shown(name)} cannot be read: {error.strerror}.") from None
        try:
            return Recording.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
        except ValueError as error:
            raise damaged(self.shown(name), content, error) from None

    def __iter__(self) -> Iterator[Found]:
        for name in self.names():
            if recording := self.read(name):
                yield Found(name, recording)

    @cached_property
    def _rekeyed(self) -> dict[str, list[str]]:
        cassettes, names = self._cassettes, defaultdict(list)
        for name in self.names():
            if name.partition("-")[2] != cassettes.keying.rules and (recording := self.read(name)):
                names[cassettes.key_of(recording)].append(name)
        return dict(names)

    def older_names(self, key: str) -> list[str]:
        """Return the files that answer this key, though other rules named them."""
        return self._rekeyed.get(key, [])

    def find(self, key: str) -> Found | None:
        """Return the recording that answers a key, if any."""
        own = self._cassettes.name_for(key)
        recording = self.read(own)
        found = [Found(own, recording)] if recording else []
        # With no rules nothing can merge, so a hit needs no look at the rest of the folder.
        if (found and not self._cassettes.keying.rules) or key not in self._rekeyed:
            return found[0] if found else None
        found[:0] = [Found(name, older) for name in self._rekeyed[key] if (older := self.read(name))]
        if len({tuple(take.digest() for take in each.recording.takes) for each in found}) > 1:
            files = "".join(f"\n  {self.shown(each.name)}" for each in found[:5])
            raise DamagedFile(
                "The mask, ignore_fields or redact rules would merge recordings that hold different replies:"
                f"{files}\nNarrow the rule or, if they are the same question, delete all but one."
            )
        return found[0] if found else None


class Store:
    """One suite's recordings. A stage lies over the gate's folder and takes all the writes."""

    def __init__(self, suite: str, folders: Sequence[Folder], cassettes: "Cassettes") -> None:
        self.suite = suite
        self.folders = folders
        self._stage = Folder(cassettes.project.stage(suite), cassettes)
        self.cassettes = cassettes

    def find_loosely(self, request: Request) -> tuple[str, Found | None]:
        """Return a request's key and recording, if need be an imported one that kept less of the request."""
        keying = self.cassettes.keying
        if found := self.find(key := keying.key(request)):
            return key, found
        for lost, form in lossy_forms(request):
            if (found := self.find(lossy := keying.key(form))) and lost <= set(found.recording.lost):
                return lossy, found
        return key, None

    def find(self, key: str) -> Found | None:
        """Return the recording that answers a key, if any."""
        for folder in self.folders:
            if found := folder.find(key):
                return found
        return None

    def __iter__(self) -> Iterator[Found]:
        seen: set[str] = set()
        for folder in self.folders:
            for found in folder:
                if found.name not in seen:
                    seen.add(found.name)
                    yield found

    def adopt_staged(self, key: str, request: Request) -> Found | None:
        """Copy what a staged rebuild has paid for already."""
        if self._stage.path == self.folders[0].path or not (staged := self._stage.find(key)):
            return None
        self.change(key, request, lambda takes: takes or staged.recording.takes)
        return self.find(key)

    def change(
        self,
        key: str,
        request: Request,
        edit: Callable[[list[Take]], list[Take]],
        *,
        variables: Sequence[str] | None = None,  # the credential variables to name, if not those that are set
        lost: Sequence[Loss] = (),
    ) -> str:
        """Rewrite a recording's takes, safely beside other processes. Gives the file's name."""
        from filelock import FileLock

        cassettes = self.cassettes
        variables = cassettes.scrubber.variables if variables is None else variables
        with FileLock(cassettes.project.scratch("locks") / f"{key[:2]}.lock"):
            found = self.find(key)
            old = found.recording if found else None
            name = found.name if found else cassettes.name_for(key)
            takes = sorted(edit(list(old.takes) if old else []), key=lambda take: (take.sample, take.n))
            if old is None or takes != old.takes:
                recording = Recording(
                    harness_recording=1,
                    request=StoredRequest.of(
                        cassettes.scrubber.request(old.request.request() if old else request)
                    ),
                    credentials=sorted({*variables, *(old.credentials if old else ())}),
                    lost=list(old.lost if old else lost),
                    takes=takes,
                )
                note_names(cassettes.name_roots[0], recording.credentials)
                write_whole(self.folders[0].file(name), recording.dump())
            return name


class Cassettes:
    """A project's stores, with the rules that key and scrub them."""

    def __init__(self, project: Project, stages: Mapping[str, bool] | None = None) -> None:
        """`stages` names the suites to see through their stage, and says of each whether it is fresh."""
        self.project = project
        self.keying = Keying(project.settings)
        self.scrubber = Scrubber(project.settings.redact)
        self._stages = stages or {}
        self._stores: dict[str, Store] = {}
        # Where the names of credential variables are noted. The first takes the writes.
        self.name_roots = [*map(project.stage, self._stages), project.cassettes]

    def name_for(self, key: str) -> str:
        """Return the name of a new recording."""
        return f"{key}-{self.keying.rules}" if self.keying.rules else key

    def key_of(self, recording: Recording) -> str:
        """Return a recording's key under today's rules."""
        return self.keying.key(self.scrubber.request(recording.request.request()))

    def store(self, suite: str) -> Store:
        """Return a suite's store."""
        if suite not in self._stores:
            paths = [self.project.folder(suite)]
            if suite in self._stages:
                paths = [self.project.stage(suite), *([] if self._stages[suite] else paths)]
            elif suite == SHARED:
                # Other suites use these too, so even a fresh stage only adds to them.
                paths = [*(self.project.stage(staged) / SHARED for staged in self._stages), *paths]
            self._stores[suite] = Store(suite, [Folder(path, self) for path in paths], self)
        return self._stores[suite]
