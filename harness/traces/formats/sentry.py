"""Sentry's spans and transactions, alone or in the envelopes that its SDKs send."""

from collections.abc import Iterator
from typing import Any

from harness.providers.values import Json, obj, objects, string
from harness.traces.formats.content.values import first, identifier, unix_time
from harness.traces.formats.names.sentry import CUT
from harness.traces.formats.names.spans import describe
from harness.traces.formats.otel import read_attributes
from harness.traces.formats.span import FAILED, Span

_ENVELOPE_FIELDS = {"event_id", "sent_at", "dsn", "sdk", "trace"}
_ITEM_FIELDS = {"type", "length", "content_type", "item_count", "filename", "attachment_type", "platform"}
_COLUMNS = {
    "trace_id": "trace",
    "span_id": "id",
    "parent_span_id": "parent_span",
    "op": "span.op",
    "description": "span.description",
    "status": "span.status",
    "start_timestamp": "precise.start_ts",
    "end_timestamp": "precise.finish_ts",
}


class Envelopes:
    """Tells which of a file's values are only the framing of envelopes, or items that are no spans."""

    def __init__(self) -> None:
        self._has_begun = self._skips_next = False

    def skips(self, record: Json) -> bool:
        """Return whether the file's next value is one of those."""
        if self._skips_next:
            self._skips_next = False
            return True
        if record.keys() <= _ENVELOPE_FIELDS and record.keys() - {"trace"}:
            self._has_begun = True
            return True
        if self._has_begun and "type" in record and record.keys() <= _ITEM_FIELDS:
            self._skips_next = record["type"] not in ("span", "transaction")
            return True
        return False


def is_transaction(record: Json) -> bool:
    """Return whether a record is a transaction."""
    return "trace" in obj(record.get("contexts")) and ("spans" in record or "start_timestamp" in record)


def read_transaction(record: Json) -> Iterator[Span]:
    """Yield a transaction's spans, itself first."""
    root = obj(record["contexts"]["trace"])
    notes = obj(record.get("_meta"))
    sdk = obj(record.get("sdk")).get("name")
    times = {name: record.get(name) for name in ("start_timestamp", "timestamp")}
    yield _span(root | times, obj(obj(notes.get("contexts")).get("trace")), sdk)
    for index, span in enumerate(objects(record.get("spans"))):
        yield _span(
            {"trace_id": root.get("trace_id")} | span, obj(obj(notes.get("spans")).get(str(index))), sdk
        )


def is_span(record: Json) -> bool:
    """Return whether a record is one span."""
    if "span_id" not in record:
        return _is_row(record)
    is_typed = any(obj(item).keys() == {"type", "value"} for item in obj(record.get("attributes")).values())
    return is_typed or bool(record.keys() & {"start_timestamp", "op", "span.op", "data"})


def read_span(record: Json) -> Iterator[Span]:
    """Yield the span that a record is."""
    if _is_row(record):
        fields = {name: first(record, name, column) for name, column in _COLUMNS.items()}
        record = fields | {"data": record}
    yield _span(record, {})


def _is_row(record: Json) -> bool:
    """A search for spans gives each as a row, with a column for each attribute."""
    return "span.op" in record and "trace" in record


def _span(record: Json, notes: Json, sdk: Any = None) -> Span:
    """`notes` say which of its values the SDK has cut."""
    typed = read_attributes(record.get("attributes"))
    attributes = obj(record.get("data")) | {
        name: obj(item).get("value", item) for name, item in typed.items()
    }
    attributes = {"sentry.op": record.get("op"), "sentry.origin": record.get("origin")} | attributes
    attributes.setdefault("sentry.sdk.name", sdk)
    attributes[CUT] = notes.get("data")
    span = Span(
        trace_id=identifier(record.get("trace_id")),
        id=identifier(record.get("span_id")),
        parent_id=identifier(record.get("parent_span_id")),
        started=unix_time(record.get("start_timestamp")),
        ended=unix_time(first(record, "end_timestamp", "timestamp")),
    )
    status = record.get("status") or obj(record.get("tags")).get("status")
    if string(obj(status).get("code", status)).lower() not in ("", "ok", "unset"):
        span.error = FAILED
    describe(span, string(first(record, "name", "description")), attributes)
    return span
