"""Sets a case's calls beside the baseline's: which answers to which, what was edited, and where they part."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import zip_longest
from typing import NamedTuple

from harness.history import History
from harness.report import display
from harness.store.folder import is_loose
from harness.suites.outputs.plain import as_text
from harness.suites.request_log import requests_of
from harness.suites.request_parts import HEADERS, RequestPart
from harness.suites.results.evidence import CallNote, Evidence, Piece
from harness.textdiff import shared_start

LONG_START = 1000  # characters that a text must share with an earlier one for them to be left out
_NEAREST = 20  # conversations on either side among which one looks for its like
_CALL_ID = re.compile(r'\b((?:tool_call_|tool_use_|call_|toolUse)?[iI]d"?: )"[^"]*"')


@dataclass(eq=False)
class Side:
    """A call of this run, or of the baseline's."""

    place: int
    note: CallNote
    parts: list[RequestPart]

    @cached_property
    def words(self) -> set[str]:
        return {word for part in self.parts for word in part.text.split()}

    @property
    def reply(self) -> str:
        """All that came back, as one text."""
        note = self.note
        tools = (f"calls {tool.name} {as_text(tool.arguments)}" for tool in note.tools)
        said = "\n".join(filter(None, [note.text, *tools, note.error]))
        return said or (note.raw or "" if note.operation != "embeddings" else "")


class PartEdit(NamedTuple):
    """A part of a request as it was and as it is. None is absent."""

    label: str
    before: str | None
    after: str | None


@dataclass
class Pair:
    """A call, and the one that stood in its place in the baseline."""

    old: Side | None
    new: Side | None
    edits: list[PartEdit] = field(default_factory=list)  # those that no earlier pair shows
    diverges: bool = False  # it is the app's first whose replies differ

    @property
    def side(self) -> Side:
        side = self.new or self.old
        assert side
        return side

    @property
    def is_judges(self) -> bool:
        """Whether a metric made the call."""
        return self.side.note.metric is not None

    @property
    def has_same_reply(self) -> bool:
        old, new = self.old, self.new
        return bool(old and new and (old.reply, old.note.status) == (new.reply, new.note.status))


def aligned(evidence: Evidence, history: History[Piece]) -> list[Pair]:
    """Return this run's calls in order, each with the baseline's, and those that are no longer made."""
    new = _sides(evidence.calls, history)
    if evidence.earlier is None or (evidence.earlier.missing and not evidence.earlier.calls):
        return [Pair(None, side) for side in new]
    placed = []
    earlier = _sides(evidence.earlier.calls, history)
    # A baseline that kept only totals does not say which of its calls were a judge's.
    parts_judges = evidence.earlier.knows_judges
    for then, now in _matched(_threads(earlier, parts_judges), _threads(new, parts_judges)):
        for old, side in zip_longest(then, now):
            place = side.place if side else now[-1].place if now else len(new)
            placed.append((place, Pair(old, side)))
    pairs = [pair for _, pair in sorted(placed, key=lambda each: each[0])]
    the_apps = [pair for pair in pairs if not pair.is_judges]
    _add_edits(the_apps)
    _add_edits([pair for pair in pairs if pair.is_judges])
    # With recordings gone, a call that has no partner may have had one.
    if not evidence.earlier.missing and (first := next((p for p in the_apps if not p.has_same_reply), None)):
        first.diverges = True
    return pairs


def earlier_note(evidence: Evidence) -> str:
    """Return what a reader must know of the baseline's calls, if some are gone."""
    if not (evidence.earlier and evidence.earlier.missing):
        return ""
    gone = display.count(evidence.earlier.missing, "recording")
    return f"The baseline's side lacks {gone}: pruned or replaced, and not to be had from git."


def _sides(notes: Sequence[CallNote], history: History[Piece]) -> list[Side]:
    requests = requests_of(notes, history)
    return [Side(place, note, requests[place]) for place, note in enumerate(notes)]


