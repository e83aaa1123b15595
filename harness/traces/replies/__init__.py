"""Writing a traced answer as the reply that a request asks for: in its provider's dialect, streamed or not."""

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
from harness.traces.replies import openai_chat
from harness.traces.replies.draft import CannotWrite, Dialect, Draft

__all__ = ["CannotWrite", "reply_to"]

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
    if dialect.is_streamed(draft):
        response = _response(dialect.stream(draft, whole))
    else:
        response = _response(Body("whole", [Event(whole)]))
    _check(draft, decode(request, response))
    return response


def _find_dialect(draft: Draft) -> Dialect:
    if draft.path.endswith("/chat/completions"):
        return openai_chat.DIALECT
    raise CannotWrite(f"cannot be written for {draft.path}, an API that traces do not answer")


def _whole_reply(draft: Draft, dialect: Dialect) -> Json:
    answer = draft.answer
    if draft.finish == "error":
        raise CannotWrite("ended in an error of the provider's")
    if answer.whole and answer.api and answer.api == dialect.api:
        restored = dialect.restore(draft, deepcopy(answer.whole))
        if restored is not None:
            return restored
    if answer.has_more:
        raise CannotWrite("had more than text and tool calls, and the trace lacks it in this API's form")
    if draft.finish == "tool_calls" and not answer.tool_calls:
        raise CannotWrite("ended in tool calls that the trace does not hold")
    return dialect.build(draft)


def _response(body: Body) -> Response:
    return Response(200, {"content-type": _CONTENT_TYPES[body.framing]}, framing.write(body))


def _check(draft: Draft, call: Call) -> None:
    """Raise `CannotWrite` unless the reply that was written reads as the answer."""
    answer = draft.answer
    if call.failure or call.pending:
        raise CannotWrite("is not that of a call which finished")
    if call.text != answer.text:
        raise CannotWrite("would have another text in this API's form")
    traced = [tool_call(tool.name, tool.arguments) for tool in answer.tool_calls]
    written = [ToolCall(tool.name, tool.arguments) for tool in call.tool_calls]
    if written != traced:
        raise CannotWrite("would have other tool calls in this API's form")
    # Where the neutral fields do not say how it ended, the provider's own reply may.
    if (answer.finish or answer.refusal) and call.finish != draft.finish:
        raise CannotWrite(f"ended with `{draft.finish}`, and would end otherwise in this API's form")
