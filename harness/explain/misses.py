"""Explain misses, each against its nearest recording."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urlsplit

from harness.errors import DamagedFile
from harness.explain.explanation import MissGroup
from harness.explain.fields import field_to_ignore, is_option
from harness.explain.groups import Miss, grouped
from harness.providers.routes import is_model_url
from harness.store.cassettes import Store
from harness.store.folder import SHORT_NAME, is_loose
from harness.store.format import StoredRequest
from harness.store.nearest import HEADER, Candidates, Leaves
from harness.wire.downloads import is_download
from harness.wire.headers import KEPT_HEADERS

DOWNLOAD = (
    "This is a download, not a prompt change: a library fetches it when its cache is cold. To let replay "
    "fetch it, add allow_downloads = true to [tool.harness]. Or warm that cache before the tests run "
    "(for tiktoken, set TIKTOKEN_CACHE_DIR)."
)
ANOTHERS = (
    "The same request is recorded for another case, but this one needs its own reply. Cases do not share "
    "service calls, masked requests, or imported replies that differ from test to test."
)
_LOOSE = "\0loose"  # among the leaves of a recording that kept few headers. Its text lists what else it lost
OTHER_SERVER = (
    "It goes to another server than the recording did. If that is because a variable such as "
    'OPENAI_BASE_URL is unset here, give it a default in [tool.harness]: env = {OPENAI_BASE_URL = "..."}'
)


class Explainer:
    """Explains the misses in one store. It reads no recording again, however often it is asked."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._files = {
            name[:SHORT_NAME]: (folder, name) for folder in store.folders for name in folder.names()
        }
        self._leaves = functools.cache(self._read_leaves)

    def __len__(self) -> int:
        return len(self._files)

    def explain(
        self, missed: Sequence[tuple[str, StoredRequest]], used_before: Mapping[str, Sequence[str]]
    ) -> list[MissGroup]:
        """Return the misses in groups with one cause, the largest first. It takes what `compare` does."""
        ignored = self._store.cassettes.project.settings.ignore_fields
        return grouped(self.compare(missed, used_before), ignored)

    def compare(
        self, missed: Sequence[tuple[str, StoredRequest]], used_before: Mapping[str, Sequence[str]]
    ) -> list[Miss]:
        """Return how each request differs from its nearest recording.

        `missed` holds each request with its case, and `used_before` the recordings that each case had,
        as its row in the baseline names them.
        """
        misses = [Miss(case, request) for case, request in missed]
        wanted = [self._store.leaves(miss.request.request()) for miss in misses]
        own = [[name.partition(":")[0] for name in used_before.get(miss.case, ())] for miss in misses]
        for miss, leaves, near in zip(misses, wanted, self._nearest(wanted, own), strict=True):
            _compare(miss, leaves, near)
        return misses

    def _nearest(self, wanted: list[Leaves], own: list[list[str]]) -> list[Leaves | None]:
        """Find each miss's nearest recording among those that its case had or, with none, among all."""
        by_candidates = defaultdict(list)
        for index, had in enumerate(own):
            by_candidates[tuple(filter(self._leaves, had))].append(index)
        found: dict[int, Leaves | None] = {}
        for names, indexes in by_candidates.items():
            candidates = self._candidates(names) if names else self._all
            found.update(zip(indexes, candidates.nearest([wanted[index] for index in indexes]), strict=True))
        return [found[index] for index in range(len(wanted))]

    @functools.cached_property
    def _all(self) -> Candidates:
        return self._candidates(self._files)

    def _candidates(self, names: Iterable[str]) -> Candidates:
        return Candidates(list(filter(None, map(self._leaves, names))))

    def _read_leaves(self, short: str) -> Leaves | None:
        if short not in self._files:
            return None
        folder, name = self._files[short]
        try:
            leaves = self._store.leaves(folder.request(name))
            if is_loose(name):
                recording = folder.read(name)
                leaves[_LOOSE] = " ".join(recording.lost if recording else ())
        except DamagedFile:  # it is named when a request needs it
            return None
        return leaves


def _compare(miss: Miss, leaves: Leaves, near: Leaves | None) -> None:
    """Note on a miss how it differs from its nearest recording."""
    if is_download(miss.request.method, miss.request.url):
        miss.hint = DOWNLOAD
        return
    if near is None:
        miss.hint = "Nothing is recorded yet."
        return
    for path in leaves | near:
        if leaves.get(path) != near.get(path) and _is_compared(path, near):
            miss.texts[path] = near.get(path), leaves.get(path)
    if urlsplit(near["URL"]).netloc != urlsplit(leaves["URL"]).netloc:
        miss.hint = OTHER_SERVER
    elif not miss.texts:
        miss.hint = ANOTHERS
    elif is_model_url(miss.request.url):
        for path, texts in miss.texts.items():
            if is_option(path, *texts):
                miss.options[path] = field_to_ignore(path, leaves, near)


def _is_compared(path: str, recorded: Leaves) -> bool:
    """Return whether a recording has kept this part of its request. What it has not is in no key."""
    if _LOOSE not in recorded:
        return True
    lost = recorded[_LOOSE].split()
    if path.startswith(HEADER):
        header = path.removeprefix(HEADER)
        return header in KEPT_HEADERS and header not in lost
    if "properties (order)" in path:
        return "key-order" not in lost
    return path != _LOOSE