def _threads(sides: Sequence[Side], parts_judges: bool) -> dict[object, list[list[Side]]]:
    """Return the conversations and lone calls, by the kind that one can be compared with."""
    threads = defaultdict(list)
    for side in sides:
        threads[side.note.conversation or -1 - side.place].append(side)
    kinds: dict[object, list[list[Side]]] = defaultdict(list)
    for thread in threads.values():
        note = thread[0].note
        is_judges = parts_judges and note.metric is not None
        kinds[note.sample, is_judges, note.operation or (note.method, note.url.partition("?")[0])].append(
            thread
        )
    return kinds


def _matched(
    old: Mapping[object, list[list[Side]]], new: Mapping[object, list[list[Side]]]
) -> Iterator[tuple[list[Side], list[Side]]]:
    """Pair the threads that open with the same request, then those whose openings share most words."""
    for kind in {**new, **old}:
        by_key, left = defaultdict[str, deque[list[Side]]](deque), []
        for thread in old.get(kind, ()):
            by_key[thread[0].note.key].append(thread)
        for thread in new.get(kind, ()):
            if same := by_key[thread[0].note.key]:
                yield same.popleft(), thread
            else:
                left.append(thread)
        rest = sorted((thread for same in by_key.values() for thread in same), key=lambda t: t[0].place)
        then, now = dict(enumerate(rest)), dict(enumerate(left))
        near = [(i, j) for j in now for i in range(j - _NEAREST, j + _NEAREST + 1) if i in then]
        for _, i, j in sorted((-_likeness(then[i][0], now[j][0]), i, j) for i, j in near):
            if i in then and j in now:
                yield then.pop(i), now.pop(j)
        yield from ((thread, []) for thread in then.values())
        yield from (([], thread) for thread in now.values())


def _likeness(one: Side, other: Side) -> float:
    return len(one.words & other.words) / (len(one.words | other.words) or 1)


def _add_edits(pairs: Sequence[Pair]) -> None:
    seen: set[PartEdit] = set()
    last: dict[str, PartEdit] = {}
    without_ids = cache(lambda text: _CALL_ID.sub(r"\1", text))  # a provider makes them up for each reply
    for pair in pairs:
        old, new = pair.old, pair.new
        if not (old and new) or old.note.key == new.note.key:
            continue
        # Replies are compared as replies, and a loose recording kept few of its headers.
        skipped = {"assistant", "model"} if (new.note.turn or 1) > 1 else set()
        skipped |= {HEADERS} if is_loose(old.note.key) else set()
        then, now = ([part for part in side.parts if part.label not in skipped] for side in (old, new))
        for edit in _edits(then, now):
            if edit not in seen and without_ids(edit.before or "\0") != without_ids(edit.after or "\0"):
                seen.add(edit)
                if (rest := _past(last.get(edit.label), edit)).before != rest.after:
                    pair.edits.append(rest)
                last[edit.label] = edit


def _edits(old: Sequence[RequestPart], new: Sequence[RequestPart]) -> Iterator[PartEdit]:
    gone, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
    if old != new and not (gone or added):
        yield PartEdit(
            "order", *("\n".join(display.one_line(p.text, 60) for p in side) for side in (old, new))
        )
    for label in dict.fromkeys(part.label for part in (*added, *gone)):
        texts = ([part.text for part in side.elements() if part.label == label] for side in (gone, added))
        yield from (PartEdit(label, *both) for both in zip_longest(*texts))


def _past(earlier: PartEdit | None, edit: PartEdit) -> PartEdit:
    """Leave out the start of a text that only grew since the last call."""
    if not (earlier and earlier.before and earlier.after and edit.before and edit.after):
        return edit
    old, new = shared_start(earlier.before, edit.before), shared_start(earlier.after, edit.after)
    if min(old, new) < LONG_START:
        return edit
    return PartEdit(edit.label, "…" + edit.before[old:], "…" + edit.after[new:])
