"""Replacing text inside a reply's body, which stays valid in its own format."""

import functools
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from harness.providers import framing
from harness.providers.framing import Body, Event
from harness.providers.values import dump_bytes, load, obj

Span = tuple[int, int, str]  # the start and the end of a part of a text, and what goes in its place
Find = Callable[[str], list[Span]]  # gives a text's spans, in order and without overlaps
_Fields = dict[tuple[Hashable, str], list[tuple[Any, Any]]]  # by lane and name: containers, each with a key

_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_SSE_OTHER_LINE = re.compile(r"^(?!data:).+", re.MULTILINE)
_TEXT_TYPE = re.compile("text/|json|xml|urlencoded")
_MEDIA_TYPE = re.compile("image/|audio/|video/|font/|pdf|zip|protobuf")
# Fields that tell apart the texts which one stream interleaves. Bedrock's blocks never interleave, and
# Nova numbers each piece of one text anew.
_LANES = ("index", "output_index", "content_index", "summary_index", "thought")
# Fields that models stream a few characters at a time: one piece alone means nothing.
_PIECEWISE = re.compile(
    "content|text|delta|arguments|partial_json|input|response|thinking|reasoning.*|refusal"
)
# Fields that are whole in each event: joined, they would match by accident.
_LABEL = re.compile("type|object|event|role|status|model.*|created.*|obfuscation|p|(.*_)?id|.*Id")


def edit_strings(content_type: str, chunks: Sequence[bytes], find: Find) -> list[bytes]:
    """Return a body with each text edited.

    In a stream `find` sees each field joined over the events, and a replacement goes into the first of
    its pieces. When nothing matches, and for a binary body, the same chunks come back.
    """
    content_type, data = content_type.lower(), b"".join(chunks)
    if is_binary(content_type, data):
        return list(chunks)
    body = framing.read(content_type, data)
    if not _is_stream(body):
        edited = _edit_bytes(data, find)
        if edited == data:
            return list(chunks)
        return [edited]
    changed = False
    find = functools.cache(find)  # every event has the same keys
    if body.framing == "sse":  # comments, names and ids
        edited = _encode(_SSE_OTHER_LINE.sub(lambda line: _edit(line[0], find), _decode(data)))
        changed = edited != data
        if changed:
            body = framing.read(content_type, edited)
    changed |= _edit_events(body.events, find)
    tail, body.tail = body.tail, _edit_bytes(body.tail, find)
    if changed or tail != body.tail:
        return framing.write(body)
    return list(chunks)


def is_binary(content_type: str, data: bytes) -> bool:
    """Return whether a body holds no texts that we can tell apart."""
    if "amazon.eventstream" in content_type:
        return False
    if _TEXT_TYPE.search(content_type) and "officedocument" not in content_type:
        return False
    return (
        bool(_MEDIA_TYPE.search(content_type))
        or b"\0" in data
        or data.decode(errors="ignore").encode() != data
    )


def _is_stream(body: Body) -> bool:
    if body.framing == "array":  # Gemini's stream, and not any list of records
        return any("candidates" in obj(event.value) for event in body.events)
    return body.framing != "whole" and bool(body.events)


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _edit_bytes(data: bytes, find: Find) -> bytes:
    return _encode(edit_document(_decode(data), find))


def edit_document(text: str, find: Find) -> str:
    """Return a whole body edited. JSON is edited string by string, so that all else keeps its bytes."""

    def edit_literal(literal: re.Match[str]) -> str:
        closing, value = "", load(literal[0]) if "\\" in literal[0] else literal[0][1:-1]
        if value is None:  # a cut body may end inside a string
            closing, value = '"', load(literal[0] + '"')
        if value is None:
            return literal[0]
        edited = _edit(value, find)
        if edited == value:
            return literal[0]
        return dump_bytes(edited).decode().removesuffix(closing)

    if isinstance(load(text.removeprefix("\ufeff")), dict | list | str):
        return _JSON_STRING.sub(edit_literal, text)
    text = _edit(text, find)
    if text.lstrip().startswith(("{", "[", ",")):  # broken JSON, in which escapes may still hide a match
        return _JSON_STRING.sub(lambda found: edit_literal(found) if "\\" in found[0] else found[0], text)
    return text


