"""Taking secrets out of a response, and learning those that it issues."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from harness.models import Call, Request, header_lines
from harness.store.credentials import PLACEHOLDER, is_secret
from harness.store.headers import is_kept_in_reply, is_secret_cookie, role_of
from harness.store.private import IN_LINK, digest
from harness.store.scrub import KEY_FIELD, Scrubber, split_scheme

_TOKENS = re.compile(r"(access|refresh|id|session)_?token|SecretAccessKey|AccessKeyId", re.IGNORECASE)
_LOGIN_PATH = re.compile(r"/(tokens?|auth|authenticate|login|sign-?in|sessions?)/?$", re.IGNORECASE)
_TOKEN_PATH = re.compile(r"(token|oauth2?|auth|authenticate|login|sign-?in|credentials)\b", re.IGNORECASE)
# A named value in JSON, in JSON that a string holds, in XML and in a form.
_MEMBER = re.compile(
    rb'"([\w-]{3,40})"\s*:\s*"((?:[^"\\]++|\\.)++)(?=")|\\"([\w-]{3,40})\\"\s*:\s*\\"((?:[^"\\]++|\\\\.|\\/)++)'
    rb'|<(\w{3,40})>([^<\s]++)|(?:^|&)(\w{3,40})=([^"<&\\\s]++)'
)
_SIGNATURE = re.compile(r"sig|signature|x-(amz|goog)-(signature|credential|security-token)", re.IGNORECASE)
_COOKIE = re.compile(r'(?:^|, )([^\s=;,]+) *= *"?([^;,"]*)')
_ERROR_CODE = re.compile(r"[a-z]+([_.][a-z]+)+")  # as in {"password": "too_short"}
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)', re.DOTALL)


class CleanReply(NamedTuple):
    """A response's headers and body as they are stored."""

    headers: list[tuple[str, str]]
    chunks: Sequence[bytes]
    token: bool  # it is a token exchange
    issued: bool  # it gave the app a cookie, a key or a signed link, which replay cannot give


def is_grant(request: Request) -> bool:
    """Return whether a request asks for a token as OAuth or AWS has it."""
    return b"grant_type" in request.body or b"Action=Assume" in request.body


def scrub_reply(scrubber: Scrubber, call: Call) -> CleanReply:
    """Return a call's response without its secrets."""
    from harness.providers.strings import edit_strings

    response, token = call.response, False
    content_type, chunks = response.headers.get("content-type", ""), response.chunks
    issued = _learn_from_headers(scrubber, response.headers)
    # A model's answer is never changed for a field's name.
    if not call.provider:
        members = _Members(scrubber, call.request)
        body = members.scrubbed(response.body)
        if not re.search("event-stream|ndjson|jsonl", content_type):
            chunks, token = chunks if body == response.body else [body], members.is_exchange
        issued |= members.issued | _learn_from_links(scrubber, body.decode(errors="replace"))
    chunks = edit_strings(content_type, chunks, scrubber.spans) if scrubber.has_secrets else chunks
    if scrubber.redacts and "json" in content_type:
        chunks = _without_private_numbers(scrubber, chunks)
    is_scrubbed = b"".join(chunks) != response.body
    headers = [
        (name, PLACEHOLDER if role_of(name.lower(), value) == "credential" else scrubber.text(value))
        for name, value in header_lines(response.headers)
        if is_kept_in_reply(name.lower(), is_scrubbed=is_scrubbed)
    ]
    return CleanReply(headers, chunks, token, issued)


class _Members:
    """Replaces the values that a tool's reply names as keys, tokens or passwords."""

    def __init__(self, scrubber: Scrubber, request: Request) -> None:
        self._scrubber, self._request, path = scrubber, request, urlsplit(request.url).path
        self._login = _LOGIN_PATH.search(path)
        # Any other reply that holds a token is still its own case's: it may have made something too.
        self._asks_for_token = is_grant(request) or bool(_TOKEN_PATH.search(path))
        self.issued = self.is_exchange = False

    def scrubbed(self, body: bytes) -> bytes:
        return _MEMBER.sub(self._member, body)

    def _member(self, found: re.Match[bytes]) -> bytes:
        group = found.lastindex or 0
        name, head = found[group - 1].decode(), found[0][: found.start(group) - found.start()]
        is_token = bool(_TOKENS.fullmatch(name) or (self._login and name.lower() in ("token", "jwt")))
        if not (is_token or _is_key(name) or name.lower() == "password"):
            return head + self.scrubbed(found[group]) if b'\\"' in found[group] else found[0]
        scheme, value = split_scheme(_unescaped(found[group], levels={2: 1, 4: 2}.get(group, 0)))
        is_prose = " " in value and not value.startswith("-----BEGIN")
        if is_prose or not (is_secret(value) or (is_token and self._asks_for_token)):
            return found[0]
        request, marker = self._request, digest(value)
        if marker.encode() in request.body or marker in f"{request.url} {request.headers}":  # an echo
            self._scrubber.suspect(value)
        elif name.lower() == "password" and _ERROR_CODE.fullmatch(value):
            return found[0]
        else:
            self.issued, self.is_exchange = True, self.is_exchange or (is_token and self._asks_for_token)
            self._scrubber.learn(value)
            marker = PLACEHOLDER
        return head + (scheme + marker).encode()


def _unescaped(value: bytes, levels: int) -> str:
    text = value.decode(errors="replace")
    with contextlib.suppress(ValueError):
        for _ in range(levels):
            text = json.loads(f'"{text}"')
    return text


def _is_key(name: str) -> bool:
    """In a reply, an app's id is only data."""
    return bool(KEY_FIELD.fullmatch(name)) and not name.lower().endswith("id")


def _learn_from_headers(scrubber: Scrubber, headers: Mapping[str, str]) -> bool:
    issued = "set-cookie" in headers
    for name, value in _COOKIE.findall(headers.get("set-cookie", "")):
        scrubber.issued_cookies.add(name)
        if is_secret_cookie(name, value):
            scrubber.learn(value)
    for name, value in headers.items():
        if role_of(name, value) == "credential":
            scrubber.learn(value.rpartition(" ")[2])
            issued = True
        issued |= _learn_from_links(scrubber, value)
    return issued


def _learn_from_links(scrubber: Scrubber, text: str) -> bool:
    """A digest, not the placeholder: it keeps two links apart, and needs no memory of the reply."""
    named = (value for name, value in IN_LINK.findall(text) if _SIGNATURE.fullmatch(name) or _is_key(name))
    values = [value for value in named if not re.fullmatch("[A-Z_]+", value)]  # as in YOUR_API_KEY
    for value in values:
        scrubber.suspect_in_links(value)
    return bool(values)


def _without_private_numbers(scrubber: Scrubber, chunks: Sequence[bytes]) -> Sequence[bytes]:
    def literal(found: re.Match[bytes]) -> bytes:
        marker = scrubber.redacted(found[1].decode()) if found[1] else None
        return f'"{marker}"'.encode() if marker else found[0]

    body = b"".join(chunks)
    return chunks if (clean := _STRING_OR_NUMBER.sub(literal, body)) == body else [clean]
