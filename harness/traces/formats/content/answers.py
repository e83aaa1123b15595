"""A traced reply as an `Answer`: a provider's own, a tracer's output messages, or a text."""

from functools import cache
from typing import Any, Literal

from pydantic.alias_generators import to_camel

from harness.models import Call, Finish, Request, Response
from harness.providers import framing
from harness.providers.decode import parse_reply
from harness.providers.finishes import finish_of
from harness.providers.reply import ParsedReply
from harness.providers.routes import Endpoint, find_endpoint
from harness.providers.values import Json, array, dump, dump_bytes, obj, objects, string
from harness.traces.formats.content.conversation import (
    is_converse_message,
    is_gemini_content,
    is_responses_item,
)
from harness.traces.formats.content.turns import WrittenCall, as_message, read_turn
from harness.traces.formats.content.values import first, whole_number, writable
from harness.traces.model import Answer, Api, RequestedTool

_Shape = Api | Literal["converse"]
# A path at which each API's reader is found.
_PATHS: dict[_Shape, str] = {
    "openai-chat": "/v1/chat/completions",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/any:generateContent",
    "ollama": "/api/chat",
    "openai-responses": "/v1/responses",
    "embeddings": "/v1/embeddings",
    "converse": "/model/any/converse",
}
# What Google's SDKs add to a reply.
_NOT_SENT = ("sdkHttpResponse", "automaticFunctionCallingHistory", "parsed")
_REQUEST = Request("POST", "", {}, b"")
_BLOCK_FIELDS = {"text": "text", "tool_use": "input", "thinking": "thinking"}  # Anthropic's, by their type
_FINISH_FIELDS = ("finish_reason", "stop_reason", "finishReason", "stopReason", "done_reason")


class FailedReply(Exception):
    """The reply is an error, or broke off."""


def read_answer(reply: Any, streamed: bool = False) -> Answer | None:
    """Return the answer in a reply that is not a text, or None if we do not know its shape.

    Raises `FailedReply`. `streamed` says that the tracer put the reply together from a stream.
    """
    api = _api_of(obj(reply))
    if api:
        return _provider_answer(api, reply, streamed)
    if "generations" in obj(reply):
        return _langchain_answer(reply)
    if is_gemini_content(obj(obj(reply).get("content"))):  # ADK's
        return _provider_answer("gemini", reply | {"candidates": [reply]}, streamed=True)
    return _messages_answer(_reply_messages(reply))


def read_wire(body: Any, endpoint: Endpoint | None) -> Answer | None:
    """Return the answer in a body that may be a stream. With no endpoint, each API's reader is tried."""
    if array(body) and all(type(line) is str for line in body):  # a stream's lines
        body = "".join(line.rstrip("\r\n") + ("\n\n" if line.startswith("data:") else "\n") for line in body)
    data = body.encode() if type(body) is str else dump_bytes(body)
    for candidate in [endpoint] if endpoint else map(_endpoint, _PATHS):
        # Decoding alone would take a stream of any shape for an answer that it cannot read.
        trial = ParsedReply(Call(_REQUEST, Response(200)), framing.read("", data))
        candidate.route.reader.read_reply(trial)
        answer = _decoded_answer(body, data, candidate) if trial.recognised else None
        if answer:
            return answer
    return None


def read_finish(reason: Any) -> Finish | None:
    """Return what any tracer's word for a reply's end means, or None if it says nothing."""
    word = string(reason).rpartition(".")[2].replace("-", "_").lower()
    if word in ("unknown", "other", "none", "finish_reason_unspecified"):
        return None
    return finish_of(word)


def requested_tool(made: WrittenCall) -> RequestedTool:
    """Return a tool call as an answer holds it."""
    arguments = made.arguments
    if type(arguments) is not str:
        arguments = dump({} if arguments is None else arguments)
    return RequestedTool(name=made.name, arguments=writable(arguments), id=made.id or None)


