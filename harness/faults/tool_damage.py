"""The faults of a recorded tool: its result is cut short, or it fails."""

from collections.abc import Iterator
from random import Random
from typing import Any

from harness.intercept.tools import wire
from harness.intercept.tools.values import TYPE, to_data
from harness.models import Request
from harness.providers.values import Json, dump, obj

_FAILURE = "The tool failed."


def damage_tool(request: Request, reply: Json, kind: str, random: Random) -> str | None:
    """Change a tool's reply in place, and return what was done, or None if it has no result to damage."""
    is_mcp = request.url.startswith(f"{wire.MCP}tools/call/")
    if "result" not in reply or not (is_mcp or request.url.startswith(wire.PYTHON)):
        return None
    name, result = request.url.rpartition("/")[2], obj(reply["result"])
    if is_mcp and (result.get("isError") or "content" not in result):
        return None
    if kind == "tool_error":
        if is_mcp:
            result.pop("structuredContent", None)
            result.update(content=[{"type": "text", "text": _FAILURE}], isError=True)
        else:
            reply.clear()
            reply["error"] = to_data(RuntimeError(_FAILURE))
        return f"made {name} fail"
    share = random.uniform(0.4, 0.7)
    if is_mcp:  # a client may read either copy
        texts = [(block, "text") for block in result["content"] if isinstance(obj(block).get("text"), str)]
        cuts = [_cut(texts, share), _cut(list(_places(result, "structuredContent")), share)]
    else:
        cuts = [_cut(list(_places(reply, "result")), share)]
    return next((f"cut the result of {name} {cut}" for cut in cuts if cut), None)


def _cut(places: list[tuple[Any, Any]], share: float) -> str | None:
    """Shorten the largest of these texts and lists."""
    places = [(holder, key) for holder, key in places if len(holder[key]) > 1]
    if not places:
        return None
    holder, key = max(places, key=lambda place: len(dump(place[0][place[1]])))
    size, unit = len(holder[key]), "characters" if isinstance(holder[key], str) else "items"
    holder[key] = holder[key][: max(1, int(size * share))]
    return f"after {len(holder[key])} of {size} {unit}"


def _places(holder: Any, key: Any) -> Iterator[tuple[Any, Any]]:
    """Yield where a text or a list stands that is still a value of its type once it is shorter."""
    value = holder[key] if isinstance(holder, list) else holder.get(key)
    if isinstance(value, str | list):
        yield holder, key
    if isinstance(value, list):
        for index in range(len(value)):
            yield from _places(value, index)
    elif isinstance(value, dict) and value.get(TYPE) == "subprocess:CompletedProcess":
        yield from _places(value["fields"], "stdout")
    elif isinstance(value, dict) and value.get(TYPE) == "tuple":  # the app may unpack it
        for index in range(len(value["items"])):
            yield from _places(value["items"], index)
    elif isinstance(value, dict):
        for name in ("fields", "text", "latin1") if TYPE in value else value:
            yield from _places(value, name)
