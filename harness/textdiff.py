"""Find where two texts differ, in bounded time."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

Pieces = list[tuple[str, bool]]  # True: only this side has it
_Stretch = tuple[int, int, int, int]  # of tokens: the start and end in the old, and in the new

_WORDS_AND_MARKS = re.compile(r"\w+|\s+|.")
_MOST_HIGHLIGHTED = 600  # tokens; low, as a report highlights every changed case
_ANCHORS = (16, 4)  # tokens in a row that show two long texts to be in step again


class Change(NamedTuple):
    """A stretch of the old text, and the stretch of the new one that took its place."""

    old: slice
    new: slice


def changes(before: str, after: str, token: re.Pattern[str], most_tokens: int) -> list[Change]:
    """Return the stretches that differ, in whole tokens.

    Matching is worse than linear. So a stretch of more than `most_tokens` is first cut wherever the texts
    fall in step again, and what is still too long then is one change.
    """
    old, new = token.findall(before), token.findall(after)
    old_at, new_at = (list(accumulate(map(len, side), initial=0)) for side in (old, new))
    return [
        Change(slice(old_at[i], old_at[j]), slice(new_at[k], new_at[m]))
        for i, j, k, m in _differing(old, new, most_tokens, _ANCHORS)
    ]


def _differing(old: list[str], new: list[str], most: int, anchors: Sequence[int]) -> Iterator[_Stretch]:
    head = shared_length(old, new)
    tail = shared_length(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(old) + len(new) <= most:
        for kind, i, j, k, m in SequenceMatcher(str.isspace, old, new, autojunk=False).get_opcodes():
            if kind != "equal":
                yield head + i, head + j, head + k, head + m
    elif anchors:
        for i, j, k, m in _out_of_step(old, new, anchors[0]):
            for a, b, c, d in _differing(old[i:j], new[k:m], most // 4, anchors[1:]):
                yield head + i + a, head + i + b, head + k + c, head + k + d
    else:
        yield head, head + len(old), head, head + len(new)


def _out_of_step(old: list[str], new: list[str], anchor: int) -> Iterator[_Stretch]:
    """Yield the stretch from each difference to the nearest `anchor` tokens that both have. Linear."""
    i = k = 0
    while i < len(old) or k < len(new):
        if i < len(old) and k < len(new) and old[i] == new[k]:
            i, k = i + 1, k + 1
            continue
        in_old: dict[tuple[str, ...], int] = {}
        in_new: dict[tuple[str, ...], int] = {}
        j, m = len(old), len(new)
        for step in range(max(j - i, m - k)):
            here, there = tuple(old[i + step : i + step + anchor]), tuple(new[k + step : k + step + anchor])
            in_old.setdefault(here, i + step)
            in_new.setdefault(there, k + step)
            if shared := next(
                (run for run in (here, there) if run and run in in_old and run in in_new), None
            ):
                j, m = in_old[shared], in_new[shared]
                break
        yield i, j, k, m
        i, k = j, m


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


def shared_start(one: str, other: str) -> int:
    """Return how many characters at the start of both are the same, quickly also for long texts."""
    return bisect_left(range(len(one)), True, key=lambda last: not other.startswith(one[: last + 1]))


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    """Return how many items at the start of both are the same."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
