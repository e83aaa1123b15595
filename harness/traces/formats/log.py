"""A plain log: a `request` and its `response` on each line."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from harness.models import Request
from harness.providers.messages import digest
from harness.providers.routes import find_endpoint
from harness.providers.values import Json, array, dump, dump_bytes, obj, string
from harness.traces.formats.content import gaps
from harness.traces.formats.content.calls import Evidence
from harness.traces.formats.content.conversation import HISTORY_FIELDS
from harness.traces.formats.content.values import (
    BadValue,
    decoded,
    first,
    identifier,
    unix_time,
    whole_number,
)
from harness.traces.formats.span import Span
from harness.traces.formats.tool_loops import ToolLoops

_BODIES = ("body", "json", "data", "content", "text")
_WRAPPING = {"url", "uri", "path", "method", "headers", "status", "status_code", "statusCode", *_BODIES}
# The start of a stream, of a body that is not whole JSON, or of an SDK's object as Python prints it.
_NO_MODELS_TEXT = re.compile(r"\s*(data:|event:|[:{[<]|\w+\(\w+=|(id|model|sdk_http_response)=)")


def is_line(record: Json) -> bool:
    """Return whether a record is a line of a log."""
    return "request" in record and ("response" in record or "error" in record)


class LogReader:
    """Reads lines, and joins each that carries tools' results to the line that asked for them."""

    def __init__(self, loops: ToolLoops, on_request: Callable[[Request], object]) -> None:
        self._loops, self._on_request = loops, on_request

    def read_line(self, record: Json) -> Iterator[Span]:
        """Yield a line's call, and what the line says of its whole trace."""
        request, body = _unwrapped(record["request"])
        response, reply = _unwrapped(record.get("response"))
        url = string(first(record | request, "url", "uri", "path"))
        method = string(request.get("method")).upper() or "POST"
        headers = _headers(request.get("headers") or record.get("headers"))
        if url or headers:
            self._on_request(Request(method, url, headers, dump_bytes(body)))
        if type(body) is not dict and not url:
            raise BadValue("`request` is not a JSON object. Log the body that was sent to the model.")

        line_id = digest([record])
        started = unix_time(first(record, "timestamp", "time", "start_time"))
        span = Span(line_id, line_id, started=started, error=_error(record, response, reply))
        # An app may log only the model's text. In a log of HTTP, a text is a gateway's.
        if not response and not url and type(reply) is str and reply and not _NO_MODELS_TEXT.match(reply):
            reply = {"role": "assistant", "content": record["response"]}
        endpoint = find_endpoint(method, url, obj(body))
        evidence = Evidence(
            gaps.LOG_OFF, request=obj(body) or None, reply=reply, endpoint=endpoint, is_wire=True
        )
        evidence.model = record.get("model")  # Gemini's body does not name it
        if endpoint:
            evidence.model = endpoint.model or evidence.model
            span.kind = "model" if endpoint.route.reader.operation == "chat" else "embeddings"
        # An address that is no model's, with a body that is no prompt, is the app's other traffic.
        if endpoint or not url or ("model" in obj(body) and any(name in body for name in HISTORY_FIELDS)):
            span.set_call(evidence)
        named = identifier(first(record, "trace_id", "traceId"))
        span.trace_id = named or line_id
        if span.call:
            span.call.id = identifier(record.get("id")) or line_id
            span.trace_id = self._loops.trace_for(span.call, line_id, span.trace_id, may_join=not named)
        yield span
        given, returned = record.get("input"), record.get("output")
        if given is not None or returned is not None:
            yield Span(span.trace_id, f"trace of {line_id}", kind="trace", input=given, output=returned)


def _unwrapped(logged: Any) -> tuple[Json, Any]:
    """Return what is logged round a body, and the body."""
    value = decoded(logged)
    fields = obj(value)
    is_wrapped = "body" in fields or "json" in fields or "url" in fields
    if is_wrapped or (fields.keys() <= _WRAPPING and fields.keys() - set(_BODIES)):
        return fields, decoded(first(fields, *_BODIES))
    if "headers" in fields:  # they stand among the body's own fields
        return fields, {name: item for name, item in fields.items() if name != "headers"}
    return {}, value


def _headers(logged: Any) -> dict[str, str]:
    pairs: list[tuple[Any, Any]] = list(obj(logged).items())
    for item in array(logged):
        if len(array(item)) == 2:
            pairs.append((item[0], item[1]))
        else:
            pairs.append((obj(item).get("name"), obj(item).get("value")))
    return {string(name).lower(): ", ".join(map(string, array(value) or [value])) for name, value in pairs}


def _error(record: Json, response: Json, reply: Any) -> str | None:
    status = whole_number(first(record | response, "status", "status_code", "statusCode")) or 200
    error = obj(reply).get("error") or record.get("error")
    if status >= 400:
        error = error or f"HTTP {status}"
    if not error:
        return None
    return string(error) or string(obj(error).get("message")) or dump(error)
