"""Offering masks for what varies, each tied to the words beside it so that it hides nothing else."""

import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from harness.rewrite.ids.volatile import NUMBERS, Spot, escaped, is_id, is_known, spots, tokens
from harness.store.key import MASKED

Texts = tuple[str, str]  # one field, before and after

_CONTEXTS = (6, 16, 40)  # characters, to the next word's edge
_REACH = 200
_FEW, _MOST = 8, 40
_WORD_START = re.compile(r"\b\w")
_TIMED = re.compile(r"\(\?<=.*\(\?=[mµun]?s\)")  # a duration, after words of its own


class Field(NamedTuple):
    """A text of a request, before and after."""

    old: str
    new: str
    place: str = ""


def masks_for(pairs: Iterable[Texts | Field], *, only_known: bool = False) -> list[str]:
    """Return masks for the spots in which the pairs differ, and that match nothing which stayed the same."""
    fields = [Field(*each) for each in dict.fromkeys(pairs)]
    changed = [field for field in fields if field.old != field.new]
    found = [(field.old, spots(field.old, field.new)) for field in changed]
    # Once replay has bound a value, it looks steady in the later turns.
    bound = {_sighting(text, spot.start, spot.end) for text, each in found for spot in each}
    choices = {
        tuple(candidates(text, each, index)): None
        for text, each in found
        for index, spot in enumerate(each)
        if spot.is_known or not only_known
    }

    @functools.cache
    def steady_places(mask: str) -> set[str]:
        return {field.place for field in fields if _steady(re.compile(mask), field) - bound}

    @functools.cache
    def is_by_chance(mask: str) -> bool:
        """Two durations are often the same, but that excuses only a place where the duration also varied."""
        find = re.compile(mask).findall
        varied = {place for old, new, place in changed if find(old) != find(new)}
        return bool(_TIMED.fullmatch(mask)) and steady_places(mask) <= varied

    def best(each: Sequence[str]) -> str | None:
        safe = next((mask for mask in each if not steady_places(mask)), None)
        return safe or next(filter(is_by_chance, each), None)

    masks = _chosen(choices, best)
    if len(masks) > _FEW:  # the word before it is each case's own, so go by what most have in common
        uses = Counter(mask for each in choices for mask in each)
        masks = _chosen((sorted(each, key=lambda mask: -uses[mask]) for each in choices), best)
    # The longest first, or a short one could take a part of a longer one's text.
    return _needed(sorted(masks, key=len, reverse=True), {text for each in changed for text in each[:2]})


def _steady(mask: re.Pattern[str], field: Field) -> set[str]:
    """Return the matches that are the same before and after."""
    olds, news = list(mask.finditer(field.old)), mask.findall(field.new)
    in_step = len(olds) == len(news)
    same = (old for index, old in enumerate(olds) if old[0] in ([news[index]] if in_step else news))
    return {_sighting(field.old, *old.span()) for old in same}


def _sighting(text: str, start: int, end: int) -> str:
    """An id is one thing anywhere. A date or a number is only after the same words."""
    return text[start:end] if is_id(text[start:end]) else text[max(0, start - _CONTEXTS[1]) : end]


def _chosen(choices: Iterable[Sequence[str]], best: Callable[[Sequence[str]], str | None]) -> list[str]:
    masks: list[str] = []
    for each in choices:
        if len(masks) < _MOST and not set(masks).intersection(each):
            masks += filter(None, [best(each)])
    return masks


def _needed(masks: Sequence[str], texts: Collection[str]) -> list[str]:
    """Return the masks without those whose every match is another's too."""
    spans = {mask: {(text, m.span()) for text in texts for m in re.finditer(mask, text)} for mask in masks}
    for mask in masks:
        if spans[mask] <= set().union(*(each for other, each in spans.items() if other != mask)):
            del spans[mask]
    return list(spans)


