"""Explain misses: each against its nearest recording, and those with one cause together."""

import functools
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from harness.errors import DamagedFile
from harness.explain.edits import word_edits
from harness.explain.explanation import Edit, MissGroup
from harness.explain.masks import mask_for
from harness.store.cassettes import Cassettes, Store
from harness.store.folder import SHORT_NAME, is_loose
from harness.store.format import StoredRequest
from harness.store.nearest import HEADER, Leaves, nearest
from harness.store.older.loose import KEPT_HEADERS
from harness.wire.downloads import is_download

_MOST_EDITS = 4
DOWNLOAD = (
    "This is a download, not a prompt change: a library fetches it when its cache is cold. To let replay "
    "fetch it, add allow_downloads = true to [tool.harness]. Or warm that cache before the tests run "
    "(for tiktoken, set TIKTOKEN_CACHE_DIR)."
)
ANOTHERS = (
    "The same request is recorded for another case. An effect's reply, and the reply to a request that a "
    "rule has masked, is kept for one case alone."
)
_LOOSE = "\0loose"  # marks the leaves of a recording that kept few headers
OTHER_SERVER = (
    "It goes to another server than the recording did. If that is because a variable such as "
    'OPENAI_BASE_URL is unset here, give it a default in [tool.harness]: env = {OPENAI_BASE_URL = "..."}'
)


@dataclass
class _Miss:
    case: str
    request: StoredRequest
    paths: tuple[str, ...] = ()
    texts: list[tuple[str | None, str | None]] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    hint: str | None = None

    def cause(self) -> Hashable:
        return self.hint or tuple((_general(e.path), tuple(e.removed), tuple(e.added)) for e in self.edits)


def explain(
    cassettes: Cassettes,
    suite: str,
    missed: Sequence[tuple[str, StoredRequest]],
    used_before: Mapping[str, Sequence[str]],
) -> list[MissGroup]:
    """Return a suite's misses in groups with one cause, as `Explainer.explain` does."""
    return Explainer(cassettes.store(suite)).explain(missed, used_before)


class Explainer:
    """Explains the misses in one store. It reads no recording twice, however often it is asked."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._files = {
            name[:SHORT_NAME]: (folder, name) for folder in store.folders for name in folder.names()
        }
        self._leaves = functools.cache(self._read_leaves)

    def explain(
        self, missed: Sequence[tuple[str, StoredRequest]], used_before: Mapping[str, Sequence[str]]
    ) -> list[MissGroup]:
        """Return the misses in groups with one cause, the largest first.

        `missed` holds each request with its case, and `used_before` the start of the names of the
        recordings that each case had.
        """
        misses = [_Miss(case, request) for case, request in missed]
        wanted = [self._store.leaves(miss.request.request()) for miss in misses]
        found = self._nearest(wanted, [used_before.get(miss.case, ()) for miss in misses])
        for miss, leaves, near in zip(misses, wanted, found, strict=True):
            _compare(miss, leaves, near)
        return sorted((_group(group) for group in _by_cause(misses)), key=lambda group: -group.count)

    def _nearest(self, wanted: list[Leaves], own: list[Sequence[str]]) -> list[Leaves | None]:
        """Find each miss's nearest recording among those that its case had or, with none, among all."""
        by_candidates = defaultdict(list)
        for index, names in enumerate(own):
            by_candidates[tuple(filter(self._leaves, names))].append(index)
        found: dict[int, Leaves | None] = {}
        for names, indexes in by_candidates.items():
            recordings = list(filter(None, map(self._leaves, names or self._files)))
            found.update(zip(indexes, nearest([wanted[index] for index in indexes], recordings), strict=True))
        return [found[index] for index in range(len(wanted))]

    def _read_leaves(self, short: str) -> Leaves | None:
        if short not in self._files:
            return None
        folder, name = self._files[short]
        try:
            leaves = self._store.leaves(folder.request(name))
        except DamagedFile:  # it is named when a request needs it
            return None
        if is_loose(name):
            leaves[_LOOSE] = ""
        return leaves


def _compare(miss: _Miss, leaves: Leaves, near: Leaves | None) -> None:
    """Note on a miss how it differs from its nearest recording."""
    if is_download(miss.request.method, miss.request.url):
        miss.hint = DOWNLOAD
    elif near is None:
        miss.hint = "Nothing is recorded yet."
    else:
        miss.paths = tuple(path for path in leaves | near if _differs(path, leaves, near))
        miss.texts = [(near.get(path), leaves.get(path)) for path in miss.paths]
        for path, (before, after) in zip(miss.paths[:_MOST_EDITS], miss.texts, strict=False):
            miss.edits += word_edits(path, before, after)
        if urlsplit(near["URL"]).netloc != urlsplit(leaves["URL"]).netloc:
            miss.hint = OTHER_SERVER
        elif not miss.paths:
            miss.hint = ANOTHERS


def _differs(path: str, leaves: Leaves, near: Leaves) -> bool:
    unkept = _LOOSE in near and path.startswith(HEADER) and path.removeprefix(HEADER) not in KEPT_HEADERS
    return path != _LOOSE and not unkept and leaves.get(path) != near.get(path)


def _by_cause(misses: list[_Miss]) -> list[list[_Miss]]:
    """Group by the edit; then those that are left alone, by the fields that they differ in."""
    by_edit, by_place = defaultdict(list), defaultdict(list)
    for miss in misses:
        by_edit[miss.cause()].append(miss)
    for group in by_edit.values():
        if len(group) == 1:
            by_place[group[0].hint, frozenset(map(_general, group[0].paths))].append(group[0])
    return [*(group for group in by_edit.values() if len(group) > 1), *by_place.values()]


def _general(path: str) -> str:
    return re.sub(r"\[\d+\]", "[]", path)


def _group(misses: list[_Miss]) -> MissGroup:
    first, hint = misses[0], misses[0].hint
    if len({miss.cause() for miss in misses}) > 1:
        hint = "Each differs from its nearest recording in its own way. The first:"
    elif len(first.edits) > _MOST_EDITS or len(first.paths) > _MOST_EDITS:
        hint = "The first few of many differences from the nearest recording:"
    differing = dict(zip(first.paths, first.texts, strict=True))
    headers = {path for miss in misses for path in miss.paths if path.startswith(HEADER)}
    return MissGroup(
        count=len(misses),
        cases=sorted({miss.case for miss in misses}),
        request=f"{first.request.method} {first.request.url}",
        edits=first.edits[:_MOST_EDITS],
        hint=hint,
        mask=mask_for([texts for path, texts in differing.items() if path not in headers]),
        headers=sorted(path.removeprefix(HEADER) for path in headers),
    )
