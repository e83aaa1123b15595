"""OpenTelemetry's GenAI names: today's, the older flat ones and events, and some SDKs' additions."""

from itertools import takewhile
from typing import Any

from harness.providers.values import Json, array, obj, objects, string
from harness.traces.formats.content import gaps
from harness.traces.formats.content.calls import Evidence
from harness.traces.formats.content.values import decoded, first, is_cut
from harness.traces.formats.names.attributes import numbered, under
from harness.traces.formats.span import Kind

INPUTS = ("gen_ai.input.messages", "gen_ai.request.messages", "ai.prompt.messages", "ai.prompt")
_REQUESTS = (*INPUTS, "gcp.vertex.agent.llm_request")
_REPLIES = ("gen_ai.output.messages", "gcp.vertex.agent.llm_response")
_TOOLS = ("gen_ai.tool.definitions", "gen_ai.request.available_tools", "ai.prompt.tools")
_FINISHES = ("gen_ai.response.finish_reasons", "ai.response.finishReason", "anthropic.message.stop_reason")
_SYSTEM = "gen_ai.system_instructions"
_KINDS: dict[str, Kind] = {
    "chat": "model",
    "completion": "model",
    "text_completion": "model",
    "generate_content": "model",
    "responses": "model",
    "request": "model",
    "generateText": "model",
    "streamText": "model",
    "generateObject": "model",
    "streamObject": "model",
    "doGenerate": "model",
    "doStream": "model",
    "embedding": "embeddings",
    "embeddings": "embeddings",
    "execute_tool": "tool",
    "toolCall": "tool",
    "tool": "tool",
    "invoke_agent": "agent",
    "create_agent": "agent",
    "agent": "agent",
}
_OPERATIONS = ("gen_ai.operation.name", "llm.request.type", "ai.operationId", "traceloop.span.kind")
_OF_A_CALL = ("gen_ai.request.model", "gen_ai.response.model", "gen_ai.prompt.0.content")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_PART_TYPES = (
    "text",
    "input_text",
    "output_text",
    "image",
    "image_url",
    "tool_use",
    "tool_result",
    "thinking",
)
_BEDROCK_BLOCKS = (["text"], ["toolUse"], ["toolResult"], ["reasoningContent"])  # by their only key


def kind_of(attributes: Json) -> Kind:
    """Return what a span is."""
    operation = string(first(attributes, *_OPERATIONS))
    if not operation and string(attributes.get("sentry.op")).startswith("gen_ai."):
        operation = attributes["sentry.op"]
    if operation:
        return _KINDS.get(operation.rpartition(".")[2], "other")
    if any(name in attributes for name in _OF_A_CALL):
        return "model"
    return "other"


def from_events(events: list[tuple[str, Json]]) -> Json:
    """Return the attributes that a span's events stand for."""
    attributes: Json = {}
    for name, fields in events:
        if name in _MESSAGE_EVENTS:
            said = _event_message(_MESSAGE_EVENTS[name], fields)
            attributes.setdefault("gen_ai.event.messages", []).append(said)
        elif name == "gen_ai.choice":
            message = decoded(fields.get("message"))
            if not obj(message).keys() & {"content", "tool_calls", "role"}:
                message = fields | {"content": fields.get("message")}
            said = _event_message("assistant", message) | {"finish_reason": fields.get("finish_reason")}
            if said["content"] is not None or said["tool_calls"]:
                attributes.setdefault("gen_ai.event.choices", []).append(said)
        elif name.startswith("gen_ai."):
            attributes |= fields
    return attributes