def _api_of(reply: Json) -> _Shape | None:
    """An app's data, or JSON that a model wrote, may have a field such as `choices` too."""
    if any(obj(each.get("message")) or "finish_reason" in each for each in objects(reply.get("choices"))):
        return "openai-chat"
    output = objects(reply.get("output"))
    if reply.get("object") == "response" or any(
        is_responses_item(each) or as_message(each) for each in output
    ):
        return "openai-responses"
    if "stop_reason" in reply and type(reply.get("content")) is list and "tool_calls" not in reply:
        return "anthropic"
    for each in objects(reply.get("candidates")):
        if "parts" in obj(each.get("content")) or first(each, *_FINISH_FIELDS):
            return "gemini"
    if first(reply, "promptFeedback", "prompt_feedback"):
        return "gemini"
    if "done" in reply and ("model" in reply or "role" in obj(reply.get("message"))):
        return "ollama"
    if "stopReason" in reply and "output" in reply:
        return "converse"
    if any(each.get("embedding") for each in objects(reply.get("data"))):
        return "embeddings"
    return None


def _provider_answer(api: _Shape, reply: Json, streamed: bool) -> Answer | None:
    # LangSmith's wrappers and Google's Python SDK put this in place of the provider's own field.
    is_as_sent = "usage_metadata" not in reply
    if api == "gemini":
        camel = _camel(reply)
        is_as_sent = is_as_sent and camel.get("candidates") == reply.get("candidates")
        reply = {key: value for key, value in camel.items() if key not in _NOT_SENT}
    elif api == "openai-chat":
        has_messages = all("message" in choice for choice in objects(reply["choices"]))
        if not has_messages and any("delta" in choice for choice in objects(reply["choices"])):
            raise FailedReply("The trace has only one chunk of a streamed reply.")
        is_as_sent = is_as_sent and has_messages and reply.get("object") in (None, "chat.completion")
    elif api == "openai-responses":
        is_as_sent = is_as_sent and "id" in reply
    elif api == "ollama":
        is_as_sent = is_as_sent and "message" in reply
    answer = _decoded_answer(reply, dump_bytes(reply), _endpoint(api))
    if answer is None:
        return None
    _read_langchain_usage(answer, reply)
    # A stream of OpenAI Responses ends with the whole reply.
    if api != "converse" and is_as_sent and (not streamed or api == "openai-responses"):
        answer.api, answer.whole = api, reply
    if answer.finish == "refusal" and not api.startswith("openai"):
        answer.refusal = None  # the others give a reason, and no words of the model's
    return answer


def _camel(value: Any) -> Any:
    """Return a dump of Google's Python SDK with the names that the wire has."""
    if type(value) is list:
        return [_camel(item) for item in value]
    if type(value) is not dict:
        return value
    return {
        (to_camel(key) if "_" in key else key): (item if key in ("args", "response") else _camel(item))
        for key, item in value.items()
    }


@cache
def _endpoint(api: _Shape) -> Endpoint:
    body = {"model": "any", "messages": [], "input": [], "contents": []}
    endpoint = find_endpoint("POST", f"http://localhost{_PATHS[api]}", body)
    assert endpoint
    return endpoint


def _decoded_answer(body: Any, data: bytes, endpoint: Endpoint) -> Answer | None:
    reply = parse_reply(_REQUEST, Response(200, chunks=[data]), endpoint)
    if not reply or not reply.recognised:
        return None
    answer = _answer_of(reply)
    if reply.call.operation == "embeddings" and reply.vectors and type(body) is dict:
        answer.api, answer.whole = "embeddings", body
    if answer.text or answer.tool_calls or answer.finish or answer.has_more:
        return answer
    return None


def _answer_of(reply: ParsedReply) -> Answer:
    call = reply.call
    if call.failure or call.pending:
        raise FailedReply(writable(call.error) or "The reply did not come to its end.")
    made = [WrittenCall(writable(tool.name), tool.arguments.get(), writable(tool.id)) for tool in reply.tools]
    return Answer(
        text=writable(call.text),
        tool_calls=[requested_tool(each) for each in made],
        finish=call.finish,
        refusal=writable(call.error) if call.finish == "refusal" else None,
        id=writable(call.id),
        model=writable(call.reply_model),
        input_tokens=call.input_tokens,
        output_tokens=call.output_tokens,
        has_more=bool(call.other_choices or call.has_media or reply.vectors),
    )


