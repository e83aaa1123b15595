"""Describe the difference between two texts as short edits, each with some context."""

import re

from harness.explain.explanation import Edit
from harness.textdiff import Change, changes

_TOKEN = re.compile(r"\s+|\S+")
_MOST_TOKENS = 1500
_CONTEXT = 50
_LONGEST_SPAN = 160


def word_edits(path: str, before: str | None, after: str | None) -> list[Edit]:
    """Return the edits that turn `before` into `after`. None is a field that is absent."""
    if before is None or after is None:
        old, new = (None if text is None else _short(text) for text in (before, after))
        return [
            Edit(path=path, before=old, after=new, removed=[old] if old else [], added=[new] if new else [])
        ]
    return [
        Edit(
            path=path,
            before=_in_context(before, hunk[0].old.start, hunk[-1].old.stop),
            after=_in_context(after, hunk[0].new.start, hunk[-1].new.stop),
            removed=[_short(before[change.old]) for change in hunk if before[change.old]],
            added=[_short(after[change.new]) for change in hunk if after[change.new]],
        )
        for hunk in _hunks(before, after)
    ]


def _hunks(before: str, after: str) -> list[list[Change]]:
    """Group the changes that are close to each other on one line."""
    hunks: list[list[Change]] = []
    for change in changes(before, after, _TOKEN, _MOST_TOKENS):
        gap = before[hunks[-1][-1].old.stop : change.old.start] if hunks else None
        if gap is not None and len(gap) < _CONTEXT and "\n" not in gap:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    return hunks


def _in_context(text: str, start: int, end: int) -> str:
    left, right = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
    left = left.rpartition("\n")[2] if "\n" in left or start <= _CONTEXT else "…" + left.split(" ", 1)[-1]
    right = (
        right.partition("\n")[0]
        if "\n" in right or end + _CONTEXT >= len(text)
        else right.rsplit(" ", 1)[0] + "…"
    )
    return left + _short(text[start:end]) + right


def _short(text: str) -> str:
    return (
        text if len(text) <= _LONGEST_SPAN else f"{text[: _LONGEST_SPAN // 2]}…{text[-_LONGEST_SPAN // 2 :]}"
    )
