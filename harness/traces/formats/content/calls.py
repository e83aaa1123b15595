"""A `TracedCall` from all that a span says of it, with what it lacks."""

from dataclasses import dataclass, field, fields
from typing import Any

from harness.models import Message
from harness.providers import embeddings
from harness.providers.routes import Endpoint
from harness.providers.values import Json, array, dump, obj, string
from harness.traces.asked import read_options, read_tools
from harness.traces.formats.content import gaps
from harness.traces.formats.content.answers import FailedReply, read_answer, read_finish, read_wire
from harness.traces.formats.content.conversation import read_messages, read_with, system_messages
from harness.traces.formats.content.values import decoded, first, is_cut_body, whole_number, writable
from harness.traces.model import Answer, TracedCall

_NOTHING: tuple[Any, ...] = (None, "", [], {})


@dataclass(slots=True)
class Evidence:
    """What a span says of a model call, in whatever shapes it says it. None is for what it does not say."""

    if_empty: str  # the gap, if the prompt or the reply is not there
    request: Any = None  # a body, a list of messages, or a text
    system: Any = None  # instructions that stand apart from the request
    model: Any = None  # as it was requested
    tools: Any = None
    parameters: Json = field(default_factory=dict)
    reply: Any = None  # a body, one message or several, or a text
    finish: Any = None
    reply_id: Any = None
    reply_model: Any = None
    input_tokens: Any = None
    output_tokens: Any = None
    endpoint: Endpoint | None = None  # where the request was sent
    is_wire: bool = False  # the reply is an HTTP body, so a text or a list is a stream
    parses_text: bool = False  # the export gives a text that is JSON as data
    may_lack_tool_calls: bool = False  # the tracer keeps only the text of a stream
    gap: str | None = None

    def fill(self, other: "Evidence") -> None:
        """Take from another account of the same call whatever this one does not say."""
        self.parameters = other.parameters | self.parameters
        for each in fields(self):
            if getattr(self, each.name) is None:
                setattr(self, each.name, getattr(other, each.name))


def build_call(evidence: Evidence, call_id: str, error: str | None) -> TracedCall:
    """Return the call. It has an answer, an error or a gap."""
    if is_cut_body(evidence.request):
        evidence.request, evidence.gap = None, evidence.gap or gaps.LENGTH_LIMIT
    elif is_cut_body(evidence.reply) and not evidence.is_wire:
        evidence.gap = evidence.gap or gaps.LENGTH_LIMIT
    body = obj(evidence.request)
    reply = decoded(evidence.reply)
    # A reply of OpenAI Responses repeats much of its request.
    echo = reply if obj(reply).get("object") == "response" else {}
    parameters = {"previous_response_id": echo.get("previous_response_id")} | evidence.parameters | body
    # The arguments of Google's SDK are not spelled as it sends them.
    is_body = (evidence.is_wire or "model" in body) and not {"contents", "config"} <= body.keys()
    call = TracedCall(
        id=call_id,
        model=string(first(body, "model", "modelId")) or string(evidence.model) or None,
        messages=_messages(evidence, echo),
        tools=_tools(evidence, echo),
        is_verbatim=evidence.is_wire and is_body,
        options=writable(read_options(parameters) | read_options(body, is_body=is_body)),
        error=error,
    )
    if call.error:
        return call
    try:
        answer = _answer(evidence, reply, call, streamed=parameters.get("stream") is True)
    except FailedReply as failure:
        call.error = str(failure)
        return call
    if answer and answer.api == "embeddings":
        call.operation = "embeddings"
        call.messages = read_with(embeddings.READER, body or {"input": evidence.request})
    call.gap = evidence.gap or _gap(evidence, call, answer)
    if not call.gap:
        call.answer = answer
    return call


def _messages(evidence: Evidence, echo: Json) -> list[Message]:
    if evidence.endpoint:
        return read_with(evidence.endpoint.route.reader, obj(evidence.request))
    messages = read_messages(evidence.request)
    system = system_messages(evidence.system or echo.get("instructions"))
    # Some tracers give the instructions in both places.
    listed = "\n".join(each.text for each in messages if each.role == "system")
    if system and not f"{listed}\n".startswith("\n".join(each.text for each in system) + "\n"):
        return system + messages
    return messages


def _tools(evidence: Evidence, echo: Json) -> dict[str, Any] | None:
    body = obj(evidence.request)
    holders = (body, obj(body.get("config")), obj(body.get("toolConfig")), evidence.parameters)
    declared = [first(holder, "tools", "functions") for holder in holders]
    for tools in (*declared, evidence.tools, echo.get("tools")):
        if type(decoded(tools)) is list:
            return obj(writable(read_tools(decoded(tools))))
    if "model" in body or (evidence.is_wire and body):  # a whole request, which declares none
        return {}
    return None


def _answer(evidence: Evidence, reply: Any, call: TracedCall, streamed: bool) -> Answer | None:
    if evidence.reply in _NOTHING:
        return None
    answer = read_answer(reply, streamed and not evidence.is_wire)
    is_models_json = call.options.get("response_format") == "json" or type(reply) in (int, bool)
    if answer is None and evidence.is_wire:
        answer = read_wire(reply, evidence.endpoint)
    elif answer is None and type(evidence.reply) is str:
        answer = Answer(text=evidence.reply)
    elif answer is None and evidence.parses_text and is_models_json:
        answer = Answer(text=dump(reply))
    if answer is None:
        return None
    reasons = decoded(evidence.finish)
    answer.finish = answer.finish or read_finish(next(iter(array(reasons)), reasons))
    if answer.finish == "error":
        raise FailedReply("The provider stopped the reply.")
    if answer.finish == "stop" and answer.tool_calls:
        answer.finish = "tool_calls"
    answer.id = answer.id or string(evidence.reply_id) or None
    answer.model = answer.model or string(evidence.reply_model) or None
    if answer.input_tokens is None:
        answer.input_tokens = whole_number(evidence.input_tokens)
    if answer.output_tokens is None:
        answer.output_tokens = whole_number(evidence.output_tokens)
    answer.has_more |= (whole_number(call.options.get("n")) or 1) > 1
    # Texts that each have an end of their own are choices, and not the pieces of one answer.
    if answer.text and not answer.tool_calls and len(array(reasons)) == len(array(reply)) > 1:
        answer.has_more = True
    return answer


def _gap(evidence: Evidence, call: TracedCall, answer: Answer | None) -> str | None:
    if evidence.request is None or not call.messages or evidence.reply in _NOTHING:
        return evidence.if_empty
    if answer is None:
        return gaps.UNKNOWN_REPLY
    if answer.finish == "tool_calls" and not answer.tool_calls:
        return gaps.NO_TOOL_CALL
    if call.messages[-1].tool_calls and not evidence.is_wire:
        return gaps.NO_TOOL_RESULT
    return None
