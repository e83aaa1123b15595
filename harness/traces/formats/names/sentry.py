"""Sentry's names. They are OpenTelemetry's, but for the messages and the reply."""

from typing import Any

from harness.providers.values import Json, array, dump, listed, obj, objects, string
from harness.traces.formats.content import gaps
from harness.traces.formats.content.calls import Evidence
from harness.traces.formats.content.values import decoded, first, whole_number
from harness.traces.formats.names import genai

CUT = "harness.cut"  # the names of the attributes that a transaction says were cut
FILTERED = "[Filtered]"  # what its data scrubbing leaves of a value
_OWN = ("sentry.op", "gen_ai.request.messages", "gen_ai.response.text", "gen_ai.response.tool_calls")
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


def follows(attributes: Json) -> bool:
    """Return whether a span has Sentry's names."""
    return any(name in attributes for name in _OWN)


def read_evidence(attributes: Json) -> Evidence:
    """Return what the attributes say of a model call."""
    evidence = genai.read_evidence(attributes, lost_some=False)
    evidence.if_empty = gaps.SENTRY_OFF
    if type(evidence.request) is list:
        evidence.request = [_without_nulls(item) for item in evidence.request]
    is_streamed = attributes.get("gen_ai.response.streaming") is True
    evidence.may_lack_tool_calls = is_streamed and bool(evidence.tools)
    calls = listed(decoded(attributes.get("gen_ai.response.tool_calls")))
    messages = objects(evidence.reply)
    if not messages:
        choices = _choices(attributes, is_streamed)
        messages = choices[:1]
        if len(choices) > 1:
            evidence.parameters["n"] = len(choices)
    if not messages and (calls or evidence.may_lack_tool_calls):
        messages = [{"role": "assistant"}]
    if calls:
        messages[0] = messages[0] | {"tool_calls": calls}
    evidence.reply = messages or None
    evidence.gap = _gap(evidence, attributes)
    return evidence


def may_hide_null(arguments: Any) -> bool:
    """Return whether a tool's arguments, traced as data, have the text that the SDK writes for None."""
    return dump(_NULL) in dump(obj(arguments))


def _choices(attributes: Json, is_streamed: bool) -> list[Json]:
    """The reply's text is that, or a message, or a list of either with one for each choice."""
    text = attributes.get("gen_ai.response.text")
    if text is None:
        return []
    dumps = listed(decoded(text))
    if dumps and not is_streamed and all(said.get("role") == "assistant" for said in dumps):
        return [_without_nulls(said) for said in dumps]
    texts = array(decoded(text))
    # The Python SDK's integrations never list a single text, so there a list is the model's own JSON.
    is_python = string(attributes.get("sentry.sdk.name")).startswith("sentry.python")
    is_bare = is_python and string(attributes.get("sentry.origin")).startswith("auto.")
    if is_bare or not texts or not all(type(each) is str for each in texts):
        texts = [text]
    return [{"role": "assistant", "content": each} for each in texts]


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


def _gap(evidence: Evidence, attributes: Json) -> str | None:
    content = [string(attributes.get(name)) for name in _CONTENT]
    messages, cut = objects(evidence.request), obj(attributes.get(CUT))
    original = whole_number(first(attributes, *_ORIGINAL_LENGTHS)) or 0
    if FILTERED in content:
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
