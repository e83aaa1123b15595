"""What a cassette holds that it should not: credentials, and replies that our layers call broken."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.audit.observed import BrokenReply, Contents
from harness.diagnose.replies import defect_of
from harness.errors import LAYER_OF, UsageError
from harness.imports.vcr_file import BadCassette, Interaction, read_cassette, read_interaction
from harness.models import Call, Request
from harness.providers.decode import decode
from harness.rewrite.secrets.credentials import PLACEHOLDER, is_secret
from harness.rewrite.secrets.fields import basic_login
from harness.rewrite.secrets.handed import in_effect, in_headers
from harness.rewrite.secrets.scrub import Scrubber
from harness.rewrite.secrets.shapes import is_random, keys_in

# What projects put in a credential's place.
_BLANKED = re.compile(r"x{6}|\*{3}|^<.*>$", re.IGNORECASE)
_MADE_UP = re.compile("dummy|fake|redacted|scrubbed|filtered|placeholder|example", re.IGNORECASE)
# Cloudflare sets these with most replies, and they open no account.
_HARMLESS_COOKIES = re.compile(r"\b(?:__cf_bm|_cfuvid)=([^;,\s]+)")


def contents_of_file(path: Path, name: str) -> Contents:
    """Return the findings in a cassette that is read here, and not by the project."""
    try:
        return _contents_of(list(enumerate(read_cassette(path, name), 1)))
    except UsageError as error:
        return Contents(unread=str(error))


def contents_of_items(name: str, items: Sequence[dict[str, Any]]) -> Contents:
    """Return the findings in a cassette that the project has loaded."""
    interactions, unread = [], None
    for number, item in enumerate(items, 1):
        try:
            interactions.append((number, read_interaction(name, item)))
        except BadCassette as error:
            unread = unread or f"{name}, interaction {number}: {error}"
    contents = _contents_of(interactions)
    contents.unread = unread
    return contents


def _contents_of(interactions: Sequence[tuple[int, Interaction]]) -> Contents:
    """Return the findings in a cassette's interactions, each of which comes with its number."""
    scrubber = Scrubber()
    calls = [(number, decode(each.request, each.response)) for number, each in interactions]
    for _, call in calls:
        _learn_secrets(scrubber, call)
    secrets = [secret.value for secret in scrubber.secrets if _may_be_real(secret.value)]
    contents = Contents()
    if secrets:  # most cassettes have none, and need not be gone through again
        places = (place for _, call in calls for place in _places_holding(secrets, call))
        contents.credentials = list(dict.fromkeys(places))
    for number, call in calls:
        defect = defect_of(call)
        if defect:
            reason = scrubber.printed(defect.reason)
            contents.broken.append(BrokenReply(number, LAYER_OF[defect.cause], defect.cause, reason))
    return contents


@functools.lru_cache(1024)
def label_of(method: str, url: str) -> str:
    """Return a request's method and address, with no credential."""
    try:
        parts = urlsplit(Scrubber().url(url))
    except ValueError:  # a filter has put a placeholder in it
        return method
    return f"{method} {parts.netloc}{parts.path}"


def _learn_secrets(scrubber: Scrubber, call: Call) -> None:
    request, response = call.request, call.response
    scrubber.request(request)
    handed = list(in_headers(response))
    if not call.provider:
        handed += in_effect(request, response)
    for each in handed:
        scrubber.secrets.add_handed(each.value, each.name, PLACEHOLDER)
    for _, text in _parts(call):
        for key in keys_in(text):
            scrubber.secrets.add(key, PLACEHOLDER)


def _may_be_real(value: str) -> bool:
    """A made-up key is mostly words. A real one, or a password, has digits among its letters."""
    if _BLANKED.search(value):
        return False
    if is_random(value):
        return True
    is_mixed = re.search(r"\d", value) and re.search(r"[^\W\d]", value)
    return bool(is_mixed) and is_secret(value) and not _MADE_UP.search(value)


def _places_holding(secrets: Sequence[str], call: Call) -> Iterator[str]:
    for place, text in _parts(call):
        text = _HARMLESS_COOKIES.sub("", text) if "cookie" in place else text
        if any(secret in text for secret in secrets):
            yield place


def _parts(call: Call) -> Iterator[tuple[str, str]]:
    """Yield each text of a call, after the words for its place."""
    request, response = call.request, call.response
    yield from _parts_of_url(request)
    for name, value in request.headers.items():
        yield f"the request's header {name}", _with_login(value)
    yield "the request's body", unquote(request.body.decode(errors="replace"))
    for name, value in response.headers.items():
        yield f"the reply's header {name}", value
    yield "the reply's body", response.body.decode(errors="replace").replace("\\/", "/")


def _parts_of_url(request: Request) -> Iterator[tuple[str, str]]:
    yield "the URL", unquote(request.url.partition("?")[0])
    for _, value in parse_qsl(urlsplit(request.url).query):
        yield "the URL", value


def _with_login(header: str) -> str:
    """Return a header's value together with the user and the password that it encodes, if any."""
    return " ".join([header, *(basic_login(header) or ())])
