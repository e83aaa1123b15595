"""Takes a tool's result out of the envelopes that protocols and frameworks put round it.

An envelope is known by its whole shape. An object with any other field is the tool's own data.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from harness.diagnose.jsontext import canonical, json_value, nodes
from harness.models import TOOL_SCHEME, Call

_DEEPEST = 8
_CARRIERS = ("result", "output", "content", "return_value")
_MCP = {"content", "structuredContent", "structured_content", "isError", "is_error", "_meta", "meta"}
_TEXT_BLOCK = {
    "type",
    "text",
    "annotations",
    "_meta",
    "meta",
    "providerOptions",
    "id",
    "cache_control",
    "citations",
}
_OTHER_BLOCKS = ("image", "audio", "file", "media", "image-data", "file-data", "resource", "resource_link")
_VERCEL_OUTPUTS = ("text", "json", "content", "error-text", "error-json")
_CLINE = {"query", "result", "success"}
_COMPLAINTS = ("error", "errors", "message", "reason")
_OUTCOME = {"success", "data", "code", "status", *_CARRIERS, *_COMPLAINTS}
# Cline's own words: after a result that it cut, with an address that is new each time, and in place of a
# file that the agent has read again.
_SAVED = "Full result is temporarily saved to cline://"
_OUTDATED = "[outdated - see the latest file content]"


@dataclass(frozen=True, slots=True)
class ResultPart:
    """One of the results in a tool's message, as it would stand bare."""

    text: str
    failed: bool = False  # an envelope says so
    quoted: bool = False  # a file or a command's output, whose words are not the tool's
    structured: bool = False  # MCP's second telling of the other parts

    @property
    def is_outdated(self) -> bool:
        """Whether a later result has taken its place."""
        return self.quoted and self.text == _OUTDATED


@lru_cache(maxsize=256)
def unwrap(result: str) -> tuple[ResultPart, ...]:
    """Return the parts of a result, at least one. With no envelope, it is the result itself."""
    return tuple(_parts(result, _DEEPEST))


def bare(result: str | None) -> str:
    """Return a result's text without its envelopes."""
    return "\n".join(part.text for part in unwrap(result or ""))


def tool_replies(calls: Iterable[Call]) -> set[str]:
    """Return what a case's tools replied: each HTTP body, and each text that a recorded tool returned."""
    replies = set()
    for call in (call for call in calls if call.provider is None):
        replies.add(body := call.response.body.decode(errors="replace"))
        if call.request.url.startswith(TOOL_SCHEME):
            replies |= {node for node in nodes(json_value(body)) if isinstance(node, str)}
    return {reply.strip() for reply in replies}


def _parts(value: Any, depth: int) -> list[ResultPart]:
    inner = json_value(value) if isinstance(value, str) else value
    if depth > 0 and (parts := _opened(inner, depth - 1)):
        return parts
    return [ResultPart(value if isinstance(value, str) else canonical(value))]


def _opened(value: Any, depth: int) -> list[ResultPart] | None:
    """The parts in an envelope. None: it is not one."""
    if isinstance(value, str):
        return _parts(value, depth)
    items = value if isinstance(value, list) else [value]
    if not items or not all(isinstance(item, dict) for item in items):
        return None
    if _are_blocks(items) and any(item["type"] == "text" for item in items):
        return _blocks(items, depth)
    if all(_CLINE <= item.keys() <= {*_CLINE, "error", "duration"} for item in items):
        return [part for item in items for part in _cline(item, depth)]
    if isinstance(value, list):
        return None
    return _mcp(value, depth) or _vercel(value, depth) or _outcome(value, depth) or _carried(value, depth)


def _are_blocks(items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, dict) and _is_block(item) for item in items)


def _is_block(item: dict[str, Any]) -> bool:
    if item.get("type") == "text":
        return isinstance(item.get("text"), str) and item.keys() <= _TEXT_BLOCK
    return item.get("type") in _OTHER_BLOCKS


def _blocks(blocks: list[dict[str, Any]], depth: int) -> list[ResultPart]:
    """MCP's content. The Vercel AI SDK sends this list alone, and drops the error flag."""
    parts = []
    for block in blocks:
        holder = block.get("resource", block)
        text = holder.get("text") if isinstance(holder, dict) else None
        if not isinstance(text, str):
            parts.append(ResultPart(canonical(block)))  # so that two images tell apart
        elif not text.startswith(_SAVED):
            parts += _parts(text, depth)
    return parts


def _mcp(value: dict[str, Any], depth: int) -> list[ResultPart] | None:
    blocks, data = value.get("content", []), value.get("structuredContent", value.get("structured_content"))
    if not (value.keys() <= _MCP and _are_blocks(blocks) and ("content" in value or data is not None)):
        return None
    parts = _blocks(blocks, depth)
    if data is not None:
        told = {_meaning(part) for part in parts}
        parts += [replace(new, structured=True) for new in _parts(data, depth) if _meaning(new) not in told]
    return _flagged(parts or [ResultPart("[]")], True in (value.get("isError"), value.get("is_error")))


def _meaning(part: ResultPart) -> str:
    value = json_value(part.text)
    return part.text if value is None else canonical(value)


def _vercel(value: dict[str, Any], depth: int) -> list[ResultPart] | None:
    if value.keys() == {"type", "value"} and value["type"] in _VERCEL_OUTPUTS:
        return _flagged(_parts(value["value"], depth), value["type"].startswith("error"))
    return None


def _cline(item: dict[str, Any], depth: int) -> list[ResultPart]:
    """One file that Cline read or edited, or one command or search that it ran."""
    parts = _parts(item["result"], depth)
    if isinstance(item["result"], str):
        parts = [ResultPart(part.text, quoted=True) for part in parts]
    if item["success"] is not False:
        return parts
    if (error := item.get("error")) and str(error) not in parts[0].text:
        parts = [*_parts(error, depth), *(part for part in parts if part.text)]
    return _flagged(parts, True)


def _outcome(value: dict[str, Any], depth: int) -> list[ResultPart] | None:
    """`success`, with a result or a complaint. Among other fields and with no complaint, it is a record."""
    success, is_plain = value.get("success"), value.keys() <= _OUTCOME
    if success is False and (is_plain or any(value.get(name) for name in _COMPLAINTS)):
        return [ResultPart(canonical(value), failed=True)]
    carried = [value[name] for name in _CARRIERS if name in value]
    return _parts(carried[0], depth) if success is True and is_plain and len(carried) == 1 else None


def _carried(value: dict[str, Any], depth: int) -> list[ResultPart] | None:
    """Open an object whose one field carries the result.

    Gemini and Bedrock take only objects, so a result is put in one.
    """
    if depth and len(value) == 1 and (name := next(iter(value))) in _CARRIERS:
        return _opened(value[name], depth - 1)
    return None


def _flagged(parts: list[ResultPart], failed: bool) -> list[ResultPart]:
    return [replace(part, failed=True) for part in parts] if failed else parts
