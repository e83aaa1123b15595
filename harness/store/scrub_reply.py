"""Taking secrets out of a response, and learning those that it issues."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from harness.models import Call
from harness.store.credentials import PLACEHOLDER, is_secret
from harness.store.headers import is_kept_in_reply, role_of
from harness.store.scrub import KEY_FIELD, Scrubber

_TOKENS = re.compile(r"(access|refresh|id|session)_?token|SecretAccessKey|AccessKeyId|client_secret", re.I)
_LOGIN_PATH = re.compile(r"/(tokens?|auth|authenticate|login|sign-?in|sessions?)/?$", re.IGNORECASE)
# A named value in JSON, XML or a form.
_MEMBER = re.compile(
    rb'(?:"([\w-]{3,40})"\s*:\s*"|<(\w{3,40})>|(?:^|&)(\w{3,40})=)((?:[^"<&\\\s]|\\.)+)', re.DOTALL
)
_IN_LINK = re.compile(r"""(?:[?&;]|\\u0026)([\w-]{3,40})=((?:[^\s"'<>&#\\)]|\\/)+)""")
_SIGNATURE = re.compile(r"sig|signature|x-(amz|goog)-(signature|credential|security-token)", re.IGNORECASE)
_COOKIE = re.compile(r"(?:^|, )([\w.-]+)=([^;,]*)")
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)', re.DOTALL)


class CleanReply(NamedTuple):
    """A response's headers and body as they are stored."""

    headers: dict[str, str]
    chunks: Sequence[bytes]
    token: bool  # it is a token exchange
    issued: bool  # it gave the app a cookie, a key or a signed link, which replay cannot give


def scrub_reply(scrubber: Scrubber, call: Call) -> CleanReply:
    """Return a call's response without its secrets."""
    from harness.providers.strings import edit_strings

    response, token = call.response, False
    content_type, chunks = response.headers.get("content-type", ""), response.chunks
    issued = _learn_from_headers(scrubber, response.headers)
    # A model's answer is never changed for a field's name.
    if not call.provider:
        streams = re.search("event-stream|ndjson|jsonl", content_type)
        logs_in = not streams and _LOGIN_PATH.search(urlsplit(call.request.url).path)

        def member(found: re.Match[bytes]) -> bytes:
            nonlocal token, issued
            name = (found[1] or found[2] or found[3]).decode()
            value = found[4].decode(errors="replace").replace("\\/", "/")
            if _TOKENS.fullmatch(name) or (logs_in and name.lower() in ("token", "jwt")):
                token = token or not streams
            elif not (_is_key(name) and is_secret(value)):
                return found[0]
            issued = True
            scrubber.learn(value)
            return found[0][: found.start(4) - found.start()] + PLACEHOLDER.encode()

        if (body := _MEMBER.sub(member, response.body)) != response.body and not streams:
            chunks = [body]
        issued |= _learn_from_links(scrubber, body.decode(errors="replace"))
    chunks = edit_strings(content_type, chunks, scrubber.spans) if scrubber.has_secrets else chunks
    if scrubber.redacts and "json" in content_type:
        chunks = _without_private_numbers(scrubber, chunks)
    headers = {
        name: PLACEHOLDER if role_of(name, value) == "credential" else scrubber.text(value)
        for name, value in response.headers.items()
        if is_kept_in_reply(name)
    }
    return CleanReply(headers, chunks, token, issued)


def _is_key(name: str) -> bool:
    """In a reply, an app's id is only data."""
    return bool(KEY_FIELD.fullmatch(name)) and not name.lower().endswith("id")


def _learn_from_headers(scrubber: Scrubber, headers: Mapping[str, str]) -> bool:
    issued = "set-cookie" in headers
    for name, value in _COOKIE.findall(headers.get("set-cookie", "")):
        scrubber.issued_cookies.add(name)
        if len(value) >= 12:
            scrubber.learn(value)
    for name, value in headers.items():
        if role_of(name, value) == "credential":
            scrubber.learn(value.rpartition(" ")[2])
            issued = True
        issued |= "?" in value and _learn_from_links(scrubber, value)
    return issued


def _learn_from_links(scrubber: Scrubber, text: str) -> bool:
    """A digest, not the placeholder: it keeps two links apart, and needs no memory of the reply."""
    named = ((name, value.replace("\\/", "/")) for name, value in _IN_LINK.findall(text))
    values = [value for name, value in named if _SIGNATURE.fullmatch(name) or KEY_FIELD.fullmatch(name)]
    scrubber.suspect({text: unquote(value) for value in values for text in (value, unquote(value))})
    return bool(values)


def _without_private_numbers(scrubber: Scrubber, chunks: Sequence[bytes]) -> Sequence[bytes]:
    def literal(found: re.Match[bytes]) -> bytes:
        marker = scrubber.redacted(found[1].decode()) if found[1] else None
        return f'"{marker}"'.encode() if marker else found[0]

    body = b"".join(chunks)
    return chunks if (clean := _STRING_OR_NUMBER.sub(literal, body)) == body else [clean]
