"""What a format provides, and the parts that formats share.

A reader notes *where* the answer stands in the events, so one reader serves decoding and faults.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from harness.models import Call, Message, Role, ToolCall
from harness.providers.framing import Event
from harness.providers.values import Json, array, dump, load, obj, objects, string

Place = tuple[Json, str]  # an object, and one of its keys
NewFinish = Literal["stop", "length"]
UNFINISHED = ("queued", "in_progress")  # the statuses of a job


@dataclass(slots=True)
class Spelling:
    """The places that spell one value: pieces of text to join, and copies of the whole."""

    pieces: list[Place] = field(default_factory=list)
    copies: list[Place] = field(default_factory=list)

    def add_piece(self, node: Json, key: str) -> None:
        if type(node.get(key)) is str and node[key]:
            self.pieces.append((node, key))

    def add_copy(self, node: Json, key: str) -> None:
        if node.get(key) not in (None, ""):
            self.copies.append((node, key))

    def get(self) -> Any:
        if self.pieces:
            return "".join([node[key] for node, key in self.pieces])
        return self.copies[-1][0][self.copies[-1][1]] if self.copies else ""

    def set(self, value: Any) -> None:
        if self.pieces:
            shares = share_out(value, [len(node[key]) for node, key in self.pieces])
            for (node, key), share in zip(self.pieces, shares, strict=True):
                node[key] = share
        for node, key in self.copies:
            node[key] = value


@dataclass(slots=True)
class Tool:
    name: str = ""
    id: str = ""
    arguments: Spelling = field(default_factory=Spelling)
    nodes: list[Json] = field(default_factory=list)  # the objects that exist only for this call


@dataclass(slots=True)
class Reply:
    recognised: bool = False  # some event had this format's shape
    ended: bool = False  # a stream's terminal event came
    unfinished: bool = False  # its last status is one of UNFINISHED
    foreground: bool = False  # it says that it is no background job
    texts: list[Spelling] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    vectors: list[Any] | None = None  # embeddings, or a ranking
    error: Any = None  # an error that the format keeps in a place of its own


class Format(Protocol):
    def read_request(self, call: Call, request: Json) -> None: ...

    def read_reply(self, call: Call, events: Sequence[Event]) -> Reply:
        """Sets the id, finish and tokens on `call`, and locates the answer."""

    def set_finish(self, events: Sequence[Event], finish: NewFinish) -> None: ...


def share_out(text: str, lengths: Sequence[int]) -> list[str]:
    """Splits text into pieces of these lengths; the last takes what remains."""
    shares, start = [], 0
    for length in lengths[:-1]:
        shares.append(text[start : start + length])
        start += length
    return [*shares, text[start:]]


def choice_index(choice: Json, position: int) -> int:
    """Return which of a request's answers this is. Protobuf, and some servers, leave out the index."""
    index = choice.get("index")
    return index if type(index) is int else position


def tool_call(name: Any, arguments: Any, call_id: Any = None) -> ToolCall:
    if arguments is None or arguments == "":
        arguments = {}
    elif type(arguments) is str:
        arguments = load(arguments, default=arguments)
    return ToolCall(string(name), arguments, string(call_id) or None)


def digest(parts: Sequence[Any]) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16] if parts else ""


def role_of(name: Any) -> Role:
    if name in ("system", "developer"):
        return "system"
    if name in ("assistant", "model"):
        return "assistant"
    return "tool" if name in ("tool", "function") else "user"


def message(role: Role, content: Any) -> Message:
    """From a string, or from parts, of which those without text are attachments."""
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
    result = message("tool", content)
    result.tool_call_id, result.tool_name = string(call_id) or None, string(name) or None
    result.is_error = is_error
    return result


def add_system(call: Call, content: Any) -> None:
    if content:
        call.messages.append(message("system", content))


def add_tool_call(call: Call, made: ToolCall) -> None:
    """For formats that list a tool call apart from the text of its turn."""
    if not call.messages or call.messages[-1].role != "assistant":
        call.messages.append(Message("assistant"))
    call.messages[-1].tool_calls.append(made)


def add_turn(call: Call, role: Any, parts: list[Json], calls: list[ToolCall], results: list[Message]) -> None:
    """For formats whose one message mixes text, tool calls and tool results."""
    call.messages.extend(results)
    if parts or calls or not results:
        turn = message(role_of(role), parts)
        turn.tool_calls = calls
        call.messages.append(turn)


def read_chat_messages(call: Call, request: Json) -> None:
    """Messages and tools in OpenAI's Chat shape, which Ollama shares."""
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
    """Each call of a Chat message: its node, its function, the key of its arguments, its id."""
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