def _edit(text: str, find: Find) -> str:
    spans = find(text) if text else None
    if not spans:
        return text
    return _with_spans([text], spans)[0]


def _edit_pieces(pieces: list[str], find: Find) -> list[str]:
    """Return the pieces of one text edited."""
    text = "".join(pieces)
    spans = find(text) if text else None
    if not spans:
        return pieces
    return _with_spans(pieces, spans)


def _with_spans(pieces: list[str], found: list[Span]) -> list[str]:
    """Return the pieces of one text with each replacement in the piece in which its span begins."""
    text, spans = "".join(pieces), deque(found)
    holds_json = text.lstrip().startswith(("{", "[", "```"))
    edited, position, limit = [], 0, 0
    for piece in pieces:
        limit += len(piece)
        parts = []
        while spans and spans[0][0] < limit:
            start, end, replacement = spans.popleft()
            if holds_json and _splits_an_escape(text, start):
                replacement = text[start] + replacement
            parts += [text[position:start], replacement]
            position = end
        edited.append("".join(parts) + text[position:limit])
        position = max(position, limit)
    return edited


def _splits_an_escape(text: str, start: int) -> bool:
    r"""Return whether a span begins inside an escape, as a match on JSON's `\nann@example.com` does."""
    first = start
    while first and text[first - 1] == "\\":
        first -= 1
    return (start - first) % 2 == 1 and text[start] in "nrt"


def _edit_events(events: Sequence[Event], find: Find) -> bool:
    """Edit a stream's events in place, and return whether any changed."""
    values = [event.value for event in events]
    changed = False
    fields: _Fields = defaultdict(list)
    for index, event in enumerate(events):
        if not event.is_json and event.value.startswith(("{", "[", '"')):
            values[index] = edit_document(event.value, find)
            changed |= values[index] != event.value
        else:
            changed |= _gather(values, index, fields, find)
    for (_, name), places in fields.items():
        pieces = [node[key] for node, key in places]
        edited = _edit_field(name, pieces, find)
        changed |= edited != pieces
        for (node, key), piece in zip(places, edited, strict=True):
            node[key] = piece
    for event, value in zip(events, values, strict=True):
        event.value = value
    return changed


def _edit_field(name: str, pieces: list[str], find: Find) -> list[str]:
    """Return the values that one field has over a stream's events, edited."""
    if _PIECEWISE.fullmatch(name):
        return _edit_pieces(pieces, find)
    alone = {piece: _edit(piece, find) for piece in set(pieces)}
    joined = pieces if len(alone) == 1 or _LABEL.fullmatch(name) else _edit_pieces(pieces, find)
    return [alone[old] if new == old else new for old, new in zip(pieces, joined, strict=True)]


def _edit_keys(node: dict[str, Any], find: Find) -> bool:
    """Edit an object's keys in place, and return whether any changed."""
    if not any(map(find, filter(None, node))):
        return False
    keys = [_edit(key, find) for key in node]
    if keys == list(node):
        return False
    renamed = dict(zip(keys, node.values(), strict=True))
    node.clear()
    node.update(renamed)
    return True


def _gather(values: list[Any], index: int, fields: _Fields, find: Find) -> bool:
    """Add each of an event's strings to its field. Edit its keys, and return whether any changed."""
    changed = False
    kind = str(obj(values[index]).get("type"))
    # Each value's container, its key, its lane in the stream and its field's name. It grows as it is read.
    queue: list[tuple[Any, Any, Hashable, str]] = [(values, index, kind, "")]
    for node, key, lane, name in queue:
        value = node[key]
        if isinstance(value, str):
            fields[lane, name].append((node, key))
        elif isinstance(value, dict):
            changed |= _edit_keys(value, find)
            inner = (lane, name, *[str(value.get(mark) or 0) for mark in _LANES])
            queue += [(value, child, inner, child) for child in value]
        elif isinstance(value, list):
            for position, item in enumerate(value):
                in_sequence = name == "parts" or "index" in obj(item)
                queue.append((value, position, (lane, 0 if in_sequence else position), name))
    return changed
