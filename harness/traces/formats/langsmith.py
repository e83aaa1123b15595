"""LangSmith's runs, from its own wrappers or from LangChain."""

from collections.abc import Iterator
from typing import Any

from harness.providers.values import Json, array, obj, objects, string
from harness.traces.formats.content import gaps
from harness.traces.formats.content.calls import Evidence
from harness.traces.formats.content.values import decoded, first, identifier, unix_time
from harness.traces.formats.span import Span


def is_run(record: Json) -> bool:
    """Return whether a record is a run."""
    return "run_type" in record


def read_run(record: Json, parent: Span | None = None) -> Iterator[Span]:
    """Yield a run, and those that it holds."""
    run_id = identifier(first(record, "id", "run_id"))
    parent_id = identifier(record.get("parent_run_id"))
    trace_id = identifier(record.get("trace_id"))
    if parent:
        trace_id, parent_id = parent.trace_id, parent.id
    elif not parent_id:
        trace_id = trace_id or run_id
    span = Span(
        trace_id=trace_id,
        id=run_id,
        parent_id=parent_id,
        started=unix_time(record.get("start_time")),
        ended=unix_time(record.get("end_time")),
        error=string(record.get("error")).strip().partition("\n")[0] or None,  # a traceback follows
    )
    # What is hidden is an empty object.
    inputs, outputs = decoded(record.get("inputs")) or None, _returned(decoded(record.get("outputs")) or None)
    kind = string(record["run_type"]).lower()
    if kind in ("llm", "chat_model", "embedding"):
        span.kind = "embeddings" if kind == "embedding" else "model"
        span.set_call(_evidence(record, inputs, outputs))
    elif kind == "tool":
        span.set_tool(string(record.get("name")), _tool_arguments(inputs), outputs)
    else:
        span.input, span.output = inputs, outputs
    yield span
    for child in objects(decoded(record.get("child_runs"))):
        yield from read_run({"run_type": ""} | child, span)


def _returned(outputs: Any) -> Any:
    """A value that is no object is wrapped in one."""
    if obj(outputs).keys() == {"output"}:
        return outputs["output"]
    return outputs


def _tool_arguments(inputs: Any) -> Any:
    """LangChain may give them as one text."""
    if obj(inputs).keys() == {"input"} and string(inputs["input"]).startswith("{"):
        return inputs["input"]
    return inputs


def _reply(outputs: Any) -> Any:
    """Return the reply of a model that the app traces itself, in the forms that LangSmith documents."""
    fields = obj(outputs)
    if fields.keys() - {"usage_metadata"} in ({"message"}, {"messages"}):
        return first(fields, "message", "messages")
    if len(array(outputs)) == 2 and outputs[0] == "assistant":
        return {"role": "assistant", "content": outputs[1]}
    choices = objects(fields.get("choices"))
    if choices and all(choice.keys() == {"text"} for choice in choices):
        return fields | {"choices": [{"message": {"content": choice["text"]}} for choice in choices]}
    return outputs


def _evidence(record: Json, inputs: Any, outputs: Any) -> Evidence:
    extra = obj(decoded(record.get("extra")))
    parameters = obj(extra.get("invocation_params"))
    metadata = obj(extra.get("metadata"))
    return Evidence(
        if_empty=gaps.LANGSMITH_OFF,
        request=inputs,
        model=first(parameters, "model", "model_name") or metadata.get("ls_model_name"),
        parameters=parameters,
        reply=_reply(outputs),
        input_tokens=record.get("prompt_tokens"),
        output_tokens=record.get("completion_tokens"),
    )