def read_evidence(attributes: Json, lost_some: bool) -> Evidence:
    """Return what the attributes say of a model call. `lost_some` says that the span had more of them."""
    parameters = under(attributes, "ai.settings.") | under(attributes, "llm.request.")
    parameters |= under(attributes, "gen_ai.request.")
    parameters["output_type"] = attributes.get("gen_ai.output.type")
    parameters["tool_choice"] = parameters.get("tool_choice") or attributes.get("ai.prompt.toolChoice")
    evidence = Evidence(
        if_empty=_setting(attributes),
        request=_messages(first(attributes, *_REQUESTS)),
        system=decoded(attributes.get(_SYSTEM)),
        model=first(attributes, "gen_ai.request.model", "ai.model.id"),
        tools=first(attributes, *_TOOLS) or numbered(attributes, "llm.request.functions") or None,
        parameters=parameters,
        reply=_messages(first(attributes, *_REPLIES)) or _vercel_reply(attributes),
        finish=first(attributes, *_FINISHES),
        reply_id=first(attributes, "gen_ai.response.id", "ai.response.id"),
        reply_model=first(attributes, "gen_ai.response.model", "ai.response.model"),
        input_tokens=first(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        output_tokens=first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    )
    if lost_some and (evidence.request is None or evidence.reply is None):
        evidence.gap = gaps.COUNT_LIMIT
    if evidence.request is None:
        evidence.request = _flat(attributes, "gen_ai.prompt", "user") or attributes.get(
            "gen_ai.event.messages"
        )
    if evidence.reply is None:
        flat = _flat(attributes, "gen_ai.completion", "assistant")
        evidence.reply = flat or attributes.get("gen_ai.event.choices")
    _note_cuts(evidence, attributes)
    # pydantic-ai sends its instructions after its system prompts, except to OpenAI Responses.
    if "model_request_parameters" in attributes and not string(evidence.reply_id).startswith("resp_"):
        prompts = list(takewhile(lambda item: item.get("role") == "system", objects(evidence.request)))
        if prompts and evidence.system:
            evidence.request.insert(len(prompts), {"role": "system", "parts": evidence.system})
            evidence.system = None
    return evidence


def _messages(value: Any) -> Any:
    """An attribute cannot be a list of objects in every SDK, so each message may be JSON of its own."""
    if type(value) is list:
        return [obj(decoded(item)) or item for item in value]
    return decoded(value)


def _note_cuts(evidence: Evidence, attributes: Json) -> None:
    # Instructions may be a plain text, which may begin with a bracket.
    is_system_cut = string(evidence.system).startswith('[{"')
    prompts = [item for item in objects(evidence.request) if item.get("role") != "assistant"]
    if attributes.get("anthropic.content.truncated"):
        evidence.request, evidence.gap = None, gaps.ANTHROPIC_CUT
    elif is_system_cut or any(is_cut(attributes.get(name)) for name in (*_REQUESTS, *_REPLIES, *_TOOLS)):
        evidence.request, evidence.gap = None, gaps.LENGTH_LIMIT
    elif any(item.get("parts") == [] for item in prompts):
        evidence.gap = gaps.NO_PARTS


def _setting(attributes: Json) -> str:
    if "anthropic.message.stop_reason" in attributes:  # the SDK's own span
        return gaps.ANTHROPIC_OFF
    if "ai.operationId" in attributes:
        return gaps.VERCEL_OFF
    if first(attributes, "llm.request.type", "gen_ai.is_streaming", "traceloop.workflow.name") is not None:
        return gaps.TRACELOOP_OFF
    return gaps.OTEL_OFF


def _vercel_reply(attributes: Json) -> Json | None:
    text = first(attributes, "ai.response.text", "ai.response.object")
    calls = decoded(attributes.get("ai.response.toolCalls"))
    if text is None and calls is None:
        return None
    return {"role": "assistant", "content": text, "tool_calls": calls}


def _flat(attributes: Json, name: str, role: str) -> Any:
    """Return the messages that are spelled `name.0.role`, or the whole value that is under the name."""
    whole = attributes.get(name)
    if type(whole) is str:
        return decoded(whole) if role == "user" else whole
    messages = []
    for fields in numbered(attributes, name):
        said = {"role": role, "content": None} | fields | {"tool_calls": numbered(fields, "tool_calls")}
        if said["tool_calls"] and said["content"] == "null":
            said["content"] = None
        if role == "user":
            said["content"] = _content(said["content"])
        if said["role"] in (None, "", "unknown"):
            said["role"] = role
        if said["role"] == "thinking":  # Traceloop lists Anthropic's thoughts as a reply of their own
            continue
        if "function_call.name" in fields:
            said["function_call"] = under(fields, "function_call.")
        messages.append(said)
    # With content off, a reply still has its role and its end.
    if any(said["content"] is not None or said["tool_calls"] or "function_call" in said for said in messages):
        return messages
    return None


def _content(content: Any) -> Any:
    """A list of parts is written as JSON, and so looks like a text that happens to be JSON."""
    parts = array(decoded(content))
    if parts and all(obj(part).get("type") in _PART_TYPES for part in parts):
        return parts
    return content


def _event_message(role: str, fields: Json) -> Json:
    body = obj(decoded(fields.get("gen_ai.event.content"))) or fields
    content = _content(body.get("content"))
    blocks = objects(decoded(content))
    if blocks and all(list(block) in _BEDROCK_BLOCKS for block in blocks):
        content = blocks
    calls = decoded(body.get("tool_calls"))
    return {"role": role, "content": content, "tool_calls": calls, "tool_call_id": body.get("id")}
