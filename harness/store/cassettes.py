"""A project's recordings: what a request is, and which store holds its takes."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote_plus

from harness.errors import DamagedFile
from harness.models import Request
from harness.providers.routes import find_endpoint
from harness.rewrite.paths import Folders, names_temp
from harness.rewrite.secrets.scrub import Scrubber
from harness.settings import RUNS, SHARED, Project
from harness.store.folder import Folder, RecordingFile, is_loose
from harness.store.format import Recording, Take
from harness.store.key import KEY_LENGTH, Keying, Values, private_key
from harness.store.locks import Locks
from harness.store.nearest import Leaves, leaves_of
from harness.store.older.imported import files_in
from harness.store.older.loose import DIGEST_PREFIX, LooseScrubber
from harness.store.signers import Signers
from harness.wire.json_body import parse_json

# doubtful: it has the look of a model call on a host that we do not know, and its reply will tell.
Traffic = Literal["model", "doubtful", "effect"]


@dataclass(slots=True)
class KeyedRequest:
    """A request, scrubbed and keyed."""

    raw: Request = field(repr=False)
    request: Request
    key: str
    masked: bool  # a rule left a part of it out of the key
    traffic: Traffic
    values: Values
    is_mapped: bool = False  # `request` has markers, or recorded ids, where `raw` has this run's
    is_private: bool = False  # its recording must say that it is one case's, since its text does not
    present: Values | None = None  # `values` as they are in this run, if that is otherwise


class Store:
    """One suite's recordings. A stage lies over the gate's folder and takes all the writes."""

    def __init__(self, suite: str, folders: Sequence[Folder], cassettes: "Cassettes") -> None:
        self.suite = suite
        self.folders = folders
        self.cassettes = cassettes
        self.keying = cassettes.keying_for(suite)

    def identify(self, raw: Request) -> KeyedRequest:
        """Scrub and key a request under this suite's rules."""
        return self.cassettes.identify(raw, self.suite)

    def alias(self, asked: KeyedRequest, raw: Request) -> KeyedRequest | None:
        """Return a request under the key that earlier releases gave it, if that is another."""
        earlier = self.cassettes.scrubber.earlier_form(raw, asked.request)
        if earlier:
            key = self.cassettes.keying_for(self.suite).of(*earlier).digest[:KEY_LENGTH]
            if key != asked.key:
                return replace(asked, key=key)
        return None

    def leaves(self, request: Request) -> Leaves:
        """Return each value that a request's key covers, as a mask would see it."""
        form = self.keying.canonical(self.cassettes.scrubber.request(request))
        return leaves_of(form if self.keying.has_masks else form | {"url": unquote_plus(form["url"])})

    def named(self, name: str) -> RecordingFile | None:
        """Return the recording in a file, if it is there."""
        found = (RecordingFile(name, each, folder) for folder in self.folders if (each := folder.read(name)))
        return next(found, None)

    def find(self, key: str) -> RecordingFile | None:
        """Return the recording that answers a key, if any."""
        for folder in self.folders:
            if found := folder.find(key):
                return found
        return None

    def __iter__(self) -> Iterator[RecordingFile]:
        seen: set[str] = set()
        for folder in self.folders:
            for found in folder:
                if found.name not in seen:
                    seen.add(found.name)
                    yield found

    @cached_property
    def imported_files(self) -> dict[str, int]:
        """The cassettes that were imported as files, each with the number of its calls."""
        loose = (self.named(name) for folder in self.folders for name in folder.names() if is_loose(name))
        return files_in(found.recording for found in loose if found)

    @cached_property
    def waiting(self) -> "Store | None":
        """The suite's stage, unless the store is seen through it. Shared calls may wait in any stage."""
        stage = self.cassettes.project.stage(self.suite)
        paths = sorted(stage.parent.glob(f"[!.]*/{SHARED}")) if self.suite == SHARED else [stage]
        apart = [path for path in paths if path != self.folders[0].path and path.is_dir()]
        if not apart:
            return None
        return Store(self.suite, [self.cassettes.folder(path, self.suite) for path in apart], self.cassettes)

    def change(
        self, key: str, request: Request, edit: Callable[[list[Take]], list[Take]], **fields: Any
    ) -> RecordingFile:
        """Rewrite a recording's takes, safely beside other processes, and return it.

        `fields` are those of a recording that is new.
        """
        with self.cassettes.locks.hold(key[:2]):
            found = self.find(key)
            old = found.recording.takes if found else []
            takes = sorted(edit(list(old)), key=lambda take: (take.sample, take.n))
            if found and takes == old:
                return found
            if found:
                name, recording = found.name, found.recording.model_copy(update={"takes": takes})
                # The file keeps its name, and so its request. That is scrubbed again, for newer rules.
                with contextlib.suppress(DamagedFile):  # a lost part is written anew
                    kept = found.request()
                    request = kept if is_loose(name) else self.cassettes.scrubber.request(kept)
            else:
                name = self.folders[0].name_for(key)
                recording = Recording(harness_recording=2, takes=takes, **fields)
            self.folders[0].write(name, recording, request)
            return RecordingFile(name, recording, self.folders[0], key)


