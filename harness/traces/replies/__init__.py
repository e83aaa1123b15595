"""Writing a traced answer as the reply that a request asks for: in its dialect, streamed or not."""

from copy import deepcopy
from urllib.parse import unquote, urlsplit

from harness.models import Call, Request, Response, ToolCall
from harness.providers import framing
from harness.providers.decode import decode
from harness.providers.framing import Body, Event
from harness.providers.messages import tool_call
from harness.providers.routes import find_endpoint
from harness.providers.values import Json
from harness.traces.model import Answer
from harness.traces.replies import (
    anthropic,
    bedrock,
    embeddings,
    gemini,
    ollama,
    openai_chat,
    openai_responses,
)
from harness.traces.replies.draft import CannotWrite, Dialect, Draft

__all__ = ["CannotWrite", "reply_to"]

# By the end of a model call's path.
_DIALECTS = {
    ("/chat/completions",): openai_chat.DIALECT,
    ("/responses",): openai_responses.DIALECT,
    ("/messages", ":rawPredict", ":streamRawPredict"): anthropic.DIALECT,
    (":generateContent", ":streamGenerateContent"): gemini.DIALECT,
    ("/api/chat", "/api/generate"): ollama.DIALECT,
    ("/converse", "/converse-stream"): bedrock.DIALECT,
}
_BEDROCK_INVOKE = ("/invoke", "/invoke-with-response-stream")  # which carry each maker's own API
_LINE_BREAKS = "\x85\u2028\u2029"  # JSON may hold these bare, but some clients split a stream at them
_CONTENT_TYPES = {
    "whole": "application/json",
    "array": "application/json",
    "sse": "text/event-stream; charset=utf-8",
    "ndjson": "application/x-ndjson",
    "aws": "application/vnd.amazon.eventstream",
}


def reply_to(request: Request, answer: Answer, *, call_id: str, at: float) -> Response:
    """Return the response that the request's provider would have sent at this time, or raise `CannotWrite`.

    Ids that the answer lacks are made from `call_id`, so the same arguments give the same bytes.
    """
    endpoint = find_endpoint(request.method, request.url, request.body)
    if endpoint is None:
        raise CannotWrite("cannot answer a request that is no model call")
    url = urlsplit(request.url)
    draft = Draft(answer, endpoint, unquote(url.path).rstrip("/"), url.query, call_id, at)
    dialect = _find_dialect(draft)
    whole = _whole_reply(draft, dialect)
    if dialect.stream and dialect.is_streamed(draft):
        response = _response(dialect.stream(draft, whole))
    else:
        response = _response(Body("whole", [Event(whole)]))
    _check(draft, decode(request, response))
    return response


def _find_dialect(draft: Draft) -> Dialect:
    route = draft.endpoint.route
    if route.reader.operation == "embeddings":
        return embeddings.DIALECT
    if draft.path.endswith(_BEDROCK_INVOKE) and {"anthropic_version", "messages"} <= draft.asked.keys():
        return anthropic.DIALECT
    for endings, dialect in _DIALECTS.items():
        if route.method == "POST" and draft.path.endswith(endings):
            return dialect
    raise CannotWrite(f"cannot be written for {draft.path}, an API that traces do not answer")


def _whole_reply(draft: Draft, dialect: Dialect) -> Json:
    answer = draft.answer
    if draft.finish == "error":
        raise CannotWrite("ended in an error of the provider's")
    if answer.whole and answer.api and answer.api == dialect.api:
        restored = dialect.restore(draft, deepcopy(answer.whole))
        if restored is not None:
            return restored
    if answer.has_more and dialect is not embeddings.DIALECT:  # which says itself what it lacks
        raise CannotWrite("had more than text and tool calls, and the trace lacks it in this API's form")
    if draft.finish == "tool_calls" and not answer.tool_calls:
        raise CannotWrite("ended in tool calls that the trace does not hold")
    return dialect.build(draft)


def _response(body: Body) -> Response:
    chunks = framing.write(body)
    if body.framing in ("sse", "ndjson"):
        for character in _LINE_BREAKS:
            escaped = f"\\u{ord(character):04x}".encode()
            chunks = [chunk.replace(character.encode(), escaped) for chunk in chunks]
    return Response(200, {"content-type": _CONTENT_TYPES[body.framing]}, chunks)


def _check(draft: Draft, call: Call) -> None:
    """Raise `CannotWrite` unless the reply that was written reads as the answer."""
    answer = draft.answer
    if call.failure or call.pending:
        raise CannotWrite("is not that of a call which finished")
    if call.operation == "embeddings":
        return
    if call.text != answer.text:
        raise CannotWrite("would have another text in this API's form")
    traced = [tool_call(tool.name, tool.arguments) for tool in answer.tool_calls]
    written = [ToolCall(tool.name, tool.arguments) for tool in call.tool_calls]
    if written != traced:
        raise CannotWrite("would have other tool calls in this API's form")
    # Where the neutral fields do not say how it ended, the provider's own reply may.
    if (answer.finish or answer.refusal) and call.finish != draft.finish:
        raise CannotWrite(f"ended with `{draft.finish}`, and would end otherwise in this API's form")
