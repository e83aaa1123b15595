"""Where two requests differ, as short edits that hold no credential."""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from harness.audit.forms import Form, Place, as_text, digest_of, roughly_masked
from harness.audit.observed import Difference
from harness.data import writable
from harness.explain.edits import word_edits
from harness.explain.explanation import Edit
from harness.rewrite.secrets.credentials import PLACEHOLDER
from harness.rewrite.secrets.scrub import Scrubber
from harness.rewrite.secrets.shapes import is_secret_under, keys_in, naming_of, url_passwords_in

ABSENT: Any = object()
_PARAMETER = re.compile(r"(?:^|[?&])([\w-]{1,40})=([^\s&#]+)")
_MOST_ALIGNED = 500  # items of a list. Aligning them takes quadratic time


def differing(old: Any, new: Any, place: Place = ()) -> Iterator[tuple[Place, Any, Any]]:
    """Yield each place at which two values differ, with what each has there."""
    if isinstance(old, dict) and isinstance(new, dict) and _are_of_one_kind(old, new):
        for name in sorted(old.keys() | new.keys()):
            yield from differing(old.get(name, ABSENT), new.get(name, ABSENT), (*place, name))
    elif isinstance(old, list) and isinstance(new, list):
        for index, old_item, new_item in _aligned(old, new):
            yield from differing(old_item, new_item, (*place, index))
    elif type(old) is not type(new) or old != new:
        yield place, old, new


def _are_of_one_kind(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """A text in the place of an image is one edit, and not one for each of their fields."""
    return old.keys() == new.keys() or old.get("type") == new.get("type")


def _aligned(old: list[Any], new: list[Any]) -> Iterator[tuple[int, Any, Any]]:
    """Pair two lists' items, so that one new message does not show as an edit to all after it."""
    stretches = [(0, len(old), 0, len(new))]
    if len(old) != len(new) and len(old) + len(new) <= _MOST_ALIGNED:
        matcher = SequenceMatcher(None, list(map(as_text, old)), list(map(as_text, new)), autojunk=False)
        stretches = [(i, j, k, m) for kind, i, j, k, m in matcher.get_opcodes() if kind != "equal"]
    for old_start, old_end, new_start, new_end in stretches:
        for step in range(max(old_end - old_start, new_end - new_start)):
            if new_start + step >= new_end:
                yield old_start + step, old[old_start + step], ABSENT
            elif old_start + step >= old_end:
                yield new_start + step, ABSENT, new[new_start + step]
            else:
                yield new_start + step, old[old_start + step], new[new_start + step]


def path_of(place: Place) -> str:
    """Return a place as messages give it, such as `messages[0].content`."""
    part, *steps = place
    if part == "headers":
        return f"header {steps[0]}"
    if not steps:
        return "URL" if part == "url" else str(part)
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")


def edits_between(old: Form, new: Form) -> list[Edit]:
    """Return the edits that turn one form into another."""
    edits = []
    for place, before, after in differing(old, new):
        texts = [_shown(before, place), _shown(after, place)]
        if texts[0] == texts[1] and type(before) is type(after):
            texts = ["(a credential)", "(another credential)"]
        elif texts[0] == texts[1]:  # such as 1 and "1"
            texts = [json.dumps(before), json.dumps(after)]
        edits += word_edits(path_of(place), *texts)
    return edits


def edits_in(difference: Difference, redact: Sequence[str]) -> list[Edit]:
    """Return the edits from the recorded request to the one that was sent, without what only varies."""
    if difference.recorded is None or difference.only_varies:
        return []
    forms = [scrubbed(form, redact) for form in (difference.recorded, difference.as_stored)]
    old, new = (roughly_masked(form, difference.masks) for form in forms)
    return edits_between(old, new) or edits_between(*forms)


def scrubbed(value: Any, redact: Sequence[str]) -> Any:
    """Return a form, or a part of one, without known secrets and what the project's rules `redact`."""
    return _scrubber(tuple(redact)).data(value)


_scrubber = functools.cache(Scrubber)


def what_happened(difference: Difference) -> str:
    """Return what became of a request, in words that follow "The request"."""
    if difference.kind == "crossed":
        return "is in the cassette, but got the reply to another, since vcrpy plays them in recorded order"
    if difference.kind == "edited":
        return "is not the recorded one, but vcrpy gave it the recorded reply"
    if difference.recorded is None:
        return "has no recording"
    if digest_of(difference.recorded) == digest_of(difference.as_stored):
        return "is sent more often than it was recorded, or the project's matchers refuse it"
    return "has no recording, and vcrpy refused it"


def mark_of(edit: Edit) -> str:
    """Return what an accepted edit is known by: its path, and a digest that gives none of its text away."""
    return f"{edit.path} {digest_of([edit.removed, edit.added])[:8]}"


def _shown(value: Any, place: Place) -> str | None:
    if value is ABSENT:
        return None
    value = _without_secrets(value, str(place[-1]))
    return writable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _without_secrets(value: Any, name: str) -> Any:
    """Hide what may be a secret by its shape or its name. A form keeps that, to tell it from another."""
    if isinstance(value, dict):
        return {member: _without_secrets(item, member) for member, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item, name) for item in value]
    if not isinstance(value, str):
        return value
    if is_secret_under(naming_of(name), value):
        return PLACEHOLDER
    pairs = _PARAMETER.findall(value)
    in_links = [text for parameter, text in pairs if is_secret_under(naming_of(parameter), text)]
    for secret in (*keys_in(value), *url_passwords_in(value), *in_links):
        value = value.replace(secret, PLACEHOLDER)
    return value
