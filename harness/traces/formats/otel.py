"""OpenTelemetry's spans: OTLP JSON, and the flat lists that SDKs, Phoenix and others write."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from harness.providers.values import Json, array, obj, objects, string
from harness.traces.formats import langfuse
from harness.traces.formats.content.values import (
    BadValue,
    decoded,
    first,
    identifier,
    unix_time,
    whole_number,
)
from harness.traces.formats.names import genai, openinference
from harness.traces.formats.names.attributes import flattened, under
from harness.traces.formats.names.spans import describe
from harness.traces.formats.span import FAILED, Span

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
# An exporter may write logs and metrics to the same file.
_OTHER_SIGNALS = ("resourceLogs", "resourceMetrics", "resource_metrics", "severity_number")
_SPAN_IDS = ("spanId", "span_id", "context.span_id")
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
_ENDS = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
_BASE64_ID = re.compile(r"[\w+/]{11}=|[\w+/]{22}==", re.ASCII)
_ATTRIBUTE_LIMIT = 128  # the SDKs' default


def is_otlp(record: Json) -> bool:
    """Return whether a record is a request of OTLP, or holds another signal than spans."""
    return any(name in record for name in (*_RESOURCES, *_OTHER_SIGNALS))


def read_otlp(record: Json) -> Iterator[Span]:
    """Yield the spans of a request."""
    for resource in _members(record, *_RESOURCES):
        for scope in _members(resource, *_SCOPES):
            for span in _members(scope, "spans"):
                yield from read_span(span)


def is_span(record: Json) -> bool:
    """Return whether a record is one span."""
    if "id" in record and "attributes" in record and "type" not in record:  # as JavaScript's SDK prints one
        return True
    return any(name in record for name in _SPAN_IDS) or "span_id" in obj(record.get("context"))


def read_span(record: Json) -> Iterator[Span]:
    """Yield the span that a record is, and what it says of its whole trace."""
    fields = obj(record.get("context")) | record
    own = read_attributes(record.get("attributes")) | under(record, "attributes.")
    parent = first(record, "parentSpanId", "parent_span_id", "parent_id", "parentId")
    events = [
        (string(first(event, "name", "event_name")), flattened(read_attributes(event.get("attributes"))))
        for event in objects(first(record, "events", "span_events"))
    ]
    attributes = genai.from_events(events) | flattened(own)
    if record.get("span_kind") in ("LLM", "EMBEDDING", "TOOL", "AGENT"):  # Phoenix moves it here
        attributes.setdefault(openinference.KIND, record["span_kind"])
    span = Span(
        trace_id=_hex(first(fields, "traceId", "trace_id", "context.trace_id")),
        id=_hex(first(fields, *_SPAN_IDS, "id")),
        parent_id=_hex(parent or obj(record.get("parentSpanContext")).get("spanId")),
        started=unix_time(first(record, *_STARTS)),
        ended=unix_time(first(record, *_ENDS)),
        error=_error(record, attributes),
    )
    name = string(record.get("name"))
    if langfuse.SDK_TYPE in attributes:
        yield from langfuse.read_sdk_span(span, name, attributes)
        return
    dropped = first(record, "droppedAttributesCount", "dropped_attributes_count", "dropped_attributes")
    # Not every export has the count, and a span that is just full has most likely overflowed.
    lost_some = bool(whole_number(dropped)) or (dropped is None and len(own) == _ATTRIBUTE_LIMIT)
    describe(span, name, attributes, lost_some)
    yield span


def _members(holder: Json, *names: str) -> list[Json]:
    members = first(holder, *names)
    if members is not None and (type(members) is not list or len(objects(members)) < len(members)):
        raise BadValue(f"`{names[0]}` is not a list of objects, as it is in OTLP JSON. Export it again.")
    return array(members)


def _hex(value: Any) -> str:
    """OTLP JSON has ids in hex, but protobuf's own JSON has them in base64."""
    text = identifier(value).removeprefix("0x")
    if _BASE64_ID.fullmatch(text):
        return base64.urlsafe_b64decode(text).hex()
    return text


def read_attributes(attributes: Any) -> Json:
    """Return attributes by their names, from a list of pairs or from an object."""
    if type(attributes) is list:
        return {string(pair.get("key")): _any_value(pair.get("value")) for pair in objects(attributes)}
    return obj(decoded(attributes))


def _any_value(holder: Any) -> Any:
    if type(holder) is not dict:
        return holder
    for kind, value in holder.items():
        if kind in ("arrayValue", "array_value"):
            return [_any_value(item) for item in array(obj(value).get("values"))]
        if kind in ("kvlistValue", "kvlist_value"):
            return read_attributes(array(obj(value).get("values")))
        if kind in ("intValue", "int_value") and type(value) is str:
            with suppress(ValueError):
                return int(value)
        if value is not None:
            return value
    return None


def _error(record: Json, attributes: Json) -> str | None:
    status = obj(record.get("status")) or {"code": record.get("status")}
    code = first(status, "code", "status_code") or record.get("status_code")
    if code != 2 and not string(code).upper().endswith("ERROR"):
        return string(attributes.get("error.type")) or None
    said = first(status, "message", "description") or record.get("status_message")
    return string(said) or string(attributes.get("error.type")) or FAILED