def candidates(text: str, found: Sequence[Spot], index: int) -> list[str]:
    """Return the masks for one of a text's spots, the plainest first."""
    spot = found[index]
    before = text[found[index - 1].end if index else 0 : spot.start]
    after = text[spot.end : found[index + 1].start if index + 1 < len(found) else None]
    behind, ahead = tokens(before[-_REACH:].split(MASKED)[-1]), tokens(after[:_REACH].split(MASKED)[0])

    def lookbehinds(may_change: Callable[[str], bool]) -> list[str]:
        backwards = "".join(token[::-1] for token in takewhile(lambda t: not may_change(t), behind[::-1]))
        starts = (spot.start - len(words) for words in _contexts(backwards))
        # Without the edge, `in ` would match `within ` too.
        edges = ((at, r"\b" if _WORD_START.match(text, at) else "") for at in starts)
        return [f"(?<={edge}{escaped(text[at : spot.start])})" for at, edge in edges]

    right = "".join(takewhile(lambda token: not _may_change(token), ahead))
    lefts, rights = lookbehinds(_may_change), [f"(?={escaped(words)})" for words in _contexts(right)]
    unit = re.match(r"[^\W\d_]{1,3}\b|%", right) if spot.old[-1].isdigit() else None
    shape = spot.shape + (f"(?={unit[0]})" if unit else "")
    edge = "" if re.match(r"\w", before[-1:]) else r"\b" if spot.start else "^"
    by_right = [f"{edge}{spot.shape}{each}" for each in rights]
    by_right += [f"{one}{spot.shape}{other}" for one, other in zip(lefts, rights, strict=False)]
    past_digits = [each + shape for each in lookbehinds(_is_random)]
    has_word = re.search(r"[^\W_]", right[unit.end() if unit else 0 :])  # a unit alone ties it to little
    masks = [each + shape for each in lefts] + (
        by_right + past_digits if has_word else past_digits + by_right
    )
    if spot.shape not in NUMBERS:  # with no word beside it, that would be any number
        head = f"(?<={escaped(before[-1])})" if spot.start else "^"
        masks.append(head + spot.shape + (f"(?={escaped(after[0])})" if after else "$"))
    return list(dict.fromkeys(masks))


def _may_change(token: str) -> bool:
    """A number nearby may well change too, some day."""
    return is_known(token) or bool(re.search(r"\d", token))


def _is_random(token: str) -> bool:
    return is_known(token) or (len(token) > 4 and _may_change(token))


def _contexts(text: str) -> list[str]:
    """Return ever longer beginnings of a text, each of which holds a word."""
    found = (
        re.match(rf"(?s)(?=.*?[^\W_])[\W_]*.{{,{size - 1}}}(?:(?<=\w)\w{{,12}})?", text) for size in _CONTEXTS
    )
    return list(dict.fromkeys(each[0].rstrip() for each in found if each))


def are_equal(masks: Sequence[str], texts: Texts) -> bool:
    """Return whether the two texts are the same under the masks."""
    before, after = texts
    for mask in masks:
        before, after = re.sub(mask, MASKED, before), re.sub(mask, MASKED, after)
    return before == after


def mask_for(pairs: Sequence[tuple[str | None, str | None]]) -> str | None:
    """Return one mask under which every pair is the same, if they differ only in times and ids."""
    texts = [(before, after) for before, after in pairs if before is not None and after is not None]
    mask = "|".join(masks_for(texts, only_known=True)) if len(texts) == len(pairs) else ""
    return mask if mask and all(are_equal([mask], each) for each in texts) else None


def setting(name: str, values: Iterable[str]) -> str:
    """Return a line of TOML."""
    quoted = (
        f"'{value}'" if name == "mask" and value.isprintable() and "'" not in value else json.dumps(value)
        for value in dict.fromkeys(values)
    )
    return f"{name} = [{', '.join(quoted)}]"


def argument(masks: Iterable[str]) -> str:
    """Return the masks as an argument of `harness.suite`."""
    quoted = (
        f"r'{mask}'" if mask.isprintable() and "'" not in mask else repr(mask)
        for mask in dict.fromkeys(masks)
    )
    return f"mask=[{', '.join(quoted)}]"
