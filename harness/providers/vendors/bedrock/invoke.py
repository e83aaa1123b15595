"""Bedrock's invoke, which carries each vendor's own shape. The fields choose the reader."""

from collections.abc import Sequence

from harness.models import Call
from harness.providers.framing import Event
from harness.providers.provider import ApiReader, NewFinish
from harness.providers.reply import ParsedReply
from harness.providers.values import Json, obj, objects
from harness.providers.vendors import anthropic
from harness.providers.vendors.bedrock import converse, plain_text
from harness.providers.vendors.cohere import chat_v1 as cohere_v1
from harness.providers.vendors.openai import chat as openai_chat


def _read_request(call: Call, request: Json) -> None:
    _request_reader(request).read_request(call, request)


def _read_reply(reply: ParsedReply) -> None:
    call, events = reply.call, reply.body.events
    _reply_reader(events).read_reply(reply)
    if any(obj(event.value).get("amazon-bedrock-guardrailAction") == "INTERVENED" for event in events):
        call.finish, call.error = "refusal", "guardrail_intervened"


def _set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    _reply_reader(events).set_finish(events, finish)


def _request_reader(request: Json) -> ApiReader:
    if "messages" not in request:
        return cohere_v1.READER if "message" in request else plain_text.READER
    if "anthropic_version" in request:
        return anthropic.READER
    blocks = [block for item in objects(request["messages"]) for block in objects(item.get("content"))]
    return converse.READER if any("type" not in block for block in blocks) else openai_chat.READER


def _reply_reader(events: Sequence[Event]) -> ApiReader:
    first = obj(events[0].value) if events else {}
    if "choices" in first:
        return openai_chat.READER
    if first.get("type") in ("message", "message_start") or ("stop_reason" in first and "content" in first):
        return anthropic.READER
    if "message" in obj(first.get("output")) or "messageStart" in first or "contentBlockDelta" in first:
        return converse.READER
    if "event_type" in first or "generation_id" in first or "response_id" in first:
        return cohere_v1.READER
    return plain_text.READER


READER = ApiReader(_read_request, _read_reply, _set_finish)
