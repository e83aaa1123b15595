"""Sentry's spans and transactions, alone or in the envelopes that its SDKs send."""

from collections.abc import Iterator
from typing import Any

from harness.providers.values import Json, array, dump, listed, obj, objects, string
from harness.traces.formats.content import gaps
from harness.traces.formats.content.calls import Evidence
from harness.traces.formats.content.values import decoded, first, identifier, unix_time, whole_number
from harness.traces.formats.names import genai
from harness.traces.formats.names.spans import describe
from harness.traces.formats.span import FAILED, Span

_ENVELOPE_FIELDS = {"event_id", "sent_at", "dsn", "sdk", "trace"}
_ITEM_FIELDS = {"type", "length", "content_type", "item_count", "filename", "attachment_type", "platform"}
_CONTENT = (
    "gen_ai.request.messages",
    "gen_ai.input.messages",
    "gen_ai.response.text",
    "gen_ai.output.messages",
)
_ORIGINAL_LENGTHS = (
    "sentry.sdk_meta.gen_ai.input.messages.original_length",
    "gen_ai.request.messages.original_length",
)
_LONGEST_TEXT = 10_000  # characters. sentry-sdk 2 may cut a message there, and then adds three dots
_NULL = "None"  # as the Python SDK writes it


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
    times = {name: record.get(name) for name in ("start_timestamp", "timestamp")}
    yield _span(root | times, obj(obj(notes.get("contexts")).get("trace")))
    for index, span in enumerate(objects(record.get("spans"))):
        yield _span({"trace_id": root.get("trace_id")} | span, obj(obj(notes.get("spans")).get(str(index))))


def is_span(record: Json) -> bool:
    """Return whether a record is one span."""
    return "span_id" in record and "start_timestamp" in record


def read_span(record: Json) -> Iterator[Span]:
    """Yield the span that a record is."""
    yield _span(record, {})


def may_hide_null(arguments: Any) -> bool:
    """Return whether a tool's arguments, traced as data, have the text that the SDK writes for None."""
    return dump(_NULL) in dump(obj(arguments))


def _span(record: Json, notes: Json) -> Span:
    """`notes` say which of its values the SDK has cut."""
    typed = obj(record.get("attributes"))
    attributes = obj(record.get("data")) | {
        name: obj(item).get("value", item) for name, item in typed.items()
    }
    operation = string(record.get("op") or attributes.get("sentry.op"))
    if operation.startswith("gen_ai."):
        attributes.setdefault("gen_ai.operation.name", operation)
    span = Span(
        trace_id=identifier(record.get("trace_id")),
        id=identifier(record.get("span_id")),
        parent_id=identifier(record.get("parent_span_id")),
        started=unix_time(record.get("start_timestamp")),
        ended=unix_time(first(record, "end_timestamp", "timestamp")),
    )
    if (record.get("status") or obj(record.get("tags")).get("status")) not in (None, "ok", "unset"):
        span.error = FAILED
    if genai.kind_of(attributes) != "model":
        describe(span, string(first(record, "name", "description")), attributes)
        return span
    evidence = _evidence(attributes)
    evidence.gap = _gap(evidence, attributes, obj(notes.get("data")))
    span.may_lack_tool_calls = attributes.get("gen_ai.response.streaming") is True and bool(evidence.tools)
    span.set_call(evidence)
    return span


def _evidence(attributes: Json) -> Evidence:
    evidence = genai.read_evidence(attributes, lost_some=False)
    evidence.if_empty = gaps.SENTRY_OFF
    if type(evidence.request) is list:
        evidence.request = [_without_nulls(item) for item in evidence.request]
    calls = listed(decoded(attributes.get("gen_ai.response.tool_calls")))
    text = attributes.get("gen_ai.response.text")
    is_streamed = attributes.get("gen_ai.response.streaming") is True
    messages = objects(decoded(evidence.reply))
    dumps = listed(decoded(text))
    if not messages and not is_streamed and dumps and all(said.get("role") == "assistant" for said in dumps):
        messages = [_without_nulls(said) for said in dumps[:1]]  # any others are further choices
        evidence.parameters["n"] = len(dumps) if len(dumps) > 1 else None
    elif not messages and (text is not None or calls):
        messages = [{"role": "assistant", "content": text}]
    elif not messages and is_streamed and evidence.request is not None and evidence.tools:
        messages = [{"role": "assistant"}]  # a stream that had nothing but tool calls
    if messages and calls:
        messages[0] = messages[0] | {"tool_calls": calls}
    evidence.reply = messages or None
    return evidence


def _without_nulls(item: Any) -> Any:
    """Return a message or a part without the fields that were None. A text may really be that word."""
    if type(item) is not dict:
        return item
    kept = {
        key: value for key, value in item.items() if value != _NULL or key in ("content", "text", "output")
    }
    if kept.get("content") == _NULL and any(map(kept.get, ("tool_calls", "function_call", "refusal"))):
        del kept["content"]
    elif type(kept.get("content")) is list:
        kept["content"] = [_without_nulls(part) for part in kept["content"]]
    return kept


def _gap(evidence: Evidence, attributes: Json, cut: Json) -> str | None:
    content = [string(attributes.get(name)) for name in _CONTENT]
    messages = objects(evidence.request)
    original = whole_number(first(attributes, *_ORIGINAL_LENGTHS)) or 0
    if "[Filtered]" in content:
        evidence.request = None
        return gaps.SENTRY_FILTERED
    if evidence.gap == gaps.LENGTH_LIMIT or cut.keys() & _CONTENT or original > len(messages):
        return gaps.SENTRY_CUT
    if any(map(_is_cut_message, messages)):
        return gaps.SENTRY_CUT
    if any("[Blob substitute]" in text for text in content):
        return gaps.NO_MEDIA
    calls = listed(decoded(attributes.get("gen_ai.response.tool_calls")))
    if any(may_hide_null(made.get("input")) for made in calls):
        return gaps.NO_NULLS
    return evidence.gap


def _is_cut_message(item: Json) -> bool:
    content = item.get("content")
    texts = [string(obj(part).get("text")) for part in array(content)] or [string(content)]
    cuts = sum(text.endswith("...") for text in texts)
    return cuts > 0 and 0 < sum(map(len, texts)) - _LONGEST_TEXT <= 3 * cuts
