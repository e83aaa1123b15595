"""A request as labelled texts that a person can read and compare: parameters, tools and messages.

It reads the body's JSON and not the decoded call, which leaves out such things as a tool's description.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.models import TOOL_SCHEME, Request
from harness.suites.outputs.plain import digest
from harness.wire.json_body import parse_nested

HEADERS = "headers"
_PROMPTS = ("system", "instructions", "prompt", "input")
_CONTENTS = ("content", "parts", "text")
_ENCODED = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{2000,}=*")  # an image or a file
_line = json.JSONEncoder(ensure_ascii=False).encode


class RequestPart(NamedTuple):
    """One message, tool or group of settings."""

    label: str
    text: str


def parts_of(request: Request) -> list[RequestPart]:
    """Return all of a request, with the conversation last."""
    settings, parts = [f"{request.method} {request.url}"], []
    data = parse_nested(request.body)
    if request.url.startswith(TOOL_SCHEME):
        return [RequestPart("request", request.body.decode(errors="replace"))]
    if isinstance(data, dict):
        for name, value in sorted(_fields(data), key=lambda field: (_has_roles(field[1]), field[0])):
            if _is_items(value):
                parts += [_item(name, item) for item in value]
            elif isinstance(value, str) and (name in _PROMPTS or "\n" in value):
                parts.append(RequestPart(name, value))
            else:
                settings.append(f"{name}: {_line(value)}")
    elif b"\0" in request.body:
        parts.append(RequestPart("body", f"({len(request.body):,} bytes, {digest(request.body.hex())})"))
    elif request.body:
        parts.append(RequestPart("body", request.body.decode(errors="replace")))
    headers = "\n".join(f"{name}: {value}" for name, value in request.headers.items())
    return [
        RequestPart("parameters", "\n".join(settings)),
        *([RequestPart(HEADERS, headers)] if headers else []),
        *parts,
    ]


def without_files(text: str) -> str:
    """Return the text with a size and a digest in place of each stretch of base64."""
    return _ENCODED.sub(lambda found: f"({len(found[0]):,} characters, {digest(found[0])})", text)


def _fields(data: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield a body's fields by name.

    Some APIs keep their tools or messages one level down.
    """
    for name, value in data.items():
        if isinstance(value, dict) and any(map(_is_items, value.values())):
            yield from ((f"{name}.{inner}", each) for inner, each in value.items())
        else:
            yield name, value


def _is_items(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _has_roles(value: Any) -> bool:
    return _is_items(value) and any("role" in item for item in value)


def _item(field: str, item: dict[str, Any]) -> RequestPart:
    if not (item.keys() & {"role", *_CONTENTS}):
        return RequestPart(field, json.dumps(item, ensure_ascii=False, indent=2))
    lines: list[str] = []
    for name, value in item.items():
        if name in _CONTENTS:
            lines += map(_block, value if isinstance(value, list) else [] if value is None else [value])
        elif name != "role" and (name, value) != ("type", "text"):
            lines.append(f"{name}: {_line(value)}")
    return RequestPart(str(item.get("role") or field), "\n".join(lines))


def _block(block: Any) -> str:
    if isinstance(block, dict) and isinstance(text := block.get("text"), str):
        rest = {name: value for name, value in block.items() if name not in ("type", "text")}
        return f"{text}\n{_line(rest)}" if rest else text
    return block if isinstance(block, str) else _line(block)
