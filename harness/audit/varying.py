"""Finds what only varies, by setting a request against the same one in two more runs.

Those two run the same tests in the same order, one of them on a later date. So a value that they share
depends on what ran before, and one that only the later run changes depends on the clock.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from harness.audit.edits import differing
from harness.audit.forms import MASKED, Form, Mask, Place
from harness.rewrite.ids.volatile import DATE_SHAPES, ID_SHAPES, MONTH
from harness.textdiff import shared_start

_END = r"(?:(?![A-Za-z\d])|(?=T\d))"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_OTHER_DATES = (
    r"\d{1,4}[^\s\dA-Za-z]\d\d?[^\s\dA-Za-z]\d{1,4}",
    rf"{_DAY} (?:of )?{MONTH}",
    rf"{MONTH} {_DAY}",
    rf"\d\d?[-/]{MONTH}[-/]\d+",
    r"2\d{3}",
)
_DATES = [re.compile(f"(?:{shape}){_END}") for shape in (MONTH, *DATE_SHAPES, *_OTHER_DATES)]
_IDS = [re.compile(f"(?:{shape}){_END}") for shape in ID_SHAPES]
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e-?\d+)?(?=[a-zµ]{0,3}(?![A-Za-z\d]))")  # it may have a unit
_DIGITS = re.compile(r"\d+")
_LAST_DIGITS = re.compile(r"\d++(?![A-Za-z])")  # of a word, as in `job17`
# Each with the least length at which it is taken for a random token.
_HEXADECIMAL = (("[0-9a-f]", 4), ("[0-9A-F]", 6))
_ANY_TOKEN = ((r"[A-Za-z\d_+/=-]", 8),)
_LONGEST_SHAPE = 48
_MOST_MASKS = 1000  # in one value


class Varying(NamedTuple):
    """What differs between a request's runs."""

    masks: list[Mask]
    is_unsteady: bool  # the masks do not cover all of it


def what_varies(first: Form, today: Form, later: Form | None = None) -> Varying:
    """Return the masks for a request. `later` is None if the run on a later date did not send it."""
    others = [today] if later is None else [today, later]
    places = dict.fromkeys(place for other in others for place, _, _ in differing(first, other))
    masks, is_unsteady = [], False
    for place in places:
        values = [_value_at(form, place) for form in (first, *others)]
        if all(type(value) in (str, int, float) for value in values):
            found = _in_texts(place, [str(value) for value in values])
            masks += found.masks
            is_unsteady |= found.is_unsteady
        else:
            is_unsteady = True
    return Varying(masks, is_unsteady)


def _value_at(value: Any, place: Place) -> Any:
    try:
        for step in place:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def _in_texts(place: Place, texts: list[str]) -> Varying:
    """Mask each difference in turn, from the left, until the texts are the same or no shape fits."""
    masks: list[Mask] = []
    while len(set(texts)) > 1:
        differs_at = min(shared_start(texts[0], other) for other in texts[1:])
        found = next(_fitting(texts, differs_at), None)
        if found is None or len(masks) == _MOST_MASKS:
            return Varying(masks, is_unsteady=True)
        start, shape = found
        masks.append(Mask(place, start, shape.pattern))
        texts = [text[:start] + shape.sub(MASKED, text[start:], count=1) for text in texts]
    return Varying(masks, is_unsteady=False)


def _fitting(texts: list[str], differs_at: int) -> Iterator[tuple[int, re.Pattern[str]]]:
    """Yield the start and the shape of each value that could hold a difference, the likeliest first."""
    shared = texts[0][:differs_at]
    nearby = range(max(0, differs_at - _LONGEST_SHAPE), differs_at + 1)
    word_starts = [at for at in nearby if not re.match(r"[A-Za-z\d]", shared[at - 1 : at])]
    digits_start = len(shared.rstrip("0123456789"))
    for start in word_starts:
        yield from (
            (start, shape) for shape in _IDS if _is_by_chance(_values(shape, texts, start), is_long=True)
        )
        dates = [(_values(shape, texts, start), shape) for shape in _DATES]
        moved = [(len(values[0]), shape) for values, shape in dates if _has_moved(values)]
        if moved:
            yield start, max(moved, key=lambda date: date[0])[1]
    last_word = word_starts[-1:]
    for start in last_word:
        yield from ((start, shape) for shape in _token_shapes(texts, start, _HEXADECIMAL))
    for start in word_starts[-2:]:  # a fraction begins a word of its own
        if _is_by_chance(_values(_NUMBER, texts, start)):
            yield start, _NUMBER
    if _is_by_chance(_values(_LAST_DIGITS, texts, digits_start)):
        yield digits_start, _LAST_DIGITS
    for start in last_word:
        yield from ((start, shape) for shape in _token_shapes(texts, start, _ANY_TOKEN))
    if _is_by_chance(_values(_DIGITS, texts, digits_start)):
        yield digits_start, _DIGITS


def _has_moved(dates: Sequence[str]) -> bool:
    """The later run moves every field. So a number that has stayed, as in "today at 9", is no part of it."""
    if len(set(dates[-2:])) < 2:
        return False
    if len(dates) == 2:
        return True
    if _is_by_chance(dates) and all(map(_NUMBER.fullmatch, dates)):
        return False  # it may be any number, which only happens to look like a year or a Unix time
    today, later = (re.split(r"[\s,]+|(?<=\d)T|%20", date) for date in dates[-2:])
    return not any(one == other and not one.isalpha() for one, other in zip(today, later, strict=False))


def _token_shapes(
    texts: list[str], start: int, kinds: Sequence[tuple[str, int]]
) -> Iterator[re.Pattern[str]]:
    for characters, least in kinds:
        values = _values(re.compile(f"{characters}++{_END}"), texts, start)
        if all(map(str.isdigit, values)):
            continue  # a number, whose length may vary
        backwards = [value[::-1] for value in values]
        shared_ending = backwards[0][: min(shared_start(backwards[0], each) for each in backwards)][::-1]
        name = re.search(r"[/_-].+", shared_ending)  # what follows the token, as in `/read_only`
        lengths = {len(value) - (len(name[0]) if name else 0) for value in values}
        if len(lengths) == 1 and min(lengths) >= least and _is_by_chance(values, is_long=True):
            yield re.compile(f"{characters}{{{min(lengths)}}}")


def _values(shape: re.Pattern[str], texts: list[str], start: int) -> list[str]:
    """Return the value of this shape that each text has at a place, or none if one text has none."""
    found = [shape.match(text, start) for text in texts]
    return [each[0] for each in found if each] if all(found) else []


def _is_by_chance(values: Sequence[str], *, is_long: bool = False) -> bool:
    """Return whether each run had a value of its own. Two runs cannot show that of a short one."""
    return len(set(values)) == len(values) >= (2 if is_long else 3)
