"""Find, for each of many misses, the recording that is most like it, in one pass over the store."""

import functools
import heapq
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

Leaves = dict[str, str]  # by path, such as `messages[0].content`

HEADER = "header "  # begins the path of a header
_COMPARED_IN_FULL = 20_000  # pairs of a miss and a recording
_SAMPLED = 100
_CLUES = 16
_SHORTLIST = 4
_MOST_HOLDERS = 50


def leaves_of(canonical: dict[str, Any]) -> Leaves:
    """Return a request's method, URL, headers and body values as text, by path."""
    found: Leaves = {"method": canonical["method"], "URL": canonical["url"]}
    found |= {HEADER + name: value for name, value in canonical["headers"].items()}
    if "json" not in canonical:
        return found | {"body": canonical["body"].encode(errors="replace").decode()}
    _flatten(canonical["json"], "", found)
    return found


def without_headers(leaves: Leaves) -> Leaves:
    """Return the values that a mask is matched in."""
    return {path: text for path, text in leaves.items() if not path.startswith(HEADER)}


def _flatten(value: Any, path: str, found: Leaves) -> None:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            _flatten(item, f"{path}.{name}" if path else name, found)
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            _flatten(item, f"{path}[{index}]", found)
    else:
        found[path or "body"] = value if isinstance(value, str) else json.dumps(value)


def nearest(misses: Sequence[Leaves], recordings: Sequence[Leaves]) -> Iterator[Leaves | None]:
    """Yield the recording that is most like each miss, or None when there is no recording."""
    return Candidates(recordings).nearest(misses)


class Candidates:
    """Recordings to choose from. Whoever asks about one miss at a time keeps this between them."""

    def __init__(self, recordings: Sequence[Leaves]) -> None:
        self._recordings = recordings

    @functools.cached_property
    def _known(self) -> list[set[str]]:
        return [_features(recording) for recording in self._recordings]

    def nearest(self, misses: Sequence[Leaves]) -> Iterator[Leaves | None]:
        """Yield the recording that is most like each miss, or None when there is no recording."""
        recordings = self._recordings
        if len(recordings) == 1:
            yield from itertools.repeat(recordings[0], len(misses))
        elif len(misses) * len(recordings) <= _COMPARED_IN_FULL:
            for wanted in map(_features, misses):
                scores = [_likeness(wanted, known) for known in self._known]
                yield recordings[scores.index(max(scores))] if scores else None
        else:
            for miss, shortlist in zip(misses, _shortlists(misses, recordings), strict=True):
                wanted, likely = _features(miss), [recordings[index] for index in shortlist or [0]]
                yield max(likely, key=lambda recording: _likeness(wanted, _features(recording)))


def _shortlists(misses: Sequence[Leaves], recordings: Sequence[Leaves]) -> Iterator[list[int]]:
    """Yield the recordings that share most of a miss's rarest words, lines and fields."""
    frequency: Counter[str] = Counter()
    for leaves in (*misses, *recordings[:: max(1, len(recordings) // _SAMPLED)]):
        frequency.update(_features(leaves))
    # Sorted first, so that ties fall the same way under any hash seed.
    clues = [heapq.nsmallest(_CLUES, sorted(_features(miss)), key=frequency.__getitem__) for miss in misses]
    sought = set(itertools.chain.from_iterable(clues))
    holders = defaultdict(list)
    for index, recording in enumerate(recordings):
        for clue in sought.intersection(_pieces(recording)):
            holders[clue].append(index)
    for own in clues:
        votes: dict[int, float] = defaultdict(float)
        for clue in own:
            for index in holders[clue][:_MOST_HOLDERS]:
                votes[index] += 1 / len(holders[clue])
        yield heapq.nlargest(_SHORTLIST, votes, key=votes.__getitem__)


def _pieces(leaves: Leaves) -> list[str]:
    text = "\n".join(leaves.values())
    ends = [f"{path}={end}" for path, value in leaves.items() for end in (value[:64], value[-64:])]
    return text.split() + text.splitlines() + ends


def _features(leaves: Leaves) -> set[str]:
    return set(_pieces(leaves))


def _likeness(one: set[str], other: set[str]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared)
