"""Putting stand-ins in the place of a reply's secrets, and learning those that it hands out."""

import contextlib
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from harness.models import Call, Response
from harness.rewrite.secrets.credentials import PLACEHOLDER
from harness.rewrite.secrets.handed import in_effect, in_headers
from harness.rewrite.secrets.known import ReplySecrets, Secrets
from harness.rewrite.secrets.private import DIGEST_PREFIX, digest, exchanged
from harness.rewrite.secrets.scrub import Scrubber
from harness.rewrite.secrets.stand_ins import StandIn
from harness.rewrite.strings import Find, Span, edit_strings, is_binary
from harness.rewrite.substitution import edit_bytes, edit_joined, headers_for, replaced
from harness.wire.cookies import cookies_in
from harness.wire.headers import is_kept_in_reply

_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)', re.DOTALL)
_LARGEST_UNPACKED = 100 * 2**20


class CleanReply(NamedTuple):
    """A response's headers and body as they are stored."""

    headers: list[tuple[str, str]]
    chunks: Sequence[bytes]
    stand_ins: list[StandIn]
    token: bool = False  # it is a token exchange
    issued: bool = False  # an effect gave the app a cookie or a secret, which only the live service knows


def scrub_reply(scrubber: Scrubber, call: Call, key: str, *, may_hand_out: bool) -> CleanReply:
    """Learn what a call's response hands out, and return it without its secrets. `key` is its request's.

    Only with `may_hand_out` is a value in its body taken for a secret by its field's name or by its shape.
    A model's answer must never be changed for those.
    """
    request, response = call.request, call.response
    cookies = list(cookies_in(response))
    scrubber.issued_cookies.update(cookies)
    if (response.status or 0) >= 400:
        scrubber.secrets.note_refusal(response.body)
    handed = list(in_headers(response))
    for_signing = {each.value for each in handed}
    if may_hand_out:
        handed += in_effect(request, response)
    handed = [each for each in handed if each.is_token or each.name.lower() not in scrubber.not_secret]
    sent = f"{request.url} {request.headers} {request.body!r}" if handed else ""
    echoes = {each for each in handed if DIGEST_PREFIX in sent and digest(each.value) in sent}
    is_stream = re.search("event-stream|ndjson|jsonl", response.headers.get("content-type", ""))
    is_exchange = not is_stream and any(each.is_token and each not in echoes for each in handed)
    for_signing |= {each.value for each in handed if each.is_token}
    counts = Counter[str]()
    for each in dict.fromkeys(handed):
        counts[each.name] += 1
        marker = None
        if each in echoes:
            marker = digest(each.value)
        elif is_exchange and each.value in for_signing:
            marker = PLACEHOLDER
        elif is_exchange:
            # `record` makes an exchange afresh each time, so a key may hang only on a value's place in it.
            marker = exchanged(f"{key} {each.name} {counts[each.name]}")
        scrubber.secrets.add_handed(each.value, each.name, marker)
    clean = with_stand_ins(scrubber.secrets, response, scrubber)
    headers = [(name, value) for name, value in clean.headers if is_kept_in_reply(name.lower())]
    is_issued = not call.provider and bool(cookies or set(handed) - echoes)
    return clean._replace(headers=headers, token=is_exchange, issued=is_issued)


def with_stand_ins(secrets: Secrets, response: Response, scrubber: Scrubber | None = None) -> CleanReply:
    """Return a response with a stand-in for each secret that is known. A `scrubber` redacts it too."""
    rewrite = ReplySecrets(secrets)

    def find(text: str) -> list[Span]:
        spans = rewrite.to_stored(text)
        if scrubber:
            return scrubber.with_redactions(text, spans)
        return spans

    content_type, chunks = response.headers.get("content-type", "").lower(), response.chunks
    if is_binary(content_type, response.body):
        chunks = edit_joined(chunks, partial(_edit_packed, find=rewrite.to_stored_in_binary))
    elif secrets.version or (scrubber and scrubber.redacts):
        chunks = edit_strings(content_type, chunks, find)
        if secrets.words and "amazon.eventstream" not in content_type:  # only the name before it shows one
            chunks = edit_joined(chunks, partial(edit_bytes, find=rewrite.to_stored))
    if scrubber and scrubber.redacts and "json" in content_type:
        chunks = edit_joined(chunks, partial(without_private_numbers, scrubber))
    headers = []
    for name, value in headers_for(response, chunks):
        head = f"{name}: "  # a plain word is a secret only after its name
        spans = (span for span in find(head + value) if span[0] >= len(head))
        headers.append((name, replaced(head + value, spans).removeprefix(head)))
    return CleanReply(headers, chunks, list(rewrite.used.values()))


def _edit_packed(body: bytes, find: Find) -> bytes:
    """Return a binary body edited. One that is itself gzipped or deflated is edited inside."""
    with contextlib.suppress(zlib.error):
        unpacker = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS)  # either header
        content = unpacker.decompress(body, _LARGEST_UNPACKED)
        if unpacker.eof:
            edited = edit_bytes(content, find)
            if edited == content:
                return body
            if body.startswith(b"\x1f"):
                return gzip.compress(edited, mtime=0) + unpacker.unused_data
            return zlib.compress(edited) + unpacker.unused_data
    return edit_bytes(body, find)


def without_private_numbers(scrubber: Scrubber, body: bytes) -> bytes:
    """Return JSON with a marker for each number that a `redact` rule matches."""

    def literal(found: re.Match[bytes]) -> bytes:
        marker = found[1] and scrubber.redacted(found[1].decode())
        if marker:
            return f'"{marker}"'.encode()
        return found[0]

    return _STRING_OR_NUMBER.sub(literal, body)
