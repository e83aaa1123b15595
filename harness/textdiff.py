"""Find where two texts differ, in bounded time."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

Pieces = list[tuple[str, bool]]  # True: only this side has it

_LINES = re.compile(r".*\n|.+")
_WORDS_AND_MARKS = re.compile(r"\w+|\s+|.")
_MOST_HIGHLIGHTED = 600  # tokens; low, as a report highlights every changed case


class Change(NamedTuple):
    """A stretch of the old text, and the stretch of the new one that took its place."""

    old: slice
    new: slice


def changes(before: str, after: str, token: re.Pattern[str], most_tokens: int) -> list[Change]:
    """Return the stretches that differ, in whole tokens.

    Matching is worse than linear. So with more than `most_tokens` between the first difference and the
    last, that part is matched by line, and with more lines than that it is one change.
    """
    old, new = token.findall(before), token.findall(after)
    head = shared_length(old, new)
    tail = shared_length(old[head:][::-1], new[head:][::-1])
    start = sum(map(len, old[:head]))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(old) + len(new) > most_tokens:
        old, new = _LINES.findall("".join(old)), _LINES.findall("".join(new))
    if len(old) + len(new) > most_tokens:
        old, new = ["".join(old)], ["".join(new)]
    old_at, new_at = (list(accumulate(map(len, side), initial=start)) for side in (old, new))
    return [
        Change(slice(old_at[i], old_at[j]), slice(new_at[k], new_at[m]))
        for kind, i, j, k, m in SequenceMatcher(str.isspace, old, new, autojunk=False).get_opcodes()
        if kind != "equal"
    ]


def highlight(before: str, after: str) -> tuple[Pieces, Pieces]:
    """Return each text cut into the pieces that the other shares and the pieces that it does not."""
    found = changes(before, after, _WORDS_AND_MARKS, _MOST_HIGHLIGHTED)
    return _cut(before, [change.old for change in found]), _cut(after, [change.new for change in found])


def _cut(text: str, changed: list[slice]) -> Pieces:
    pieces, at = [], 0
    for span in changed:
        pieces += [(text[at : span.start], False), (text[span], True)]
        at = span.stop
    return [piece for piece in [*pieces, (text[at:], False)] if piece[0]]


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    """Return how many items at the start of both are the same."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
