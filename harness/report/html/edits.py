"""The edits to requests that the page's first screen shows: the widest ones of the whole run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.explain.explanation import MissGroup
from harness.gate.receipt import Receipt
from harness.textdiff import Pieces, highlight

_MOST_EDITS = 2
_MOST_CHANGES = 2  # in one text
_CONTEXT = 40  # characters on each side of a change
_LONGEST_CHANGE = 80
_CUT_FIRST_WORD = re.compile(r"^\S{0,15} ")
_CUT_LAST_WORD = re.compile(r" \S{0,15}$")


@dataclass
class WideEdit:
    """The same words changed, in the requests of any number of suites."""

    label: str  # the part of the first request that has it
    before: Pieces
    after: Pieces
    suites: list[str] = field(default_factory=list)  # none for marked tests, imports and wide fixtures
    cases: int = 0


def widest_edits(receipt: Receipt, suites_data: Sequence[dict[str, Any]]) -> list[WideEdit]:
    """Return the edits that reach the most cases, whether their requests are recorded yet or not."""
    found = [*_of_misses(receipt.misses, [])]
    for suite in receipt.suites:
        found += _of_misses(suite.misses, [suite.name])
    for data in suites_data:
        found += _of_calls(data)
    by_words: dict[object, WideEdit] = {}
    for edit in found:
        words = tuple(tuple(text for text, changed in side if changed) for side in (edit.before, edit.after))
        whole = by_words.setdefault(words, WideEdit(edit.label, _brief(edit.before), _brief(edit.after)))
        if not edit.suites or edit.suites[0] not in whole.suites:
            whole.suites += edit.suites
        whole.cases += edit.cases
    return sorted(by_words.values(), key=lambda edit: -edit.cases)[:_MOST_EDITS]


def _of_misses(groups: Sequence[MissGroup], suites: list[str]) -> Iterator[WideEdit]:
    for group in groups:
        for edit in group.edits:
            before, after = highlight(edit.before or "", edit.after or "")
            yield WideEdit(edit.path, before, after, suites, len(group.cases))


def _of_calls(data: dict[str, Any]) -> Iterator[WideEdit]:
    """Yield the edits that several of a suite's cases have or, if just one case has any, its first."""
    places = data["commonEdits"]
    if not places:
        by_case = (
            [turn["edits"] for turn in case.get("turns", ()) if "edits" in turn] for case in data["cases"]
        )
        edited = [turns for turns in by_case if turns]
        if len(edited) == 1:
            places = [(edited[0][0][0], 1)]
    for place, cases in places:
        label, before, after = data["edits"][place]
        yield WideEdit(label, before, after, [data["name"]], cases)


def _brief(pieces: Pieces) -> Pieces:
    """Return a text's first changes, with a few words around each, on one line."""
    kept: Pieces = []
    changes = 0
    for place, (whole, is_changed) in enumerate(pieces):
        text = whole.replace("\n", "↵")
        if is_changed:
            changes += 1
            kept.append((_start(text, _LONGEST_CHANGE), True))
        elif changes == _MOST_CHANGES and place < len(pieces) - 1:
            return [*kept, (_start(text, _CONTEXT).removesuffix("…") + "…", False)]
        elif place == len(pieces) - 1:
            kept.append((_start(text, _CONTEXT), False))
        elif place == 0 and len(text) > _CONTEXT:
            kept.append(("…" + _last_words(text), False))
        elif len(text) > 2 * _CONTEXT:
            kept.append((_start(text, _CONTEXT) + _last_words(text), False))
        else:
            kept.append((text, False))
    return kept


def _start(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return _CUT_LAST_WORD.sub("", text[:length]) + "…"


def _last_words(text: str) -> str:
    return _CUT_FIRST_WORD.sub("", text[-_CONTEXT:])
