"""A request as it is compared: plain data, with no credential and no header that says nothing to a model.

Accepted requests are known by a digest of their form, so a change here makes them fail.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from harness.imports.vcr_file import BadCassette, read_body, read_headers
from harness.models import Request
from harness.settings import Settings
from harness.store.key import MASKED, Keying
from harness.store.older.loose import KEPT_HEADERS, LooseScrubber

Form = dict[str, Any]  # `method`, `url`, `headers` and `body`
Place = tuple[str | int, ...]  # the way from a form down to one of its values

_KEYING = Keying(Settings())
_PYTESTS_FOLDER = re.compile(rb"[\w/\\.:~-]{0,200}pytest-of-[^/\\]+[/\\]+pytest-\d+(?:[/\\]+popen-gw\d+)?")


class Mask(NamedTuple):
    """A part of one value that differs from run to run."""

    place: Place
    pattern: str


class Forms:
    """Gives vcrpy's requests their forms. All that are compared with each other need the same one."""

    def __init__(self, requests: Iterable[Any]) -> None:
        """The credentials that these requests carry are hidden in every form."""
        self._scrubber = LooseScrubber()
        for request in requests:
            self._scrubber.request(Request(request.method, str(request.uri), _headers_of(request), b""))

    def of(self, request: Any, *, is_recorded: bool = False) -> Form:
        """Return a request's form."""
        headers = _headers_of(request)
        try:
            body = read_body({"body": request.body}, "request", headers)
        except BadCassette:  # an object of the client's. It must not pass for the recorded one
            body = b"(a recorded object)" if is_recorded else b"(an object that cannot be compared)"
        if b"pytest-of-" in body:  # it is named for the user, the run and the worker
            body = _PYTESTS_FOLDER.sub(b"<temporary folder>", body)
        clean = self._scrubber.request(Request(request.method.upper(), str(request.uri), headers, body))
        form = _KEYING.canonical(clean)
        if "json" in form:
            form["body"] = _with_whole_numbers(form.pop("json"))
        lists = {name: sorted(map(str.strip, value.split(","))) for name, value in clean.headers.items()}
        form["headers"] = {name: ",".join(items) for name, items in lists.items()}
        return form


def is_plainly_the_same(one: Any, other: Any) -> bool:
    """Return whether two of vcrpy's requests are alike to the byte, so that they need no form."""
    if (one.method, one.uri) != (other.method, other.uri) or one.body != other.body:
        return False
    if isinstance(one.body, dict):  # Python has True equal 1
        return False
    return all(one.headers.get(name) == other.headers.get(name) for name in KEPT_HEADERS)


def _headers_of(request: Any) -> dict[str, str]:
    try:
        return read_headers({"headers": dict(request.headers)}, "request")
    except BadCassette:  # a value that is an object of the client's
        return {str(name).lower(): str(value) for name, value in request.headers.items()}


def _with_whole_numbers(value: Any) -> Any:
    """1.0 and 1 are one number to a server, and clients differ in which they write."""
    if isinstance(value, dict):
        return {name: _with_whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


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
