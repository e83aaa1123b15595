"""OpenInference's names. A span has its messages flattened, and often the SDK's own JSON as well."""

from collections.abc import Callable
from typing import Any

from harness.providers.values import Json, obj, string
from harness.traces.formats.content import gaps
from harness.traces.formats.content.answers import FailedReply, read_answer
from harness.traces.formats.content.calls import Evidence
from harness.traces.formats.content.conversation import HISTORY_FIELDS, is_conversation
from harness.traces.formats.content.values import (
    Undeclared,
    declared_json,
    decoded,
    first,
    is_cut,
    is_cut_body,
    undeclared,
)
from harness.traces.formats.names.attributes import numbered, under
from harness.traces.formats.span import Kind

KIND = "openinference.span.kind"
HIDDEN = "__REDACTED__"
_KINDS: dict[str, Kind] = {"LLM": "model", "EMBEDDING": "embeddings", "TOOL": "tool", "AGENT": "agent"}


def follows(attributes: Json) -> bool:
    """Return whether a span has OpenInference's names."""
    return KIND in attributes or "llm.input_messages.0.message.role" in attributes


def kind_of(attributes: Json) -> Kind:
    """Return what a span is."""
    return _KINDS.get(string(attributes.get(KIND, "LLM")).upper(), "other")


def value_of(attributes: Json, side: str) -> Any:
    """Return a span's `input` or `output`, or None if it is hidden or cut."""
    value, mime_type = attributes.get(f"{side}.value"), attributes.get(f"{side}.mime_type")
    if value == HIDDEN or _is_cut(attributes, side):
        return None
    if mime_type == "text/plain":
        return value
    if mime_type == "application/json":
        return declared_json(value)
    return undeclared(value)


def read_evidence(attributes: Json, lost_some: bool) -> Evidence:
    """Return what the attributes say of a model call. `lost_some` says that the span had more of them."""
    parameters = obj(
        decoded(first(attributes, "llm.invocation_parameters", "embedding.invocation_parameters"))
    )
    evidence = Evidence(
        if_empty=gaps.OPENINFERENCE_OFF,
        model=attributes.get("llm.request.model_name"),
        tools=[tool.get("tool.json_schema") for tool in numbered(attributes, "llm.tools")] or None,
        parameters=parameters,
        finish=attributes.get("llm.finish_reason"),
        reply_model=first(attributes, "llm.response.model_name", "llm.model_name"),
        input_tokens=attributes.get("llm.token_count.prompt"),
        output_tokens=attributes.get("llm.token_count.completion"),
    )
    if "created_at" not in parameters:  # or else they were read from the reply
        evidence.model = evidence.model or first(parameters, "model", "model_name")
    request, reply = _body(attributes, "input", _is_request), _body(attributes, "output", _is_reply)
    prompt = [_message(each) for each in numbered(attributes, "llm.input_messages")]
    output = [_message(each) for each in numbered(attributes, "llm.output_messages")]
    flat: list[Json] = []  # the flattened messages that we rely on

    if prompt and not _is_request(request):
        evidence.request = prompt
        flat += prompt
    else:
        evidence.request = request or attributes.get("llm.prompts")
        if prompt and prompt[0]["role"] == "system" and not _is_hidden(prompt[0]):
            evidence.system = None if _is_at_limit(attributes) else prompt[0]["content"]
    # The flattened reply shows where the value is only the model's text, whatever that looks like.
    if _is_reply(reply) and not any(said["content"] == attributes["output.value"] for said in output):
        evidence.reply = reply
    elif output:
        evidence.reply = [said | {"role": said["role"] or "assistant"} for said in output]
        flat += output
    elif type(reply) is str and reply:
        evidence.reply = {"role": "assistant", "content": reply}
    else:
        evidence.reply = reply

    is_partial = bool(flat) or evidence.request is None or evidence.reply is None
    if _is_hidden(flat):
        evidence.request, evidence.gap = None, gaps.OPENINFERENCE_OFF
    elif is_partial and _is_at_limit(attributes):
        evidence.request, evidence.gap = None, gaps.LENGTH_LIMIT
    elif is_partial and lost_some:
        evidence.gap = gaps.COUNT_LIMIT
    elif HIDDEN in string(attributes.get("input.value")) and request is not None and not flat:
        evidence.gap = gaps.OPENINFERENCE_IMAGE
    return evidence


def _body(attributes: Json, side: str, is_known: Callable[[Any], bool]) -> Any:
    """Return a model call's value. With no type it is a text, unless it holds a shape that we know."""
    value = value_of(attributes, side)
    if type(value) is not Undeclared:
        return value
    data = decoded(str(value))
    if is_known(data) or is_conversation(data) or is_conversation(obj(data).get("messages")):
        return data
    return str(value)


def _is_cut(attributes: Json, side: str) -> bool:
    value, mime_type = attributes.get(f"{side}.value"), attributes.get(f"{side}.mime_type")
    if mime_type is None:
        return is_cut_body(value)
    return mime_type == "application/json" and is_cut(value)


def _is_at_limit(attributes: Json) -> bool:
    """A value that is cut shows the limit, and so whether the flattened messages are whole."""
    cut = [attributes[f"{side}.value"] for side in ("input", "output") if _is_cut(attributes, side)]
    if not cut:
        return False
    lengths = [len(string(value)) for value in under(attributes, "llm.").values()]
    return "llm.output_messages.0.message.role" not in attributes or max(lengths) >= min(map(len, cut))


def _is_hidden(value: Any) -> bool:
    return repr(HIDDEN) in repr(value)


def _is_request(value: Any) -> bool:
    """Other instrumentors keep the arguments of some function here, which are not all that was sent."""
    body = obj(value)
    if "model" in body:
        return any(name in body for name in HISTORY_FIELDS)
    return is_conversation(value)


def _is_reply(value: Any) -> bool:
    try:
        return type(value) is dict and read_answer(value) is not None
    except FailedReply:
        return True


def _message(fields: Json) -> Json:
    said = under(fields, "message.")
    parts = [_part(each) for each in numbered(said, "contents")]
    if parts and said.get("content"):
        parts.insert(0, said["content"])
    calls = [_call(each) for each in numbered(said, "tool_calls")]
    if "function_call_name" in said:
        calls.append(
            {"name": said["function_call_name"], "arguments": said.get("function_call_arguments_json")}
        )
    role = "tool" if said.get("tool_call_id") else said.get("role")
    return said | {"role": role, "content": parts or said.get("content"), "tool_calls": calls}


def _part(fields: Json) -> Json:
    part = under(fields, "message_content.")
    if part.get("type") == "tool_use":
        return {"type": "tool_use"} | _call(fields)
    if "image.image.url" in part:
        return {"type": "image_url", "image_url": {"url": part["image.image.url"]}}
    return part


def _call(fields: Json) -> Json:
    return under(fields, "tool_call.function.") | {"id": fields.get("tool_call.id")}
