"""One message, taken apart. It may be in the shape of OpenAI Chat, Anthropic, OTel, Vercel or LangChain."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.models import Message, Role
from harness.providers.messages import chat_tool_calls, role_of, tool_result
from harness.providers.values import Json, array, dump, listed, obj, objects, string
from harness.traces.formats.content.values import first

_LANGCHAIN_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
}
# The types of a message's parts.
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "redacted-reasoning")
_CALLS = ("tool_call", "tool_use", "tool-call", "function_call")
_RESULTS = ("tool_call_response", "tool_result", "tool-result")
_CONTENT = ("text", "input_text", "image", "image_url", "input_image", "document", "input_file")
_VERCEL_OUTPUTS = ("text", "json", "content", "error-text", "error-json")


class WrittenCall(NamedTuple):
    """A tool call, with its arguments as the trace has them."""

    name: str
    arguments: Any
    id: str


@dataclass(slots=True)
class Turn:
    """A message's role, and its content by kind."""

    role: Role
    parts: list[Any] = field(default_factory=list)  # texts, and all that we do not know
    calls: list[WrittenCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)


def as_message(value: Any) -> Json | None:
    """Return a message with a `role` and without LangChain's wrapping, or None if the value is no message."""
    item = obj(value)
    if "lc" in item and "kwargs" in item:
        class_name = "".join(map(string, array(item.get("id"))[-1:]))
        item = {"type": class_name} | obj(item["kwargs"])
    elif "type" in item and "content" in obj(item.get("data")):
        item = {"type": item["type"]} | item["data"]
    role = string(item.get("role"))
    if role:
        return item | {"role": _LANGCHAIN_ROLES.get(role, role)}
    kind = string(item.get("type")).removesuffix("Chunk").removesuffix("Message").lower()
    if kind in _LANGCHAIN_ROLES and "content" in item:
        return item | {"role": _LANGCHAIN_ROLES[kind]}
    return None


def read_turn(item: Json) -> Turn:
    """Return the content of a message that `as_message` gave."""
    turn = Turn(role_of(item["role"]))
    content = first(item, "parts", "content")
    if turn.role == "tool" and not any(part.get("type") in _RESULTS for part in objects(content)):
        call_id = item.get("tool_call_id") or obj(item.get("additional_kwargs")).get("tool_call_id")
        name = first(item, "name", "tool_name")
        turn.results.append(tool_result(_result_content(content), call_id, name))
        return turn
    if type(content) is list:
        for part in content:
            _add_part(turn, part)
    elif type(content) is str:
        turn.parts.append(content)
    elif content is not None:
        turn.parts.append(dump(content))
    # LangChain and OpenInference list the calls that are among the parts again.
    among_parts = {made.id for made in turn.calls}
    turn.calls += [made for made in _listed_calls(item) if made.id not in among_parts]
    return turn


def written_call(node: Json) -> WrittenCall:
    """Return a tool call, by any tracer's names for its fields."""
    function = obj(node.get("function")) or node
    return WrittenCall(
        string(first(function, "name", "toolName")),
        first(function, "arguments", "args", "input"),
        string(first(node, "call_id", "toolCallId", "id")),
    )


def _add_part(turn: Turn, part: Any) -> None:
    kind = obj(part).get("type")
    if kind in _CALLS:
        turn.calls.append(written_call(part))
    elif kind in _RESULTS:
        turn.results.append(_result(part))
    elif kind not in _THOUGHTS:
        turn.parts.append(_text_or_part(part))


def _text_or_part(part: Any) -> Any:
    """OTel keeps a part's text under `content`."""
    if obj(part).get("type") == "text" and type(part.get("content")) is str:
        return part["content"]
    return part


def _result(part: Json) -> Message:
    content = first(part, "response", "result", "output", "content")
    if part["type"] == "tool-result" and obj(content).get("type") in _VERCEL_OUTPUTS:
        content = content.get("value")
    if part["type"] != "tool_result":  # Anthropic's own is always a text or parts
        content = _result_content(content)
    call_id = first(part, "tool_use_id", "toolCallId", "id")
    return tool_result(content, call_id, first(part, "name", "toolName"), part.get("is_error") is True)


def _result_content(content: Any) -> Any:
    """A list is either a message's parts, or data that the app sent as JSON."""
    if type(content) is not list:
        return content
    if content and all(obj(part).get("type") in _CONTENT for part in content):
        return [_text_or_part(part) for part in content]
    return dump(content)


def _listed_calls(item: Json) -> list[WrittenCall]:
    # LangChain may keep the provider's own, whose arguments are as the model wrote them.
    for holder in (obj(item.get("additional_kwargs")), item):
        nodes = listed(holder.get("tool_calls")) + objects(holder.get("invalid_tool_calls"))
        found = chat_tool_calls({"tool_calls": nodes, "function_call": holder.get("function_call")})
        if found and all(function for _, function, _, _ in found):
            return [WrittenCall(string(each.get("name")), each.get(key), id_) for _, each, key, id_ in found]
        if nodes:
            return [written_call(node) for node in nodes]
    return []
