"""Which recordings may answer a case's request, best first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from harness.store.cassettes import KeyedRequest, Store
from harness.store.folder import RecordingFile
from harness.store.key import private_key
from harness.store.losses import lossy_forms
from harness.store.older.imported import for_a_test, own_file


class Owner(NamedTuple):
    """The names under which a case keeps what it shares with no other."""

    case: str  # for model calls, which its variants share
    effects: str  # with its variant
    siblings: tuple[str, ...] = ()  # the same of its other variants
    is_test: bool = False  # a marked one, whose `case` is its id

    @classmethod
    def of(cls, case: str, variant: str = "", variants: tuple[str, ...] = ()) -> "Owner":
        """Return the owner for a case in one of its suite's variants."""
        others = tuple(f"{case} in {other}" for other in variants if other != variant)
        return cls(case, f"{case} in {variant}" if variant else case, others)

    @classmethod
    def of_test(cls, test: str) -> "Owner":
        """Return the owner for a marked test."""
        return cls(test, test, is_test=True)


def recordings_for(store: Store, asked: KeyedRequest, owner: Owner) -> Iterator[RecordingFile]:
    """Yield the case's own recording, then one that it may share."""
    # A variant has a model call of its own where the reply that they shared did not fit its masked values.
    may_be_own = asked.traffic != "model" or (asked.masked and owner.effects != owner.case)
    if may_be_own and (found := store.find(private_key(asked.key, owner.effects))):
        yield found
    if asked.traffic != "effect":
        shared = store.find(asked.key)
        # A case has a private one only where the shared one is another's, so most calls read one file.
        is_own = shared is not None and shared.recording.case == owner.case
        if (asked.masked or not is_own) and (found := store.find(private_key(asked.key, owner.case))):
            yield found
        # Two requests that are equal only once they are masked are not the same question.
        if shared and (is_own or not asked.masked):
            yield shared
        # Where those do not fit the client's timeout, the case has recorded one that does.
        if not may_be_own and (found := store.find(private_key(asked.key, owner.effects))):
            yield found
    for loose in _loose(store, asked):
        if not (owner.is_test and any(take.files for take in loose.recording.takes)):
            yield loose
            continue
        recording = for_a_test(loose.recording, own_file(store.imported_files, owner.case))
        if recording:
            yield replace(loose, recording=recording)


def siblings_of(store: Store, asked: KeyedRequest, owner: Owner) -> Iterator[RecordingFile]:
    """Yield the same effect as the case's other variants recorded it, so that all see the same replies."""
    for sibling in owner.siblings if asked.traffic != "model" else ():
        if found := store.find(private_key(asked.key, sibling)):
            yield found


def unowned(store: Store, asked: KeyedRequest) -> Iterator[RecordingFile]:
    """Yield the recordings of what belongs to no case: a download or a token exchange."""
    if found := store.find(asked.key):
        yield found
    yield from _loose(store, asked)


def _loose(store: Store, asked: KeyedRequest) -> Iterator[RecordingFile]:
    if not any(folder.has_loose for folder in store.folders):
        return
    cassettes = store.cassettes
    key = partial(cassettes.loose_key, suite=store.suite)
    request = cassettes.loose_request(asked.raw)
    if not (found := store.find(key(request))) and cassettes.loose_scrubber.read_environment():
        found = store.find(key(request := cassettes.loose_request(asked.raw)))
    if found:
        yield found
    for lost, form in lossy_forms(request):
        if (found := store.find(key(form))) and lost <= set(found.recording.lost):
            yield found