def _langchain_answer(result: Json) -> Answer | None:
    batches = array(result["generations"])
    generations = objects(batches) or [each for batch in batches for each in objects(batch)]
    if not generations or first(generations[0], "message", "text") is None:
        return None
    chosen = generations[0]
    said = as_message(chosen.get("message")) or {"role": "assistant", "content": chosen.get("text")}
    answer = _messages_answer([obj(chosen.get("generation_info")) | said])
    if answer and len(generations) > 1:
        answer.has_more = True
    return answer


def _reply_messages(reply: Any) -> list[Any]:
    """Return a reply as messages. An app that traces by hand may keep a part of one, with no role."""
    values = array(reply) or [reply]
    if type(reply) is list and all(_BLOCK_FIELDS.get(string(obj(v).get("type"))) in obj(v) for v in values):
        return [{"role": "assistant", "content": values}]
    messages = []
    for value in values:
        calls, parts = objects(obj(value).get("tool_calls")), objects(obj(value).get("parts"))
        is_message = any("function" in made for made in calls) or any(
            part.get("type") in ("text", "tool_call") for part in parts
        )
        messages.append({"role": "assistant"} | value if is_message else value)
    return messages


def _messages_answer(values: list[Any]) -> Answer | None:
    if any(map(is_responses_item, values)):
        return read_wire({"object": "response", "output": values}, _endpoint("openai-responses"))
    if all("toolCallId" in obj(value) for value in values):  # Vercel's, as Langfuse shows them
        values = [{"role": "assistant", "tool_calls": values}]
    items = [as_message(value) or {} for value in values]
    if not all(item.get("role") in ("assistant", "model") for item in items):
        return None
    if is_gemini_content(items[0]):
        return _provider_answer("gemini", {"candidates": [{"content": item} for item in items]}, True)
    if is_converse_message(items[0]):
        reply = {"output": {"message": items[0]}, "stopReason": items[0].get("finish_reason")}
        return _provider_answer("converse", reply, True)
    # Several messages are choices if each has an end of its own, and otherwise the pieces of one answer.
    choices = [item for item in items if item.get("finish_reason") and read_turn(item).parts]
    answer = Answer(has_more=len(choices) > 1)
    for item in items[:1] if answer.has_more else items:
        _add_message(answer, item)
    return answer


def _add_message(answer: Answer, item: Json) -> None:
    turn = read_turn(item)
    about = obj(item.get("additional_kwargs")) | obj(item.get("response_metadata"))
    refusal = string(item.get("refusal") or about.get("refusal"))
    for part in turn.parts:
        text = part if type(part) is str else obj(part).get("text")
        if type(text) is str:
            answer.text += text
        elif obj(part).get("type") == "refusal":
            refusal = string(first(part, "refusal", "content"))
        else:
            answer.has_more = True
    answer.has_more |= bool(turn.results or item.get("audio"))
    answer.tool_calls += [requested_tool(made) for made in turn.calls]
    answer.finish = read_finish(first(about | item, *_FINISH_FIELDS)) or answer.finish
    if refusal:
        answer.finish, answer.refusal = "refusal", refusal
    if "stop_reason" in item:  # Anthropic's reply, as LangSmith reshapes it
        about = item
    answer.id = string(about.get("id")) or answer.id
    answer.model = string(first(about, "model_name", "model")) or answer.model
    _read_langchain_usage(answer, item)


def _read_langchain_usage(answer: Answer, holder: Json) -> None:
    usage = obj(holder.get("usage_metadata"))
    if usage:
        answer.input_tokens = whole_number(usage.get("input_tokens"))
        answer.output_tokens = whole_number(usage.get("output_tokens"))
