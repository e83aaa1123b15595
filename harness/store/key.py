"""The key: which requests count as the same."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote_plus

from harness.models import Request
from harness.wire.json_body import parse_json

if TYPE_CHECKING:
    from harness.settings import Settings

MASKED = "<masked>"
KEY_LENGTH = 40

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode
_NEEDS_WALK = re.compile(rb'"(?:properties|tool_calls|tool_use|toolUseId|call_id|function_?[cC]all)"')
_CONTAINERS = (dict, list)
_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use")
_CALL_HOLDERS = ("tool_calls", "functionCall", "function_call")
_RESULT_HOLDERS = ("functionResponse", "function_response")
_RESULT_FIELDS = ("tool_call_id", "tool_use_id", "call_id", "toolUseId")


Values = dict[str, list[str]]  # what each mask matched


class Key(NamedTuple):
    """A request's SHA-256, and whether a rule left a part of the request out of it."""

    digest: str
    masked: bool
    values: Values


def private_key(key: str, case: str) -> str:
    """Return the key of a recording that answers only one case."""
    return hashlib.sha256(f"{key} {case}".encode(errors="replace")).hexdigest()[:KEY_LENGTH]


class Keying:
    """Keys scrubbed requests under a project's rules, and a suite's own `masks`."""

    def __init__(self, settings: "Settings | None" = None, masks: Sequence[str] = ()) -> None:
        fields, headers, redact = [], [], []
        if settings:
            masks = [*settings.mask, *masks]
            fields, headers, redact = settings.ignore_fields, settings.ignore_headers, settings.redact
        self._masks = [re.compile(pattern) for pattern in masks]
        self.has_masks = bool(masks)
        self.ignored_fields = list(fields)
        self._ignored = [field.split(".") for field in fields]
        self._ignored_headers = sorted(name.lower() for name in headers)
        rules = [masks, sorted(fields), redact]
        rules += [self._ignored_headers] if self._ignored_headers else []
        self.rules = hashlib.sha256(_encode(rules).encode()).hexdigest()[:8] if any(rules) else ""

    def key(self, request: Request) -> str:
        """Return the key of a request that any case may share."""
        return self.of(request, parse_json(request.body)).digest[:KEY_LENGTH]

    def of(self, request: Request, data: Any) -> Key:
        """Return a request's digest. `data` is its parsed body, which is used up."""
        values: Values = {}
        form, ignored = self._form(request, data, values)
        text = _encode(form)
        masked = ignored or (bool(self._masks) and MASKED in text)
        return Key(hashlib.sha256(text.encode()).hexdigest(), masked, values)

    def canonical(self, request: Request) -> dict[str, Any]:
        """Return all that the key covers, as data."""
        return self._form(request, parse_json(request.body), {})[0]

    def masked(self, text: str) -> str:
        """Return a text as the key has it."""
        return self._mask(text, {})

    def _form(self, request: Request, data: Any, values: Values) -> tuple[dict[str, Any], bool]:
        headers = request.headers
        if self._ignored_headers:
            headers = {name: value for name, value in headers.items() if name not in self._ignored_headers}
        ignored = len(headers) < len(request.headers)
        form: dict[str, Any] = {
            "method": request.method,
            "url": self._mask(unquote_plus(request.url), values) if self._masks else request.url,
            "headers": headers,
        }
        if data is None:
            form["body"] = self._mask(
                _without_boundary(request.body).decode(errors="surrogateescape"), values
            )
            return form, ignored
        for path in self._ignored:
            ignored |= _remove(data, path)
        if _NEEDS_WALK.search(request.body):
            _normalise(data)
        form["json"] = self._mask_leaves(data, values) if self._masks else data
        return form, ignored

    def _mask(self, text: str, values: Values) -> str:
        for pattern in self._masks:
            if found := [match[0].encode(errors="replace").decode() for match in pattern.finditer(text)]:
                values.setdefault(pattern.pattern, []).extend(found)
                text = pattern.sub(MASKED, text)
        return text

    def _mask_leaves(self, value: Any, values: Values) -> Any:
        if isinstance(value, dict):
            return {name: self._mask_leaves(value[name], values) for name in sorted(value)}
        if isinstance(value, list):
            return [self._mask_leaves(item, values) for item in value]
        if isinstance(value, str):
            return self._mask(value, values)
        for pattern in self._masks if type(value) in (int, float) else ():
            if pattern.fullmatch(str(value)):
                values.setdefault(pattern.pattern, []).append(str(value))
                return MASKED
        return value


def _without_boundary(body: bytes) -> bytes:
    first = body[:80].partition(b"\r\n")[0]
    if first.startswith(b"--") and body.rstrip().endswith(first + b"--"):
        return body.replace(first, b"--boundary")
    return body


def _remove(value: Any, path: Sequence[str]) -> bool:
    """Remove a field wherever the path leads, and return whether there was one."""
    if isinstance(value, list):
        return sum(_remove(item, path) for item in value) > 0
    if not isinstance(value, dict) or path[0] not in value:
        return False
    if len(path) > 1:
        return _remove(value[path[0]], path[1:])
    del value[path[0]]
    return True


def _normalise(data: Any) -> None:
    """Number tool-call ids, and spell out the order of a schema's properties, which the model sees."""
    objects: list[tuple[dict[str, Any], str]] = []
    _gather_objects(data, "", objects)
    numbers: dict[str, str] = {}
    for value, holder in objects:
        if field := _call_id_field(value, holder):
            value[field] = numbers.setdefault(value[field], f"<call {len(numbers)}>")
    for value, holder in objects:
        # An id whose call is not in this request names something on the server, and stays.
        for field in ("id",) if holder in _RESULT_HOLDERS else _RESULT_FIELDS:
            if field in value and isinstance(value[field], str):
                value[field] = numbers.get(value[field], value[field])
        if isinstance(properties := value.get("properties"), dict) and len(properties) > 1:
            value["properties (order)"] = list(properties)


def _gather_objects(value: Any, holder: str, objects: list[tuple[dict[str, Any], str]]) -> None:
    """Add each object with the name of the field that holds it, whatever the order of the keys."""
    if isinstance(value, dict):
        objects.append((value, holder))
        for name in sorted(value):
            if isinstance(value[name], _CONTAINERS):
                _gather_objects(value[name], name, objects)
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, _CONTAINERS):
                _gather_objects(item, holder, objects)


def _call_id_field(value: dict[str, Any], holder: str) -> str | None:
    kind = value.get("type")
    if holder in _CALL_HOLDERS or kind in _CALL_TYPES:
        field = "id"
    elif holder == "toolUse":
        field = "toolUseId"
    elif kind in ("function_call", "custom_tool_call"):
        field = "call_id"
    else:
        return None
    return field if isinstance(value.get(field), str) else None
