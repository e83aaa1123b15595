"""A request as it is compared: plain data, with no credential and no header that says nothing to a model."""

import functools
import hashlib
import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

Form = dict[str, Any]  # `method`, `url`, `headers` and `body`
Place = tuple[str | int, ...]  # the way from a form down to one of its values

MASKED = "<masked>"


class Mask(NamedTuple):
    """A part of one value that differs from run to run."""

    place: Place
    at: int  # in its text, once the masks before this one are applied
    pattern: str


def as_text(value: Any) -> str:
    """Return a form, or a part of one, as a text that is the same only for an equal value."""
    return json.dumps(value, sort_keys=True)


def digest_of(value: Any) -> str:
    """Return a short digest of a form, or of other plain data."""
    return hashlib.sha256(as_text(value).encode()).hexdigest()[:16]


def masked(form: Form, masks: Iterable[Mask]) -> Form:
    """Return a form without the parts that vary."""
    for mask in masks:
        form = _edited(form, mask.place, functools.partial(_masked_at, mask))
    return form


def roughly_masked(form: Form, masks: Iterable[Mask]) -> Form:
    """Return a form without all that has a mask's shape in its value. It is to be shown, not judged.

    An edit before a mask moves the part that varies, which would then show as an edit too.
    """
    for place, pattern in dict.fromkeys((mask.place, mask.pattern) for mask in masks):
        form = _edited(form, place, functools.partial(_masked_anywhere, pattern))
    return form


def _masked_at(mask: Mask, text: str) -> str:
    found = re.compile(mask.pattern).match(text, mask.at)
    if found is None or mask.at > len(text):
        return text
    return text[: mask.at] + MASKED + text[found.end() :]


def _masked_anywhere(pattern: str, text: str) -> str:
    """A word may have the length of a random token, but it has no digit."""
    whole = rf"(?<![A-Za-z\d])(?:{pattern})"
    return re.sub(whole, lambda found: found[0] if found[0].isalpha() else MASKED, text)


def _edited(value: Any, place: Place, edit: Callable[[str], str]) -> Any:
    if not place:
        if type(value) not in (str, int, float):
            return value
        edited = edit(str(value))
        return value if edited == str(value) else edited  # a number that is left alone stays a number
    step = place[0]
    if isinstance(value, dict) and step in value:
        return value | {step: _edited(value[step], place[1:], edit)}
    if isinstance(value, list) and isinstance(step, int) and step < len(value):
        return [*value[:step], _edited(value[step], place[1:], edit), *value[step + 1 :]]
    return value
