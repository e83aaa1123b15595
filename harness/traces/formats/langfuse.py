"""Langfuse's traces and observations, as its UI, its API and its bulk exports give them."""

from collections.abc import Iterator
from typing import Any

from harness.providers.values import Json, array, dump, obj, objects, string
from harness.traces.formats.content import gaps
from harness.traces.formats.content.calls import Evidence
from harness.traces.formats.content.values import decoded, first, identifier, undeclared, unix_time
from harness.traces.formats.names import openinference, spans
from harness.traces.formats.names.attributes import under
from harness.traces.formats.span import FAILED, Kind, Span, tool_message

SDK_TYPE = "langfuse.observation.type"  # an attribute of the OpenTelemetry spans that its SDK makes
_KINDS: dict[str, Kind] = {"GENERATION": "model", "EMBEDDING": "embeddings", "TOOL": "tool", "AGENT": "agent"}
_MODELS = ("model", "providedModelName", "provided_model_name")
# What its SDKs and its server leave at the end of a value, or in its place.
_LOST = (
    "<truncated due to size exceeding limit>",
    "[TRUNCATED: Field exceeded size limit]",
    "<fully masked due to failed mask function>",
)
_MEDIA = "@@@langfuseMedia:"  # stands for an image or a file that Langfuse stores apart


def is_trace(record: Json) -> bool:
    """Return whether a record is a trace, with its observations beside it, inside it or elsewhere."""
    if "observations" in record or "id" in obj(record.get("trace")):
        return True
    if "id" not in record or record.keys() & {"traceId", "trace_id", "spans", "runs"}:
        return False
    fields = record.keys() & {"timestamp", "name", "input", "output"}
    return len(fields) > 1 and fields != {"input", "output"}  # as a file of cases has


def read_trace(record: Json) -> Iterator[Span]:
    """Yield a trace's own input and output, and its observations."""
    trace = obj(record.get("trace")) or record
    trace_id = identifier(trace.get("id"))
    if trace_id:
        yield _summary(trace_id, trace)
    # Beside the trace they are whole. Inside it they may be only ids, or lack their content.
    for observation in objects(record.get("observations") or trace.get("observations")):
        yield from read_observation({"trace_id": trace_id} | observation)


def is_observation(record: Json) -> bool:
    """Return whether a record is one observation."""
    return "id" in record and "type" in record and ("traceId" in record or "trace_id" in record)


def read_observation(record: Json) -> Iterator[Span]:
    """Yield the span that an observation is."""
    span = Span(
        trace_id=identifier(first(record, "traceId", "trace_id")),
        id=identifier(record.get("id")),
        parent_id=identifier(first(record, "parentObservationId", "parent_observation_id")),
        started=unix_time(first(record, "startTime", "start_time")),
        ended=unix_time(first(record, "endTime", "end_time")),
    )
    _describe(span, record)
    yield span


def read_sdk_span(span: Span, name: str, attributes: Json) -> Iterator[Span]:
    """Yield a span that the SDK made, and what it says of its whole trace."""
    fields = under(attributes, "langfuse.observation.")
    metadata = {key: decoded(value) for key, value in under(fields, "metadata.").items()}
    renamed = {"model": fields.get("model.name"), "modelParameters": fields.get("model.parameters")}
    _describe(span, fields | renamed | {"name": name, "metadata": metadata})
    yield span
    trace = under(attributes, "langfuse.trace.")
    if "input" in trace or "output" in trace:
        yield _summary(span.trace_id, trace, f"trace of {span.id}")


def _summary(trace_id: str, trace: Json, span_id: str = "trace") -> Span:
    given, returned = _input_and_output(trace)
    return Span(trace_id, span_id, kind="trace", input=undeclared(given), output=undeclared(returned))


def _input_and_output(record: Json) -> tuple[Any, Any]:
    """Return them as they are written, with None for one that is hidden or lost."""
    given, returned = (
        None if value == openinference.HIDDEN or _is_lost(value) else value
        for value in (record.get("input"), record.get("output"))
    )
    return (None if given == "" else given), returned


def _is_lost(value: Any) -> bool:
    return string(value).removesuffix('"').endswith(_LOST)


def _describe(span: Span, record: Json) -> None:
    metadata = obj(decoded(record.get("metadata")))
    attributes = obj(decoded(metadata.get("attributes")))  # of a span that came by OpenTelemetry
    if record.get("level") == "ERROR":
        span.error = string(first(record, "statusMessage", "status_message")) or span.error or FAILED
    span.kind = _KINDS.get(string(record.get("type")).upper()) or spans.kind_of(attributes)
    span.name = string(record.get("name"))
    span.conversation_id = string(attributes.get("gen_ai.conversation.id"))
    given, output = _input_and_output(record)
    span.input, span.output = undeclared(given), undeclared(output)
    if span.kind in ("model", "embeddings"):
        request = decoded(given)
        if type(request) is str:
            request = given  # a text keeps its quotes
        elif string(given).startswith('"'):  # this export encodes each value once more
            output = decoded(output, times=1)
        evidence = _evidence(request, output, record, metadata)
        if spans.kind_of(attributes) == span.kind:
            # Langfuse moves some of a span's attributes to the observation's own fields, and keeps the rest.
            moved, evidence = evidence, spans.read_evidence(attributes)
            evidence.fill(moved)
        if _is_lost(record.get("input")) or _is_lost(record.get("output")):
            evidence.gap = gaps.LANGFUSE_CUT
        span.set_call(evidence)
        if span.parent_id:  # only a root's are compared with the trace's own
            span.input = span.output = None
    elif span.kind == "tool" or tool_message(output):  # older SDKs have no type for a tool
        name = spans.tool_name(attributes) or span.name
        span.set_tool(name, given, output)


def _evidence(request: Any, reply: Any, record: Json, metadata: Json) -> Evidence:
    parameters = obj(decoded(first(record, "modelParameters", "model_parameters")))
    # The SDK writes this for a limit that the request did not set.
    parameters = {name: value for name, value in parameters.items() if value not in ("Infinity", "inf")}
    if obj(metadata.get("response_format")).get("type") in ("json_object", "json_schema"):
        parameters["response_format"] = metadata["response_format"]
    elif metadata.get("response_format"):  # a class's schema, which is not quite the one that was sent
        parameters["response_format"] = "json"
    usage = obj(decoded(first(record, "usageDetails", "usage_details", "usage")))
    evidence = Evidence(
        if_empty=gaps.LANGFUSE_OFF,
        request=request,
        model=metadata.get("ls_model_name"),
        tools=metadata.get("tools"),
        parameters=parameters,
        reply=reply,
        parses_text=True,
        finish=metadata.get("finish_reason") or parameters.get("finishReason"),
        reply_model=first(record, *_MODELS),
        input_tokens=first(usage, "input", "input_tokens", "prompt_tokens") or record.get("promptTokens"),
        output_tokens=first(usage, "output", "output_tokens", "completion_tokens")
        or record.get("completionTokens"),
    )
    definitions = [item["content"] for item in array(request) if _is_definition(item)]
    if definitions:
        evidence.request = [item for item in request if not _is_definition(item)]
        evidence.tools = definitions
    if _MEDIA in dump(request):
        evidence.gap = gaps.NO_MEDIA
    return evidence


def _is_definition(item: Any) -> bool:
    """The callback for LangChain lists each declared tool as a message."""
    if obj(item).get("role") != "tool" or item.get("tool_call_id"):
        return False
    content = obj(item.get("content"))
    return "name" in obj(content.get("function")) or {"name", "input_schema"} <= content.keys()
