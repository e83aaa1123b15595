"""Offering masks for what varies, each tied to the words beside it so that it hides nothing else."""

import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from harness.store.key import MASKED
from harness.store.volatile import NUMBER, Spot, escaped, spots

Texts = tuple[str, str]  # one field, before and after

_CONTEXTS = (6, 16, 40)  # characters, to the next word's edge
_FEW, _MOST = 8, 40


def masks_for(pairs: Iterable[Texts], *, only_known: bool = False) -> list[str]:
    """Return masks for the spots in which the pairs differ, and that match nothing which stayed the same."""
    pairs = list(dict.fromkeys(pairs))
    found = [(old, spots(old, new)) for old, new in pairs if old != new]
    varied = {spot.old for _, each in found for spot in each}
    choices = {
        tuple(candidates(text, each, index)): None
        for text, each in found
        for index, spot in enumerate(each)
        if spot.is_known or not only_known
    }

    @functools.cache
    def hides(mask: str) -> bool:
        find = re.compile(mask).findall
        return any(set(find(old)).intersection(find(new)) - varied for old, new in pairs)

    masks = _chosen(choices, hides)
    if len(masks) > _FEW:  # the word before it is each case's own, so go by what most have in common
        uses = Counter(mask for each in choices for mask in each)
        masks = _chosen((sorted(each, key=lambda mask: -uses[mask]) for each in choices), hides)
    return sorted(masks, key=len, reverse=True)  # or a short one could take a part of a longer one's text


def _chosen(choices: Iterable[Sequence[str]], hides: Callable[[str], bool]) -> list[str]:
    masks: list[str] = []
    for each in choices:
        if len(masks) < _MOST and not set(masks).intersection(each):
            safe = next((mask for mask in each if not hides(mask)), None)
            # Two durations are often the same by chance.
            timed = next((mask for mask in each if re.search(r"\(\?=[mµun]?s\)$", mask)), None)
            masks += filter(None, [safe or timed])
    return masks


def candidates(text: str, found: Sequence[Spot], index: int) -> list[str]:
    """Return the masks for one of a text's spots, the plainest first."""
    spot = found[index]
    before = text[found[index - 1].end if index else 0 : spot.start]
    after = text[spot.end : found[index + 1].start if index + 1 < len(found) else None]
    # A number nearby may well change too, some day.
    left, right = re.split(rf"\d|{MASKED}", before[-80:])[-1], re.split(rf"\d|{MASKED}", after[:80])[0]
    lefts = [f"(?<={escaped(words[::-1])})" for words in _contexts(left[::-1])]
    rights = [f"(?={escaped(words)})" for words in _contexts(right)]
    unit = re.match(r"[^\W\d_]{1,3}\b|%", right) if spot.old[-1].isdigit() else None
    masks = [f"{each}{spot.shape}{f'(?={unit[0]})' if unit else ''}" for each in lefts]
    edge = "" if re.match(r"\w", before[-1:]) else r"\b" if spot.start else "^"
    masks += [f"{edge}{spot.shape}{each}" for each in rights]
    masks += [f"{one}{spot.shape}{other}" for one, other in zip(lefts, rights, strict=False)]
    if spot.shape not in (NUMBER, r"\d+"):  # with no word beside it, that would be any number
        head = f"(?<={escaped(before[-1])})" if spot.start else "^"
        masks.append(head + spot.shape + (f"(?={escaped(after[0])})" if after else "$"))
    return masks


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
