"""Bedrock's invoke, which carries each vendor's own shape. The fields choose the reader."""

from collections.abc import Sequence

from harness.models import Call
from harness.providers import anthropic, bedrock, cohere_v1, openai_chat, plain_text
from harness.providers.base import Format, NewFinish, Reply
from harness.providers.framing import Event
from harness.providers.values import Json, obj, objects


def read_request(call: Call, request: Json) -> None:
    _request_format(request).read_request(call, request)


def read_reply(call: Call, events: Sequence[Event]) -> Reply:
    reply = _reply_format(events).read_reply(call, events)
    if any(obj(event.value).get("amazon-bedrock-guardrailAction") == "INTERVENED" for event in events):
        call.finish, call.error = "refusal", "guardrail_intervened"
    return reply


def set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    _reply_format(events).set_finish(events, finish)


def _request_format(request: Json) -> Format:
    if "messages" not in request:
        return cohere_v1 if "message" in request else plain_text
    if "anthropic_version" in request:
        return anthropic
    blocks = [block for item in objects(request["messages"]) for block in objects(item.get("content"))]
    return bedrock if any("type" not in block for block in blocks) else openai_chat


def _reply_format(events: Sequence[Event]) -> Format:
    first = obj(events[0].value) if events else {}
    if "choices" in first:
        return openai_chat
    if first.get("type") in ("message", "message_start") or ("stop_reason" in first and "content" in first):
        return anthropic
    if "message" in obj(first.get("output")) or "messageStart" in first or "contentBlockDelta" in first:
        return bedrock
    if "event_type" in first or "generation_id" in first or "response_id" in first:
        return cohere_v1
    return plain_text