class Cassettes:
    """A project's stores, with the rules that key and scrub them."""

    def __init__(self, project: Project, stages: Mapping[str, bool] | None = None) -> None:
        """`stages` names the suites to see through their stage, and says of each whether it is fresh."""
        self.project = project
        self.keying = Keying(project.settings)
        settings = project.settings
        self.scrubber = Scrubber(settings.redact, settings.not_secret, settings.ignore_headers)
        self.signers = Signers(self.scrubber, project.root)
        self.locks = Locks(project)
        self.stages = stages or {}
        self.masks: dict[str, Sequence[str]] = {}  # of the suites that have their own
        self._keyings: dict[str, Keying] = {}
        self._stores: dict[str, Store] = {}
        # Where credential variables are noted. The first takes the writes.
        self.name_roots = [*map(project.stage, self.stages), project.cassettes]
        self.scrubber.secrets.read_notes(*self.name_roots)

    @cached_property
    def loose_scrubber(self) -> LooseScrubber:
        return LooseScrubber(self.project.settings.redact)

    @cached_property
    def folders(self) -> Folders:
        return Folders(self.project.root)

    def use_masks(self, masks: Mapping[str, Sequence[str]]) -> None:
        """Key these suites under masks of their own too. Only collecting them tells which they have."""
        for suite, own in masks.items():
            if self.masks.get(suite) != own:
                self.masks[suite], self._keyings[suite] = own, Keying(self.project.settings, own)
                self._stores.pop(suite, None)

    def keying_for(self, suite: str) -> Keying:
        """Return a suite's rules."""
        return self._keyings.get(suite, self.keying)

    def identify(self, raw: Request, suite: str = SHARED) -> KeyedRequest:
        """Scrub and key a request, and tell which kind of traffic it is."""
        request, data = self.scrubber.parsed(raw)
        endpoint = find_endpoint(request.method, request.url, data if type(data) is dict else request.body)
        traffic: Traffic = "effect"
        if endpoint and endpoint.is_stateless:
            traffic = "model" if endpoint.certain else "doubtful"
        digest, masked, values = self.keying_for(suite).of(request, data)
        return KeyedRequest(raw, request, digest[:KEY_LENGTH], masked, traffic, values)

    def loose_request(self, raw: Request, given: Collection[str] | None = None) -> Request:
        """Return the form from which a request's loose key is made. `given` is as for `as_replayed`."""
        return self.loose_scrubber.request(self.scrubber.as_replayed(raw, given, digests=DIGEST_PREFIX))

    def loose_key(self, request: Request, suite: str = SHARED) -> str:
        """Return the loose key of a request that has been through `loose_scrubber`."""
        return self.keying_for(suite).of(request, parse_json(request.body)).digest

    def key_of(self, found: RecordingFile, suite: str = SHARED) -> str:
        """Return a recording's key under today's rules."""
        if is_loose(found.name):
            return self.loose_key(self.loose_scrubber.request(found.request()), suite)
        asked, recording = self.identify(found.request(), suite), found.recording
        if recording.case is not None and (recording.private or asked.masked or names_temp(asked.request)):
            return private_key(asked.key, recording.case)
        return asked.key

    def folder(self, path: Path, suite: str = SHARED) -> Folder:
        """Return the recordings in a folder, to be found under a suite's rules."""
        return Folder(path, self.project, self.keying_for(suite).rules, partial(self.key_of, suite=suite))

    def store_for_runs(self, name: str) -> Store:
        """Lay the folder of blocks and commands over a suite's, to take all the writes. Return that store."""
        below = self.project.folder(name)
        self._stores[name] = Store(name, [self.folder(below / RUNS, name), self.folder(below, name)], self)
        return self._stores[name]

    def store(self, suite: str) -> Store:
        """Return a suite's store."""
        if suite not in self._stores:
            paths = [self.project.folder(suite)]
            if suite in self.stages:
                paths = [self.project.stage(suite), *([] if self.stages[suite] else paths)]
            elif suite == SHARED:
                # Other suites use these too, so even a fresh stage only adds to them.
                paths = [*(self.project.stage(staged) / SHARED for staged in self.stages), *paths]
            self._stores[suite] = Store(suite, [self.folder(path, suite) for path in paths], self)
        return self._stores[suite]
