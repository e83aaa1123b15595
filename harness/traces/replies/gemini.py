"""Gemini's generateContent and streamGenerateContent, on its own API and on Vertex."""

from typing import Any
from urllib.parse import parse_qsl

from pydantic.alias_generators import to_camel

from harness.providers.framing import Body, Event
from harness.providers.values import Json, obj, objects
from harness.traces.replies.draft import (
    Dialect,
    Draft,
    arguments_object,
    require_plain_request,
    without_nulls,
)

_REASONS = {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
_ADDED_BY_THE_SDK = ("sdkHttpResponse", "automaticFunctionCallingHistory", "parsed")
_FREE_FORM = ("args", "response", "partMetadata")  # their keys and nulls are the model's or the app's


def _build(draft: Draft) -> Json:
    config = obj(_wire_form(draft.asked.get("generationConfig") or draft.asked.get("generation_config")))
    require_plain_request(choices=config.get("candidateCount"), logprobs=config.get("responseLogprobs"))
    answer = draft.answer
    parts: list[Json] = []
    if answer.text or draft.finish == "stop":
        parts.append({"text": answer.text})
    for tool in answer.tool_calls:
        # Most of Gemini's calls have no id, so none is made up.
        call = {"id": tool.id, "name": tool.name, "args": arguments_object(tool)}
        parts.append({"functionCall": without_nulls(call)})
    candidate: Json = {"content": {"role": "model"}, "finishReason": _REASONS[draft.finish], "index": 0}
    if parts:
        candidate["content"]["parts"] = parts
    if answer.refusal:
        candidate["finishMessage"] = answer.refusal
    return {"candidates": [candidate]} | _envelope(draft)


def _restore(draft: Draft, whole: Json) -> Json | None:
    reply = without_nulls(_wire_form(whole), *_ADDED_BY_THE_SDK)
    candidates = objects(reply.get("candidates"))
    if not candidates and not obj(reply.get("promptFeedback")).get("blockReason"):
        return None
    for candidate in candidates:
        candidate.setdefault("finishReason", _REASONS[draft.finish])
    return _envelope(draft) | reply


def _envelope(draft: Draft) -> Json:
    envelope: Json = {"modelVersion": draft.model, "responseId": draft.answer.id or draft.make_id("")}
    if draft.tokens:
        read, written = draft.tokens
        envelope["usageMetadata"] = {
            "promptTokenCount": read,
            "candidatesTokenCount": written,
            "totalTokenCount": read + written,
        }
    return envelope


def _wire_form(value: Any) -> Any:
    """Return an SDK's dump as the wire has it: in camel case, and with no nulls."""
    if isinstance(value, list):
        return [_wire_form(item) for item in value]
    if not isinstance(value, dict):
        return value
    converted = {}
    for key, member in without_nulls(value).items():
        name = to_camel(key)
        if name in _FREE_FORM:
            converted[name] = member
        else:
            converted[name] = _wire_form(member)
    return converted


def _is_streamed(draft: Draft) -> bool:
    return draft.path.endswith(":streamGenerateContent")


def _stream(draft: Draft, whole: Json) -> Body:
    """Each chunk has a whole reply's shape, and a short reply comes in one."""
    query = dict(parse_qsl(draft.query))
    if "sse" in (query.get("alt"), query.get("$alt")):
        return Body("sse", [Event(whole)])
    return Body("array", [Event(whole)], tail=b"]")


DIALECT = Dialect("gemini", _build, _is_streamed, _stream, _restore)
