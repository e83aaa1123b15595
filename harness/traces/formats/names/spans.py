"""Reading a span's attributes, by whichever convention they follow."""

from typing import Any

from harness.providers.values import Json, string
from harness.traces.formats.content.calls import Evidence
from harness.traces.formats.content.values import declared_json, first, is_cut, undeclared
from harness.traces.formats.names import genai, openinference, sentry
from harness.traces.formats.span import Kind, Span

_INPUTS = ("traceloop.entity.input", *genai.INPUTS, "gen_ai.event.messages", "gen_ai.prompt", "input")
_ALWAYS_JSON = ("traceloop.entity.input", "traceloop.entity.output", *genai.INPUTS, "gen_ai.output.messages")
_OUTPUTS = (
    "traceloop.entity.output",
    "final_result",
    "gen_ai.output.messages",
    "gen_ai.response.text",
    "gen_ai.event.choices",
    "gen_ai.completion",
    "output",
)
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_TOOL_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.input",
    "ai.toolCall.args",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "traceloop.entity.input",
    "input.value",
)
_TOOL_RESULTS = (
    "gen_ai.tool.call.result",
    "gen_ai.tool.output",
    "ai.toolCall.result",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "traceloop.entity.output",
)
_NOT_CAPTURED = ("{}", "<not specified>", "<not serializable>")  # what ADK writes in place of a result


def describe(span: Span, name: str, attributes: Json, lost_some: bool = False) -> None:
    """Set what a span is, and what went into it and came out."""
    span.kind, span.name = kind_of(attributes), name
    span.conversation_id = string(attributes.get("gen_ai.conversation.id"))
    if span.kind in ("model", "embeddings"):
        span.set_call(read_evidence(attributes, lost_some))
        return
    span.input = openinference.value_of(attributes, "input")
    if span.input is None:
        span.input = _value(attributes, _INPUTS)
    span.output = openinference.value_of(attributes, "output")
    if span.kind == "tool":
        result = first(attributes, *_TOOL_RESULTS)
        if attributes.get("gcp.vertex.agent.tool_response") in _NOT_CAPTURED:
            result = attributes.get("gen_ai.tool.call.result")
        if result is None and span.output is not None:
            result = attributes["output.value"]
        span.set_tool(tool_name(attributes) or name, first(attributes, *_TOOL_ARGUMENTS), result)
    if span.output is None:
        span.output = _value(attributes, _OUTPUTS)


def _value(attributes: Json, names: tuple[str, ...]) -> Any:
    """Return the first of these attributes that the span has, or None if it is cut or hidden."""
    for name in names:
        value = attributes.get(name)
        if value is None:
            continue
        if value == sentry.FILTERED or (name in _ALWAYS_JSON and is_cut(value)):
            return None
        return declared_json(value) if name in _ALWAYS_JSON else undeclared(value)
    return None


def kind_of(attributes: Json) -> Kind:
    """Return what a span is."""
    if openinference.follows(attributes):
        return openinference.kind_of(attributes)
    return genai.kind_of(attributes)


def read_evidence(attributes: Json, lost_some: bool = False) -> Evidence:
    """Return what the attributes say of a model call."""
    if not openinference.follows(attributes):
        if sentry.follows(attributes):
            return sentry.read_evidence(attributes)
        return genai.read_evidence(attributes, lost_some)
    evidence = openinference.read_evidence(attributes, lost_some)
    if not evidence.gap and (evidence.request is None or evidence.reply is None):
        evidence.fill(genai.read_evidence(attributes, lost_some))  # a span may follow both
    return evidence


def tool_name(attributes: Json) -> str:
    """Return the name of the tool that a span ran, if the attributes give it."""
    return string(first(attributes, *_TOOL_NAMES))
