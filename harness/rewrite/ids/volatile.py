"""Recognising text that changes by itself: its kinds, and the spots in which two texts differ."""

import functools
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from harness.rewrite.secrets.private import is_digest
from harness.textdiff import changes, shared_length

MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_ENCODED_CLOCK = r"\d\d?%3A\d\d(?:%3A\d\d(?:\.\d+)?)?"
_TIMES = (
    rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}Z?",
    rf"\d{{4}}-\d\d-\d\d(?:T|\+|%20){_ENCODED_CLOCK}Z?",
    r"\d{4}-\d\d-\d\d",
    r"\d{4}/\d\d?/\d\d?",
    r"\d\d?/\d\d?/\d{4}",
    r"\d\d?\.\d\d?\.\d{4}",
    r"\d\d?%2F\d\d?%2F\d{4}",
    rf"{_CLOCK}(?: [A-Z]{{3,4}})? 2\d{{3}}",  # as `date` ends
    rf"{_CLOCK}\s[AP]M",
    _CLOCK,
    _ENCODED_CLOCK,
    rf"{MONTH} +\d\d?,? \d{{4}}",
    rf"\d\d? {MONTH} \d{{4}}",
    rf"{MONTH} \d{{4}}",
    rf"{MONTH} +\d\d?",
    r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]*day)?",
    r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?",
)
ID_SHAPES = (r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", r"0x[0-9a-f]{8,}", r"tmp[a-z\d_]{8}")
_KINDS = (ID_SHAPES[0], *_TIMES, *ID_SHAPES[1:])
NUMBER = r"\d+(?:\.\d+)?"
NUMBERS = (r"\d+", NUMBER, r"\d+\.\d+")  # by how many of two values have decimals
_UNIT = r"(?:[mµun]?s|sec(?:ond)?s?|min(?:ute)?s?|[mh]|[kKMG]i?B)\b"
_KNOWN = rf"(?:{'|'.join(_KINDS)})(?![A-Za-z\d])"
_TOKEN = (
    rf"(?s){_KNOWN}|\d+\.\d+|\d+(?={_UNIT})|%[0-9A-F]{{2}}|\\[nrt]"
    rf"|(?:(?!(?<![A-Za-z\d])(?:{_KNOWN}|\d+\.\d))[A-Za-z\d_-])+|\s+|."
)
_MEASURE = rf"(?<![A-Za-z\d])(?:(?:{'|'.join(_TIMES)})(?![A-Za-z\d])|\d+\.\d|\d+ ?(?:{_UNIT}|%))"
_ID = (
    r"\d{5,}|tmp\w{8}"
    r'|(?=.*\d)(?=.*[A-Za-z])[^\s"\\]+(?: [^\s"\\]+)?'  # letters and digits, in one word or two
    r"|(?![A-Za-z][a-z]{,10}$|[a-z]+(?:_[a-z]+)+$)[\w./-]{8,}"  # too long for a word, and no field's name
)
_PARTS_OF_DATES = (
    r"[12]\d{3}[01]\d[0-3]\d(?:T?\d{4,6})?",
    r"[12]\d{3}-(?:W?\d\d|Q\d)",
    r"\d\d?/\d\d?(?:/\d\d)?",
    r"(?:Jan|Febr)uary|March|April|May|June|July|August|(?:Septem|Octo|Novem|Decem)ber",
    r"Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sep|Oct|Nov|Dec",
)
DATE_SHAPES = (*_TIMES, *_PARTS_OF_DATES)
_DATE = rf"(?<![A-Za-z\d])(?:{'|'.join(DATE_SHAPES)})(?![A-Za-z\d])"
_MOST_TOKENS = 1500


class Spot(NamedTuple):
    """A place where two texts differ, as two values of one shape."""

    old: str
    new: str
    shape: str  # a regular expression
    start: int  # in the old text
    is_known: bool  # such a value changes by itself, where a number may have been edited

    @property
    def end(self) -> int:
        return self.start + len(self.old)


@functools.lru_cache(4096)
def is_id(value: str) -> bool:
    """Return whether a value names one thing. Two times, counts or words may be the same by chance."""
    return len(value) > 2 and bool(re.fullmatch(_ID, value)) and not re.search(_MEASURE, value)


@functools.lru_cache(4096)
def is_moment(value: str) -> bool:
    """Return whether a value is a date or a time, and exact enough that a reply can only be quoting it."""
    return bool(re.fullmatch(r'(?=.*\d)[^"\\\n]{8,}', value) and re.search(_MEASURE, value))


def is_short_id(value: str) -> bool:
    """Return whether a value may name a thing, and is long enough that a reply seldom has it by chance."""
    return bool(re.fullmatch(r"\d{3,4}", value))


def is_known(token: str) -> bool:
    """Return whether a token is of a kind that changes by itself."""
    return bool(re.fullmatch(_KNOWN, token))


def with_dates_of(text: str, later: str) -> str:
    """Return a text with another's dates and times in place of its own, if the two have equally many."""
    if text == later:
        return text
    dates = re.findall(_DATE, later)
    if len(dates) != len(re.findall(_DATE, text)):
        return text
    return re.sub(_DATE, lambda _: dates.pop(0), text)


def tokens(text: str) -> list[str]:
    """Return a text in pieces, of which a date, a time or an id is one."""
    return re.findall(_TOKEN, text)


@functools.lru_cache(1024)
def spots(before: str, after: str) -> list[Spot]:
    """Return the differences that look like time or chance. The same words in another order do not."""
    old, new = tokens(before), tokens(after)
    if sorted(old) == sorted(new):
        return []
    if len(old) == len(new):
        return joined(before, list(_spots(old, new, 0)))
    found: list[Spot] = []
    for change in changes(before, after, re.compile(_TOKEN), _MOST_TOKENS):
        old, new = tokens(before[change.old]), tokens(after[change.new])
        if len(old) == len(new):
            found += _spots(old, new, change.old.start)
    return joined(before, found)


def _spots(old: list[str], new: list[str], start: int) -> Iterator[Spot]:
    for one, other, at in zip(old, new, accumulate(map(len, old), initial=start), strict=False):
        if one != other:
            spot = spot_of(one, other, at)
            if spot:
                yield spot


def spot_of(old: str, new: str, start: int) -> Spot | None:
    """Return two tokens as a spot, if they have one shape."""
    if is_digest(old):  # a mask for one would hide them all
        return None
    for kind in _KINDS:
        if re.fullmatch(kind, old) and re.fullmatch(kind, new):
            return Spot(old, new, kind, start, True)
    # What both have before or after a dash is a name, and still counts.
    ones, others = re.split("(?<=[_-])|(?=[_-])", old), re.split("(?<=[_-])|(?=[_-])", new)
    head = shared_length(ones, others)
    tail = shared_length(ones[head:][::-1], others[head:][::-1])
    start += len("".join(ones[:head]))
    old, new = ("".join(parts[head : len(parts) - tail]) for parts in (ones, others))
    both, size = old + new, len(old)
    if re.fullmatch(NUMBER, old) and re.fullmatch(NUMBER, new):
        return Spot(old, new, NUMBERS[both.count(".")], start, False)
    if size == len(new) >= 4 and re.fullmatch(r"(?=.*\d)[0-9a-f]+", both):
        return Spot(old, new, f"[0-9a-f]{{{size}}}", start, size >= 7)
    if size == len(new) >= 6 and re.fullmatch(r"(?=.*(?:[\d_]|[A-Za-z][A-Z].*[a-z]))[\w-]+", both):
        return Spot(old, new, rf"[\w-]{{{size}}}", start, False)
    return None


def joined(text: str, found: list[Spot]) -> list[Spot]:
    """Return the spots, with those as one that no word stands between, since each needs one to go by."""
    kept: list[Spot] = []
    for spot in found:
        if kept and re.fullmatch(r"[\W_]{,4}", text[kept[-1].end : spot.start]):
            last = kept.pop()
            gap = text[last.end : spot.start]
            old, new = last.old + gap + spot.old, last.new + gap + spot.new
            shape = last.shape + escaped(gap) + spot.shape
            spot = Spot(old, new, shape, last.start, last.is_known and spot.is_known)
        kept.append(spot)
    return kept


def escaped(text: str) -> str:
    """Return a regular expression for a text, which can stand between single quotes in TOML."""
    plain = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text).replace("'", r"\x27")
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in plain)
