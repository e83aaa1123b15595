"""Reads a model's JSON without guessing."""

import json
import math
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from harness.diagnose.diagnosis import brief
from harness.diagnose.fields import describe_errors
from harness.diagnose.jsontext import Candidate, canonical, control_bytes, scan
from harness.errors import ParseError

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError


def parse(text: str | None, shape: Any = Any) -> Any:
    """Return the one whole JSON value of that shape in `text`, or raise `ParseError`."""
    if text is not None and not isinstance(text, str):
        raise TypeError(f"parse() takes the reply's text, not {type(text).__name__}")
    if text and (where := control_bytes(text)):
        raise ParseError("control_bytes", f"the text holds {where}", text)
    if not text or text.isspace():
        raise ParseError("empty", "the reply is empty", text)
    found = scan(text)
    if not found.whole:
        raise ParseError("not_json", found.flaw or "the reply holds no JSON", text)

    distinct: dict[str, tuple[Candidate, Any]] = {}
    for candidate in found.candidates:
        value = _read_strictly(candidate, text)
        distinct.setdefault(canonical(value) if len(found.candidates) > 1 else "", (candidate, value))
    if shape is Any:
        fits = [value for _, value in distinct.values()]
    else:
        fits = _fitting([candidate for candidate, _ in distinct.values()], shape, text)
    if len(fits) > 1:
        raise ParseError("not_json", "the reply holds several different JSON values that fit", text)
    return fits[0]


def _read_strictly(candidate: Candidate, text: str) -> Any:
    try:
        return _STRICT.decode(candidate.source)
    except ValueError as error:
        raise ParseError("not_json", str(error), text) from None
    except RecursionError:
        raise ParseError("not_json", "the JSON is nested too deeply", text) from None


def _finite(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError(f"the JSON holds {brief(literal, 40)}, which is no finite number")
    return number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the JSON repeats the key {brief(key, 60)!r}")
    return members


_STRICT = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, object_pairs_hook=_unique)


def _fitting(candidates: list[Candidate], shape: Any, text: str) -> list[Any]:
    from pydantic import TypeAdapter, ValidationError

    try:
        adapter = _adapter(shape)
    except TypeError:  # an annotation that cannot be hashed
        adapter = TypeAdapter(shape)
    fits = []
    misfit: tuple[Candidate, ValidationError] | None = None
    for candidate in candidates:
        try:
            fits.append(adapter.validate_json(candidate.source))
        except ValidationError as error:
            if misfit is None or len(candidate.source) > len(misfit[0].source):
                misfit = candidate, error
    if misfit and not fits:
        raise _misfit(*misfit, adapter, text) from misfit[1]
    return fits


@lru_cache(maxsize=256)
def _adapter(shape: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


def _misfit(
    candidate: Candidate, error: "ValidationError", adapter: "TypeAdapter[Any]", text: str
) -> ParseError:
    errors = error.errors(include_url=False)
    if errors[0]["type"] == "json_invalid" and not errors[0]["loc"]:
        return ParseError("not_json", errors[0]["msg"], text)
    holder, path = candidate.value, []
    for step in errors[0]["loc"][:-1]:
        # A location also names the members of a union, which are no steps into the value.
        steps = range(len(holder)) if isinstance(holder, list) else holder if isinstance(holder, dict) else ()
        if step in steps:
            holder = holder[step]
            path.append(step)
    return ParseError("invalid_fields", describe_errors(errors, holder, _declared(adapter, path)), text)


def _declared(adapter: "TypeAdapter[Any]", path: list[int | str]) -> list[str]:
    """The fields that the shape declares at `path`, where it names them plainly."""
    from pydantic import PydanticUserError

    try:
        root = adapter.json_schema()
    except PydanticUserError:
        return []

    def resolved(node: Any) -> dict[str, Any]:
        if not isinstance(node, dict):
            return {}
        return dict(root.get("$defs", {}).get(node.get("$ref", "").rpartition("/")[2], node))

    node = resolved(root)
    for step in path:
        inner = node.get("items") if isinstance(step, int) else node.get("properties", {}).get(step)
        node = resolved(inner or node.get("additionalProperties"))
    return list(node.get("properties", ()))
