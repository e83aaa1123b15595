"""A traced request's messages, as the provider's reader would give those of the real one."""

import json
import re
from collections import deque
from itertools import groupby
from typing import Any

from harness.models import Call, Message, Request, Response, ToolCall
from harness.providers.decode import name_tool_results
from harness.providers.messages import add_system, add_turn, digest, message, tool_call
from harness.providers.provider import ApiReader
from harness.providers.values import Json, array, obj, objects, string
from harness.providers.vendors.bedrock import converse
from harness.providers.vendors.google import generate_content
from harness.providers.vendors.openai import responses
from harness.traces.formats.content.turns import as_message, read_turn
from harness.traces.formats.content.values import first, writable

HISTORY_FIELDS = ("messages", "contents", "input", "prompt", "prompts")
_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
# The types of the items of OpenAI Responses that are not messages.
_ITEM_TYPE = re.compile(
    r"\w+_call(_output)?|tool_search_output|mcp_\w+|reasoning|compaction|item_reference|additional_tools"
)
_ITEM_FIELDS = {"id", "call_id", "approval_request_id", "summary", "encrypted_content", "tools"}
_CONVERSE_BLOCKS = ("toolUse", "toolResult", "reasoningContent", "cachePoint")


def read_messages(request: Any) -> list[Message]:
    """Return the messages of a request's body, a list of messages, or a text."""
    call = _empty_call()
    history = request
    if type(request) is dict and not as_message(request):
        call.messages += system_messages(first(obj(request.get("config")) | request, *_SYSTEM_FIELDS))
        history = first(request, *HISTORY_FIELDS)
        if obj(request.get("prompt")).get("id"):  # a prompt that OpenAI stores
            responses.read_request(call, {"prompt": request["prompt"]})
            history = request.get("input")
        if "contents" in request:
            history = _gemini_contents(history)
    for are_items, group in groupby(_items(history), is_responses_item):
        if are_items:
            responses.read_request(call, {"input": list(group)})
        else:
            for item in group:
                _add(call, item)
    if call.messages and obj(request).get("images"):  # beside a prompt of Ollama's
        call.messages[-1].attachments = digest(array(request["images"]))
    _pair_results(call.messages)
    return _finished(call)


def read_with(reader: ApiReader, body: Json) -> list[Message]:
    """Return the messages of a body whose API is known."""
    call = _empty_call()
    reader.read_request(call, body)
    return _finished(call)


def system_messages(instructions: Any) -> list[Message]:
    """Return the system message of instructions that stand apart from the history, if there are any."""
    call = _empty_call()
    parts = obj(instructions).get("parts", instructions)
    if any(map(as_message, array(parts))):
        return read_messages(parts)
    if parts:
        add_system(call, read_turn({"role": "system", "content": parts}).parts)
    return call.messages


def is_conversation(value: Any) -> bool:
    """Return whether a value is a list of messages."""
    items = array(value)
    return bool(items) and all(is_responses_item(item) or _has_content(as_message(item)) for item in items)


def is_responses_item(item: Any) -> bool:
    """Return whether a value is one of the items of OpenAI Responses that are not messages."""
    kind = string(obj(item).get("type"))
    return kind != "tool_call" and bool(_ITEM_TYPE.fullmatch(kind) and item.keys() & _ITEM_FIELDS)


def is_gemini_content(item: Json) -> bool:
    """Return whether a message has Gemini's parts, which unlike OTel's have no type."""
    parts = objects(item.get("parts"))
    return bool(parts) and not any("type" in part for part in parts)


def is_converse_message(item: Json) -> bool:
    """Return whether a message has a block that only Bedrock's Converse has."""
    return any(name in block for block in objects(item.get("content")) for name in _CONVERSE_BLOCKS)


def last_step(messages: list[Message]) -> tuple[list[Message], Message] | None:
    """Return the history before the model's last turn, and that turn, if only its tools' results follow."""
    end = len(messages)
    while end and messages[end - 1].role == "tool":
        end -= 1
    start = end
    while start and messages[start - 1].role == "assistant":
        start -= 1
    calls = [made for turn in messages[start:end] for made in turn.tool_calls]
    if not calls:
        return None
    text = "".join(turn.text for turn in messages[start:end])
    return messages[:start], Message("assistant", text, calls)


def fingerprint(messages: list[Message], calls: list[ToolCall]) -> str:
    """Return a digest of a history and of the tool calls that follow it."""
    turns = [(each.role, each.text, each.attachments, _spelled(each.tool_calls)) for each in messages]
    return digest([turns, _spelled(calls)])


def _spelled(calls: list[ToolCall]) -> str:
    return json.dumps([(made.name, made.arguments, made.id) for made in calls], sort_keys=True)


def _has_content(item: Json | None) -> bool:
    return item is not None and any(name in item for name in ("content", "parts", "tool_calls"))


def _empty_call() -> Call:
    return Call(Request("POST", "", {}, b""), Response(None))


def _pair_results(messages: list[Message]) -> None:
    """Traceloop gives a call of OpenAI Responses the id of its item, and its result the call's real id."""
    answered = {turn.tool_call_id for turn in messages}
    asked = {made.id for turn in messages for made in turn.tool_calls}
    waiting: deque[ToolCall] = deque()
    for turn in messages:
        waiting.extend(made for made in turn.tool_calls if made.id and made.id not in answered)
        if waiting and turn.tool_call_id and turn.tool_call_id not in asked:
            waiting.popleft().id = turn.tool_call_id


def _finished(call: Call) -> list[Message]:
    name_tool_results(call)
    for turn in call.messages:
        for made in turn.tool_calls:
            made.arguments = writable(made.arguments)
    return call.messages


def _items(history: Any) -> list[Any]:
    if history is None:
        return []
    if type(history) is not list:
        return [history]
    if len(history) == 1 and type(history[0]) is list:  # LangChain's batch of one
        return history[0]
    return history


def _gemini_contents(contents: Any) -> list[Any]:
    """Google's SDK takes texts and parts in place of a content, and sends each run of them as one."""
    items: list[Any] = []
    for are_contents, group in groupby(_items(contents), lambda item: "parts" in obj(item)):
        if are_contents:
            items += [item | {"role": item.get("role") or "user"} for item in group]
        else:
            items.append({"role": "user", "parts": [obj(part) or {"text": part} for part in group]})
    return items


def _add(call: Call, value: Any) -> None:
    if type(value) is list and len(value) == 2 and type(value[0]) is str:  # LangChain's (role, content)
        value = {"role": value[0], "content": value[1]}
    item = as_message(value)
    if item is None:
        # What we do not understand still counts, so that no request matches without it.
        call.messages.append(message("user", [value]))
    elif is_gemini_content(item):
        generate_content.READER.read_request(call, {"contents": [item]})
    elif is_converse_message(item):
        converse.READER.read_request(call, {"messages": [item]})
    else:
        turn = read_turn(item)
        calls = [tool_call(*made) for made in turn.calls]
        add_turn(call, turn.role, turn.parts, calls, turn.results)
        if item.get("images"):  # Ollama's
            call.messages[-1].attachments = digest(array(item["images"]))
