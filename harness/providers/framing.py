"""A reply's body as a list of events, and back: JSON, SSE, NDJSON, JSON arrays, AWS event streams."""

import base64
import json
import re
import struct
from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import Any, Literal
from zlib import crc32

from harness.providers.values import dump_bytes, load, obj, string

Framing = Literal["whole", "sse", "ndjson", "array", "aws"]

_START = re.compile(rb"\s*(?:(?P<object>\{)|(?P<array>\[)|(?P<sse>data:|event:))")
_SSE_CLOSED = (b"\n\n", b"\r\n\r\n", b"\r\r")
_BARE_JSON = re.compile(rb"\n\r?\n(?=\{)")
_ARRAY_GAP = re.compile(r"\s*[\[,]\s*")
_AWS_OVERHEAD = 16  # two lengths and two checksums


@dataclass(slots=True)
class Event:
    """One event of a stream, or the whole of a plain reply."""

    value: Any  # parsed JSON, or the text when it is not JSON
    is_json: bool = True
    name: str = ""  # SSE: the event's name. AWS: the type of an exception
    head: bytes = b""  # what the frame holds besides: SSE's id and retry lines, AWS's headers
    wrapped: bool = False  # Bedrock's invoke streams carry each event in base64


@dataclass(slots=True)
class Body:
    """A reply's body, split into events."""

    framing: Framing
    events: list[Event]
    tail: bytes = b""  # what follows the last event that could be read
    closed: bool = True  # SSE: a blank line ends the last event


def read(content_type: str, data: bytes) -> Body:
    """Return a body's events. The bytes count before the content type, which gateways often get wrong."""
    found = _START.match(data)
    start = found.lastgroup if found else None
    if start == "object":
        value = load(data)
        if (value is None or "ndjson" in content_type) and load(
            data.lstrip().partition(b"\n")[0]
        ) is not None:
            return _read_ndjson(data)
        return Body("whole", [], data) if value is None else Body("whole", [Event(value)])
    if start == "array" and "event-stream" not in content_type:
        return _read_array(data)
    if "amazon.eventstream" in content_type:
        return _read_aws(data)
    if start == "sse" or "event-stream" in content_type:
        return _read_sse(data)
    return Body("whole", [], data)


def write(body: Body) -> list[bytes]:
    """Return a body's bytes, one chunk for each event."""
    chunks = [_frame(body.framing, event, index) for index, event in enumerate(body.events)]
    if chunks and not body.closed:
        chunks[-1] = chunks[-1].rstrip(b"\n")
    return [*chunks, body.tail] if body.tail else chunks


def _event(data: str) -> Event:
    value = load(data)
    return Event(value) if isinstance(value, dict | list) else Event(data, is_json=False)


def _read_ndjson(data: bytes) -> Body:
    *lines, last = data.split(b"\n")
    if load(last) is not None:
        lines, last = [*lines, last], b""
    return Body("ndjson", [_event(line.decode(errors="replace")) for line in lines if line.strip()], last)


def _read_array(data: bytes) -> Body:
    text, decoder = data.decode(errors="surrogateescape"), json.JSONDecoder()
    events, position = [], 0
    while gap := _ARRAY_GAP.match(text, position):
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            break
        events.append(Event(value))
    return Body("array", events, text[position:].encode(errors="surrogateescape"))


def _read_sse(data: bytes) -> Body:
    # Gemini ends a failed stream with a bare JSON error, outside any event.
    bare = _BARE_JSON.search(data)
    data, tail = (data[: bare.end()], data[bare.end() :]) if bare else (data, b"")
    events = []
    lines: list[bytes] = []
    name = head = b""
    # As bytes, since text would also split at separators that JSON may hold, such as U+2028.
    for line in [*data.removeprefix(BOM_UTF8).splitlines(), b""]:
        field, _, value = line.partition(b":")
        if field == b"data":
            lines.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif field in (b"id", b"retry"):
            head += line + b"\n"
        elif not line and (lines or name or head):
            event = _event(b"\n".join(lines).decode(errors="replace"))
            event.name, event.head = name.decode(errors="replace"), head
            events.append(event)
            lines, name, head = [], b"", b""
    return Body("sse", events, tail, closed=bool(bare) or data.endswith(_SSE_CLOSED))


def _read_aws(data: bytes) -> Body:
    # Frames are split here so that their headers can be written back byte for byte.
    events, start = [], 0
    while len(data) - start >= _AWS_OVERHEAD:
        size, head_size = struct.unpack_from(">II", data, start)
        frame = data[start : start + size]
        if not _AWS_OVERHEAD + head_size <= size == len(frame) or _checksum(frame[:-4]) != frame[-4:]:
            break
        event = _unwrap(_event(frame[12 + head_size : -4].decode(errors="surrogateescape")))
        event.head = frame[12 : 12 + head_size]
        if b":exception-type" in event.head or b":error-code" in event.head:
            event.name = _aws_exception(event.head)
        events.append(event)
        start += size
    return Body("aws", events, data[start:])


def _unwrap(event: Event) -> Event:
    try:
        inner = load(base64.b64decode(string(obj(event.value).get("bytes"))))
    except ValueError:
        return event
    return Event(inner, wrapped=True) if isinstance(inner, dict) else event


def _aws_exception(head: bytes) -> str:
    try:
        from botocore.eventstream import EventStreamHeaderParser  # type: ignore[import-untyped]

        headers = EventStreamHeaderParser().parse(head)
    except Exception:  # botocore is absent, or the headers are malformed: a failure all the same
        return "exception"
    return str(headers.get(":exception-type") or headers.get(":error-code") or "exception")


def _checksum(data: bytes) -> bytes:
    return struct.pack(">I", crc32(data))


def _frame(framing: Framing, event: Event, index: int) -> bytes:
    payload: bytes = (
        dump_bytes(event.value) if event.is_json else event.value.encode(errors="surrogateescape")
    )
    match framing:
        case "whole":
            return payload
        case "ndjson":
            return payload + b"\n"
        case "array":
            return (b",\r\n" if index else b"[") + payload
        case "sse":
            name = f"event: {event.name}\n".encode() if event.name else b""
            lines = [b"data: " + line + b"\n" for line in payload.split(b"\n")] if payload else []
            return event.head + name + b"".join(lines) + b"\n"
        case "aws":
            if event.wrapped:
                payload = dump_bytes({"bytes": base64.b64encode(payload).decode()})
            lengths = struct.pack(">II", _AWS_OVERHEAD + len(event.head) + len(payload), len(event.head))
            frame = lengths + _checksum(lengths) + event.head + payload
            return frame + _checksum(frame)
