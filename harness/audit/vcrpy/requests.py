"""Gives vcrpy's requests their forms. Accepted requests are known by those, so a change here fails them."""

import re
from collections.abc import Iterable
from typing import Any

from harness.audit.forms import Form
from harness.imports.vcr_file import BadCassette, read_body, read_headers
from harness.models import Request
from harness.store.key import Keying
from harness.store.older.loose import LooseScrubber

_KEYING = Keying()
_PYTESTS_FOLDER = re.compile(rb"[\w/\\.:~-]{0,200}pytest-of-[^/\\]+[/\\]+pytest-\d+(?:[/\\]+popen-gw\d+)?")


class Forms:
    """Makes forms. All the requests that are compared with each other need the same one."""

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
