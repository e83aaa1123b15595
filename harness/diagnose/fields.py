"""Says how a value's shape differs from the one expected."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from harness.diagnose.diagnosis import brief, listed
from harness.diagnose.jsontext import nodes

_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", type(None): "null"}


def kind(value: Any) -> str:
    """Return a JSON value's type in words."""
    return _KINDS.get(type(value), "a number")


def present_against_expected(value: Any, expected: Iterable[Any]) -> str:
    """Return an object's fields and the expected ones, in words."""
    present = listed([str(name) for name in value]) if isinstance(value, dict) else f"none ({kind(value)})"
    return f"fields present: {present}; expected: {listed([str(name) for name in expected])}"


def describe_errors(errors: Sequence[Mapping[str, Any]], holder: Any, declared: Sequence[str] = ()) -> str:
    """Return pydantic's errors in a sentence. `holder` is the object that the first is about."""
    said = [f"{_place(error['loc'])}: {brief(error['msg'], 100)}" for error in errors[:3]]
    if len(errors) > 3:
        said.append(f"{len(errors) - 3} more")
    parent = errors[0]["loc"][:-1]
    wanted = declared or [
        error["loc"][-1]
        for error in errors
        if error["loc"] and error["loc"][:-1] == parent and error["type"] != "extra_forbidden"
    ]
    names = [name for name in wanted if isinstance(name, str)]
    differ = names and not (isinstance(holder, dict) and set(holder) == set(names))
    return "; ".join(said) + (f" ({present_against_expected(holder, names)})" if differ else "")


def schema_violation(value: Any, schema: Any) -> str | None:
    """Return how `value` breaks a JSON schema. A schema that cannot be applied accuses nobody."""
    if not schema or not isinstance(schema, dict):
        return None
    try:
        error = next(_validator(json.dumps(schema)).iter_errors(value), None)
    except Exception:  # jsonschema fails on a bad schema with whatever Python raises there
        return None
    if error is None:
        return None
    said = f"{_place(error.absolute_path)}: {brief(error.message)}"
    if isinstance(error.schema, dict) and isinstance(expected := error.schema.get("properties"), dict):
        said += f" ({present_against_expected(error.instance, expected)})"
    return said


def _place(path: Iterable[Any]) -> str:
    return brief(".".join(map(str, path)), 100) or "the value"


@lru_cache(maxsize=256)
def _validator(source: str) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = json.loads(source)
    # Gemini writes OpenAPI's dialect: types in capitals, and `nullable`.
    for node in list(nodes(schema)):
        if isinstance(node, dict):
            if isinstance(node.get("type"), str) and node["type"].isupper():
                node["type"] = node["type"].lower()
            if node.get("nullable") is True:
                inner = {key: node.pop(key) for key in list(node) if key not in ("$defs", "definitions")}
                node.update({"if": {"type": "null"}, "else": inner})
    # An empty registry resolves no remote $ref; the default one would fetch it.
    return validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
