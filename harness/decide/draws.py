"""Which cases are one draw: those that the same reply could have moved.

A reply that both sides used did not move anything, so only the recordings that differ tie cases together.
One that most of the suite shares, such as a planner's, is background for a case that has a narrower one.
Otherwise it would make every suite one draw, and hide any fall.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

from harness.suites.results.scorecard import Row

Pairs = Sequence[tuple[Row, Row]]  # the cases that are unchanged, before and after
Draws = Sequence[Sequence[int]]  # for each draw, the places of its cases in a list
_Recordings = frozenset[str]

_PIECES = 5  # to half of the suite, where a chain is cut up: enough draws to show a fall


def draws_in(pairs: Pairs, suite_size: int = 0) -> Draws:
    """Return the draws of a comparison. `suite_size` is for a run that has asked only some of the cases."""
    half = max(suite_size, len(pairs)) / 2
    verdicts = {name for pair in pairs for row in pair if row.judge for name in row.judge.recordings}
    renewed: dict[int, _Recordings] = {}
    replayed: dict[int, _Recordings] = {}
    for place, (old, new) in enumerate(pairs):
        before, after = frozenset(old.recordings), frozenset(new.recordings)
        # A verdict on another output follows from the app's move. On the same output, it is what moved.
        if verdicts and (before == after or not old.has_output_of(new)):
            before, after = before - verdicts, after - verdicts
        if after <= before:
            replayed[place] = before - verdicts
        elif old.judge is None and new.judge and new.judge.recordings:
            # An earlier release's row does not say which recordings are verdicts, so they are its own.
            renewed[place] = (after - before) | {f"case {place}"}
        else:
            renewed[place] = before ^ after
    return sorted([*_sharing_new_replies(renewed, half), *_sharing_every_reply(replayed, half)])


def draws_of(rows: Sequence[Row]) -> Draws:
    """Return the draws of one run's figure, in which every reply of the app's has a part."""
    used = {place: frozenset(row.app_recordings) for place, row in enumerate(rows)}
    return sorted(_sharing_new_replies(used, len(rows) / 2))


def has_new_replies(old: Row, new: Row) -> bool:
    """Return whether a case was asked again. A reply that came back byte for byte still took its own time."""
    if old.recordings != new.recordings:
        return not set(new.recordings) <= set(old.recordings)
    return old.calls == new.calls and old.seconds != new.seconds


def has_noise(old: Row, new: Row) -> bool:
    """Return whether a new reply may have moved a case. A verdict on another output follows from the move."""
    used = new.recordings if old.has_output_of(new) else new.app_recordings
    return not set(used) <= set(old.recordings)


def _sharing_new_replies(cases: Mapping[int, _Recordings], half: float) -> Iterator[list[int]]:
    """Yield the cases that are linked by their recordings, leaving out links that would join most of them."""
    users = Counter(name for names in cases.values() for name in names)
    links: dict[int, _Recordings] = {}
    only_background: dict[int, _Recordings] = {}
    for place, names in cases.items():
        shared = frozenset(name for name in names if 1 < users[name] <= half)
        if shared:
            links[place] = shared
        elif names and all(users[name] > half for name in names):
            only_background[place] = names
        else:
            yield [place]
    yield from _alike(only_background)
    for chain in _chains(links):
        if len(chain) <= half:
            yield sorted(chain)
        else:
            yield from _pieces({place: links[place] for place in chain}, half / _PIECES)


def _sharing_every_reply(cases: Mapping[int, _Recordings], half: float) -> Iterator[list[int]]:
    """Yield the draws of cases that have no new reply, and so were moved by code if at all."""
    for group in _alike(cases):
        if cases[group[0]] and len(group) <= half:
            yield group
        else:
            yield from ([place] for place in group)


def _alike(cases: Mapping[int, Hashable]) -> Collection[list[int]]:
    groups = defaultdict(list)
    for place, key in cases.items():
        groups[key].append(place)
    return groups.values()


def _chains(links: Mapping[int, _Recordings]) -> Iterator[list[int]]:
    """Yield the connected components of cases, with neighbours in order. Each recording is followed once."""
    users = defaultdict(list)
    for place, names in links.items():
        for name in names:
            users[name].append(place)
    reached = set()
    for start in links:
        if start in reached:
            continue
        reached.add(start)
        chain = [start]
        for place in chain:  # it grows as it is walked
            for name in sorted(links[place]):
                found = [other for other in users.pop(name, ()) if other not in reached]
                reached.update(found)
                chain += found
        yield chain


def _pieces(chain: Mapping[int, _Recordings], most: float) -> list[list[int]]:
    """Cut a chain into runs of at most so many neighbours. Cases with the very same links stay together."""
    pieces: list[list[int]] = []
    latest: dict[str, list[int]] = {}  # the piece that last took a case with this recording
    for group in _alike(chain):
        names = sorted(chain[group[0]])
        neighbours = (latest[name] for name in names if name in latest)
        piece = next((each for each in neighbours if len(each) + len(group) <= most), [])
        if not piece:
            pieces.append(piece)
        piece += group
        latest.update(dict.fromkeys(names, piece))
    return [sorted(piece) for piece in pieces]
