"""Putting one text in another's place throughout a request or a reply."""

import gzip
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from harness.models import Headers, Request, Response, header_lines
from harness.providers.strings import Find, Span, edit_strings
from harness.store.headers import is_checksum

# What ends in a letter or a digit and is no word: an escape, a terminal's colour, an option such as `-I`.
_NO_WORD = re.compile(r"(?:\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9A-F]{2}|\[[\d;]*[mK]|\s-[A-Za-z])\Z")
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[-+.\deE]+', re.DOTALL)


def occurrences(text: str, pairs: Mapping[str, str]) -> Iterator[Span]:
    """Yield each place where one of the keys starts a word, with its value."""
    for old, new in pairs.items():
        start = -1
        while (start := text.find(old, start + 1)) >= 0:
            before = text[start - 1 : start]
            if not (before.isascii() and before.isalnum()) or _NO_WORD.search(
                text, max(0, start - 12), start
            ):
                yield start, start + len(old), new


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
    return "".join([*parts, text[done:]]) if parts else text


def edit_text(text: str, find: Find) -> str:
    """Return the text with what `find` finds replaced."""
    return replaced(text, find(text))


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
        edit_text(body.decode(errors="surrogateescape"), find).encode(errors="surrogateescape"),
    )
    return request if (edited.url, edited.headers, edited.body) == (request.url, headers, body) else edited


def edit_response(response: Response, find: Find, numbers: Mapping[str, str]) -> Response:
    """Return the response edited, also where a stream splits a text. `numbers` replaces JSON's own."""
    content_type, body = response.headers.get("content-type", ""), response.body
    chunks = edit_strings(content_type, response.chunks, find)
    if numbers and "json" in content_type:
        spelled, whole = {old.encode(): new.encode() for old, new in numbers.items()}, b"".join(chunks)
        edited = _STRING_OR_NUMBER.sub(lambda found: spelled.get(found[0], found[0]), whole)
        chunks = chunks if edited == whole else [edited]
    is_same = b"".join(chunks) == body
    headers = Headers(
        (name, edit_text(value, find))
        for name, value in header_lines(response.headers)
        if is_same or not is_checksum(name.lower())
    )
    error = response.error and replace(response.error, message=edit_text(response.error.message, find))
    return replace(response, headers=headers, chunks=response.chunks if is_same else chunks, error=error)
