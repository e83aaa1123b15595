"""Gives vcrpy's requests their forms. Accepted requests are known by those, so a change here fails them."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from harness.audit.forms import Form
from harness.data import map_strings
from harness.imports.vcr_file import BadCassette, read_body, read_headers
from harness.models import Request
from harness.providers.routes import is_model_url
from harness.rewrite.secrets.credentials import PLACEHOLDER
from harness.rewrite.secrets.exact import ExactSecrets
from harness.rewrite.secrets.fields import FieldScrubber
from harness.store.key import Keying
from harness.wire.headers import KEPT_HEADERS

_KEYING = Keying()
_UNREADABLE = b"(an object)"
# It is named for the user, the run and the worker.
_PYTESTS_FOLDER = re.compile(
    r"(?<![\w.~-])(?:[A-Z]:)?(?:[/\\][\w.~-]{1,64}){0,12}?"
    r"[/\\]pytest-of-[^/\\]+[/\\]pytest-\d+(?:[/\\]popen-gw\d+)?",
    re.ASCII,
)


class _KeyBlindScrubber(FieldScrubber):
    """A cassette has the key that recorded it, and a test a made-up one. So here all keys are the same."""

    def _key(self, value: str) -> str:
        super()._key(value)
        return PLACEHOLDER

    def _learn(self, value: str, marker: str) -> None:
        super()._learn(value, PLACEHOLDER)


class Forms:
    """Makes forms. All the requests that are compared with each other need the same one."""

    def __init__(self, requests: Iterable[Any]) -> None:
        """The credentials that these requests carry are hidden in every form."""
        self._secrets = ExactSecrets()
        self._scrubber = _KeyBlindScrubber(self._secrets)
        self.learn(requests)

    def learn(self, requests: Iterable[Any]) -> bool:
        """Hide these requests' credentials too, and return whether any is new."""
        version = self._secrets.version
        for request in requests:
            self._scrubber.request(_head_of(request))
        return self._secrets.version != version

    def of(self, request: Any) -> Form:
        """Return a request's form."""
        head = _head_of(request)
        clean = self._scrubber.request(replace(head, body=_body_of(request, head.headers)))
        form = _KEYING.canonical(clean)
        if "json" in form:
            form["body"] = map_strings(form.pop("json"), str, _as_whole_number)
        if b"pytest-of-" in clean.body:
            form["body"] = map_strings(form["body"], lambda text: _PYTESTS_FOLDER.sub("<temporary>", text))
        form["headers"] = {
            name: ",".join(sorted(map(str.strip, clean.headers[name].split(","))))
            for name in KEPT_HEADERS
            if name in clean.headers
        }
        return form


def hides_its_body(request: Any) -> bool:
    """Return whether an edit to a request's body could not be seen.

    The body is an object of the client's. Or it is a model call's, which a filter or vcrpy has left out.
    """
    body = request.body
    if not isinstance(body, bytes):
        body = _body_of(request, {})
    if body is _UNREADABLE:
        return True
    is_blank = b'"' not in body[:1024] and "content-encoding" not in request.headers
    return is_blank and request.method == "POST" and is_model_url(_url_of(request))


def _head_of(request: Any) -> Request:
    try:
        headers = read_headers({"headers": dict(request.headers)}, "request")
    except BadCassette:  # a value that is an object of the client's
        headers = {str(name).lower(): str(value) for name, value in request.headers.items()}
    return Request(request.method.upper(), _url_of(request), headers, b"")


def _url_of(request: Any) -> str:
    """Return a URL that can be parsed, also where a filter has put such as `[HOST]` in it."""
    return re.sub(r"\[([^\]:]*)\]", r"%5B\1%5D", str(request.uri))


def _body_of(request: Any, headers: dict[str, str]) -> bytes:
    try:
        return read_body({"body": request.body}, "request", headers)
    except BadCassette:
        return _UNREADABLE


def _as_whole_number(value: Any) -> Any:
    """1.0 and 1 are one number to a server, and clients differ in which they write."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
