"""A body as a file holds it: in the most readable form that gives back the same bytes."""

import base64
import json
import zlib
from functools import cached_property
from itertools import product
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from harness.wire.json_body import parse_nested

_LARGEST_AS_DATA = 2**16  # bytes; indented, a long list of numbers would double
_LAYOUTS: dict[str, dict[str, Any]] = {
    "compact": {"separators": (",", ":")},
    "spaced": {},
    "indented": {"indent": 2},
}
# The ways in which servers write JSON, each with its encoder and its last bytes.
_STYLES = {
    " ".join(filter(None, (layout, escapes, end))): (
        json.JSONEncoder(ensure_ascii=bool(escapes), check_circular=False, **_LAYOUTS[layout]).encode,
        "\n" if end else "",
    )
    for layout, escapes, end in product(_LAYOUTS, ("", "ascii"), ("", "newline"))
}


class Stored(BaseModel):
    """Models made for each call or case use `default_factory`: pydantic deep-copies a literal default."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class Body(Stored):
    """Bytes, in one of four forms."""

    style: str | None = None  # how `data` was written
    data: Any = None
    text: list[str] | None = None  # a line an item
    base64: str | None = None
    deflated: str | None = None  # in base64

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        try:
            self.content  # noqa: B018
        except (KeyError, zlib.error) as error:
            raise ValueError(f"the body cannot be read: {error}") from None
        return self

    @cached_property
    def content(self) -> bytes:
        if self.style is not None:
            return _written(self.data, self.style)
        if self.deflated is not None:
            return zlib.decompress(base64.b64decode(self.deflated, validate=True))
        if self.base64 is not None:
            return base64.b64decode(self.base64, validate=True)
        return "".join(self.text or ()).encode()


def _written(data: Any, style: str) -> bytes:
    encode, end = _STYLES[style]
    return (encode(data) + end).encode()


def plain_fields(content: bytes) -> dict[str, Any]:
    """Return the fields of a `Body` that hold these bytes as lines, or else in base64."""
    try:
        return {"text": content.decode().splitlines(keepends=True) or None}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(content).decode()}


def readable_fields(content: bytes) -> dict[str, Any]:
    """Return the fields that hold these bytes as JSON data, where that loses nothing."""
    if len(content) <= _LARGEST_AS_DATA and (data := parse_nested(content)) is not None:
        has_lines, has_end = b"\n" in content[:-1], content.endswith(b"\n")
        for style in _STYLES:
            may_fit = ("indented" in style) == has_lines and ("newline" in style) == has_end
            if may_fit and _written(data, style) == content:
                return {"style": style, "data": data}
    return plain_fields(content)


def compact_fields(content: bytes) -> dict[str, Any]:
    """Return the fields that hold these bytes in the least room, for what nobody reads."""
    packed = base64.b64encode(zlib.compress(content, 1)).decode()
    return {"deflated": packed} if len(packed) < len(content) else plain_fields(content)
