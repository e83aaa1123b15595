"""Building a call's messages and tools from the shapes that providers share."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from harness.models import Call, Message, Role, ToolCall
from harness.providers.values import Json, array, dump, load, obj, objects, string


def tool_call(name: Any, arguments: Any, call_id: Any = None) -> ToolCall:
    """Return a tool call, with its arguments parsed if they are JSON."""
    if arguments is None or arguments == "":
        arguments = {}
    elif type(arguments) is str:
        arguments = load(arguments, default=arguments)
    return ToolCall(string(name), arguments, string(call_id) or None)


def digest(parts: Sequence[Any]) -> str:
    """Return a short hash of parts that are not text, or an empty text for none."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16] if parts else ""


def role_of(name: Any) -> Role:
    """Return our role for any provider's word for it."""
    if name in ("system", "developer"):
        return "system"
    if name in ("assistant", "model"):
        return "assistant"
    return "tool" if name in ("tool", "function") else "user"


def message(role: Role, content: Any) -> Message:
    """Return a message from a string, or from parts, of which those without text are attachments."""
    if type(content) is str:
        return Message(role, content)
    if type(content) is not list:
        return Message(role, "" if content is None else dump(content))
    texts, others = [], []
    for part in content:
        text = part if type(part) is str else obj(part).get("text")
        if type(text) is str:
            texts.append(text)
        else:
            others.append(part)
    return Message(role, "\n".join(texts), attachments=digest(others))


def tool_result(content: Any, call_id: Any, name: Any = None, is_error: bool = False) -> Message:
    """Return the message that carries a tool's result."""
    result = message("tool", content)
    result.tool_call_id, result.tool_name = string(call_id) or None, string(name) or None
    result.is_error = is_error
    return result


def add_system(call: Call, content: Any) -> None:
    """Add a system message, if there is any content."""
    if content:
        call.messages.append(message("system", content))


def add_tool_call(call: Call, made: ToolCall) -> None:
    """Add a tool call to the last assistant turn, for APIs that list it apart from that turn's text."""
    if not call.messages or call.messages[-1].role != "assistant":
        call.messages.append(Message("assistant"))
    call.messages[-1].tool_calls.append(made)


def add_turn(call: Call, role: Any, parts: list[Json], calls: list[ToolCall], results: list[Message]) -> None:
    """Add the messages of a turn that mixes text, tool calls and tool results."""
    call.messages.extend(results)
    if parts or calls or not results:
        turn = message(role_of(role), parts)
        turn.tool_calls = calls
        call.messages.append(turn)


def read_chat_messages(call: Call, request: Json) -> None:
    """Read messages and tools in OpenAI's Chat shape, which Ollama and Cohere share."""
    for item in objects(request.get("messages")):
        role = role_of(item.get("role"))
        if role == "tool":
            name = item.get("name") or item.get("tool_name")
            call.messages.append(tool_result(item.get("content"), item.get("tool_call_id"), name))
            continue
        turn = message(role, item.get("content"))
        if "images" in item:
            turn.attachments = turn.attachments or digest(array(item["images"]))
        if role == "assistant":
            for _, function, key, call_id in chat_tool_calls(item):
                turn.tool_calls.append(tool_call(function.get("name"), function.get(key), call_id))
        call.messages.append(turn)
    for tool in objects(request.get("tools")) + objects(request.get("functions")):
        declared = obj(tool.get("function") or tool.get("custom")) or tool
        if name := string(declared.get("name")):
            call.tools[name] = obj(declared.get("parameters"))


def chat_tool_calls(item: Json) -> list[tuple[Json, Json, str, str]]:
    """Return each call of a Chat message: its node, its function, the key of its arguments, its id."""
    found = []
    # Some servers fill each field that they do not use with an object of empty values.
    for node in objects(item.get("tool_calls")):
        custom, function = obj(node.get("custom")), obj(node.get("function"))
        call_id = string(node.get("id"))
        if any(custom.values()):
            found.append((node, custom, "input", call_id))
        elif call_id or any(function.values()):
            found.append((node, function, "arguments", call_id))
    if (legacy := item.get("function_call")) and any(obj(legacy).values()):
        found.append((legacy, legacy, "arguments", ""))
    return found
