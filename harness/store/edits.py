"""The difference between two texts, in words."""

import re
from difflib import SequenceMatcher
from os.path import commonprefix

from harness.store.explanation import Edit

_TOKEN = re.compile(r"\s+|\S+")
_MOST_TOKENS = 1500  # the matcher is quadratic; a longer change is shown as one span
_CONTEXT = 50
_LONGEST_SPAN = 160


def word_edits(path: str, before: str | None, after: str | None) -> list[Edit]:
    if before is None or after is None:
        old, new = (None if text is None else _short(text) for text in (before, after))
        return [
            Edit(path=path, before=old, after=new, removed=[old] if old else [], added=[new] if new else [])
        ]
    edits = []
    for hunk in _hunks(before, after):
        old_spans, new_spans = [span[:2] for span in hunk], [span[2:] for span in hunk]
        edits.append(
            Edit(
                path=path,
                before=_in_context(before, old_spans[0][0], old_spans[-1][1]),
                after=_in_context(after, new_spans[0][0], new_spans[-1][1]),
                removed=[_short(before[start:end]) for start, end in old_spans if start < end],
                added=[_short(after[start:end]) for start, end in new_spans if start < end],
            )
        )
    return edits


def _hunks(before: str, after: str) -> list[list[tuple[int, int, int, int]]]:
    """Changed spans, as offsets in both texts. Those that are close to each other are one hunk."""
    head = len(commonprefix([before, after]))  # noqa: RUF071 (texts, not paths)
    while head and not before[head - 1].isspace():
        head -= 1
    tail = len(commonprefix([before[head:][::-1], after[head:][::-1]]))  # noqa: RUF071
    while tail and not before[len(before) - tail].isspace():
        tail -= 1
    old, new = (
        _TOKEN.findall(before[head : len(before) - tail]),
        _TOKEN.findall(after[head : len(after) - tail]),
    )
    if len(old) + len(new) > _MOST_TOKENS:
        return [[(head, len(before) - tail, head, len(after) - tail)]]
    hunks: list[list[tuple[int, int, int, int]]] = []
    at_old = at_new = head
    for change, i, j, k, m in SequenceMatcher(str.isspace, old, new, autojunk=False).get_opcodes():
        span = (
            at_old,
            at_old := at_old + sum(map(len, old[i:j])),
            at_new,
            at_new := at_new + sum(map(len, new[k:m])),
        )
        if change != "equal":
            if (
                hunks
                and span[0] - hunks[-1][-1][1] < _CONTEXT
                and "\n" not in before[hunks[-1][-1][1] : span[0]]
            ):
                hunks[-1].append(span)
            else:
                hunks.append([span])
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
