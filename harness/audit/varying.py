"""Finds what only varies, by setting a request against the same one in another run."""

import re
from collections.abc import Iterator
from typing import Any

from harness.audit.edits import differing
from harness.audit.forms import MASKED, Form, Mask, as_text, masked
from harness.explain.masks import masks_for
from harness.textdiff import changes

_WORD = re.compile(r"[\w-]+|\s+|.", re.DOTALL)
_MOST_TOKENS = 1500
_MOST_WORDS = 4  # of a value with no known shape. More is a text, in which an edit could hide
_BEFORE = re.compile(r"(?:^|[^\W\d]{1,12}[^\w<>]{0,4})\Z")
_AFTER = re.compile(r"\Z|[^\w<>]{1,4}(?:[^\W\d]{1,12}|\Z)")


def masks_between(one: Form, other: Form) -> list[Mask] | None:
    """Return masks under which two runs' requests are the same, or None if there are none."""
    masks = []
    for place, old, new in differing(one, other):
        if not (_is_plain(old) and _is_plain(new)):
            return None
        masks += [Mask(place, pattern) for pattern in _patterns(str(old), str(new))]
    if as_text(masked(one, masks)) != as_text(masked(other, masks)):
        return None
    return masks


def _is_plain(value: Any) -> bool:
    return type(value) in (str, int, float)


def _patterns(old: str, new: str) -> Iterator[str]:
    """Yield a pattern for each id, time or number that differs, and then for a few words of any kind."""
    for pattern in masks_for([(old, new)]):
        old, new = re.sub(pattern, MASKED, old), re.sub(pattern, MASKED, new)
        yield pattern
    if sorted(_WORD.findall(old)) == sorted(_WORD.findall(new)):
        return  # a set's order. A mask would hide its members
    found = changes(old, new, _WORD, _MOST_TOKENS)
    if not found:
        return
    # What both texts begin and end with stays. So a mask is for one stretch, and cannot grow into a prompt.
    start, old_end, new_end = found[0].old.start, found[-1].old.stop, found[-1].new.stop
    words = max(len(old[start:old_end].split()), len(new[start:new_end].split()))
    before = _BEFORE.search(old, max(0, start - 16), start)
    after = _AFTER.match(old, old_end)
    if before and after and 0 < words <= _MOST_WORDS:
        left = f"(?<={re.escape(before[0])})" if before[0] else r"\A"
        right = f"(?={re.escape(after[0])})" if after[0].strip() else r"(?=\s*\Z)"
        pattern = rf"{left}\S+?(?: \S+?){{0,{words - 1}}}{right}"
        if len(re.findall(pattern, old)) == 1:
            yield pattern
