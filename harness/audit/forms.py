"""A request as it is compared: plain data, with no credential and no header that says nothing to a model."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

Form = dict[str, Any]  # `method`, `url`, `headers` and `body`
Place = tuple[str | int, ...]  # the way from a form down to one of its values

MASKED = "<masked>"


class Mask(NamedTuple):
    """A part of one value that differs from run to run."""

    place: Place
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
        form = _masked(form, mask.place, mask.pattern)
    return form


def _masked(value: Any, place: Place, pattern: str) -> Any:
    if not place:
        if isinstance(value, str):
            return re.sub(pattern, MASKED, value)
        if type(value) in (int, float) and re.fullmatch(pattern, str(value)):
            return MASKED
        return value
    step = place[0]
    if isinstance(value, dict) and step in value:
        return value | {step: _masked(value[step], place[1:], pattern)}
    if isinstance(value, list) and isinstance(step, int) and step < len(value):
        return [*value[:step], _masked(value[step], place[1:], pattern), *value[step + 1 :]]
    return value
