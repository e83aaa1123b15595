"""Finding spans in a text, and putting them in place throughout a text, a request or a reply."""

import gzip
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from harness.models import Headers, Request, Response, header_lines
from harness.rewrite.strings import Find, Span, edit_strings
from harness.wire.headers import is_checksum

# What ends in a letter or a digit and is no word: an escape, a terminal's colour, an option such as `-I`.
_NO_WORD = re.compile(r"(?:\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9A-F]{2}|\[[\d;]*[mK]|\s-[A-Za-z])\Z")
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[-+.\deE]+', re.DOTALL)


def whole_words(text: str, table: Mapping[str, str], is_whole: Callable[[str, Span], bool]) -> list[Span]:
    """Return the spans in which a key of the table starts a word, each with the key's value.

    `is_whole` rules out those that are only a part of a longer path, id or number.
    """
    found = []
    for old, new in table.items():
        start = text.find(old)
        while start >= 0:
            span = start, start + len(old), new
            if _starts_a_word(text, start) and is_whole(text, span):
                found.append(span)
            start = text.find(old, start + 1)
    return longest(found)


def _starts_a_word(text: str, start: int) -> bool:
    before = text[start - 1 : start]
    if before.isascii() and before.isalnum():
        return bool(_NO_WORD.search(text, max(0, start - 12), start))
    return True


def together(finds: Sequence[Find]) -> Find:
    """Return one search that makes all of these in the same text, so that none sees another's result."""

    def find_all(text: str) -> list[Span]:
        spans: list[Span] = []
        for find in finds:
            spans += find(text)
        return longest(spans) if spans else spans

    return find_all


def longest(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order. Of two that overlap, the earlier stays, and then the longer."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not kept or span[0] >= kept[-1][1]:
            kept.append(span)
    return kept


def merged(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order. Of two that overlap, the earlier takes in what the other covers."""
    kept: list[Span] = []
    for start, end, new in sorted(spans, key=lambda span: (span[0], -span[1])):
        if kept and start < kept[-1][1]:
            kept[-1] = (kept[-1][0], max(end, kept[-1][1]), kept[-1][2])
        else:
            kept.append((start, end, new))
    return kept


def replaced(text: str, spans: Iterable[Span]) -> str:
    """Return the text with each span put in its place. They are in order, and do not overlap."""
    parts, done = [], 0
    for start, end, new in spans:
        parts += [text[done:start], new]
        done = end
    if not parts:
        return text
    return "".join([*parts, text[done:]])


def edit_text(text: str, find: Find) -> str:
    """Return the text with what `find` finds replaced."""
    return replaced(text, find(text))


def edit_bytes(body: bytes, find: Find) -> bytes:
    """Return bytes edited as one text, whatever their format, or the same object if nothing is found."""
    text = body.decode(errors="surrogateescape")
    spans = find(text)
    if not spans:
        return body
    return replaced(text, spans).encode(errors="surrogateescape")


def edit_joined(chunks: Sequence[bytes], edit: Callable[[bytes], bytes]) -> Sequence[bytes]:
    """Return a body edited as a whole: as one chunk, or in the same chunks if that changes nothing."""
    body = b"".join(chunks)
    edited = edit(body)
    if edited == body:
        return chunks
    return [edited]


def edit_request(request: Request, find: Find) -> Request:
    """Return the request edited as it is spelled on the wire, or the same object if nothing is found."""
    headers, body = dict(request.headers), request.body
    if headers.get("content-encoding") == "gzip":
        del headers["content-encoding"]
        body = gzip.decompress(body)
    edited = Request(
        request.method,
        edit_text(request.url, find),
        {name: edit_text(value, find) for name, value in headers.items()},
        edit_bytes(body, find),
    )
    if (edited.url, edited.headers, edited.body) == (request.url, headers, body):
        return request
    return edited


def edit_response(response: Response, find: Find, numbers: Mapping[str, str] | None = None) -> Response:
    """Return the response edited, also where a stream splits a text. `numbers` replaces JSON's own."""
    content_type = response.headers.get("content-type", "")
    chunks: Sequence[bytes] = edit_strings(content_type, response.chunks, find)
    if numbers and "json" in content_type:
        chunks = edit_joined(chunks, partial(_with_numbers, numbers))
    if b"".join(chunks) == response.body:
        chunks = response.chunks
    headers = Headers((name, edit_text(value, find)) for name, value in headers_for(response, chunks))
    error = response.error and replace(response.error, message=edit_text(response.error.message, find))
    return replace(response, headers=headers, chunks=chunks, error=error)


def _with_numbers(numbers: Mapping[str, str], body: bytes) -> bytes:
    spelled = {old.encode(): new.encode() for old, new in numbers.items()}
    return _STRING_OR_NUMBER.sub(lambda found: spelled.get(found[0], found[0]), body)


def headers_for(response: Response, chunks: Sequence[bytes]) -> list[tuple[str, str]]:
    """Return a response's headers for an edited body, which its checksums may no longer fit."""
    lines = header_lines(response.headers)
    if chunks is response.chunks or b"".join(chunks) == response.body:
        return lines
    return [(name, value) for name, value in lines if not is_checksum(name.lower())]
