"""Explains an exception by the shape of a reply, when the value that it is about came from one."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from harness.diagnose.diagnosis import Diagnosis, brief, listed, precedence, said
from harness.diagnose.exceptions.frames import UNKNOWN, Site, site, steps
from harness.diagnose.fields import describe_errors, kind, present_against_expected, schema_violation
from harness.diagnose.jsontext import canonical, nodes, scan
from harness.diagnose.parse_log import failure_of
from harness.diagnose.questions import Transcript
from harness.diagnose.replies import answer_text
from harness.models import Call

_ID = re.compile(r"(?:\b|_)(?i:ids?|index|idx)\b|[a-z]Id\b")
_PARSES = re.compile(r"loads|parse")
Found = tuple[str, str] | None  # a cause and its reason


@dataclass
class ReplyData:
    """The JSON in a reply's text and in its tool calls."""

    call: Call
    roots: list[Any]

    @classmethod
    def of(cls, call: Call) -> Self:
        """Return the JSON in a call's reply."""
        found = scan(answer_text(call))
        roots = [candidate.value for candidate in found.candidates if found.whole]
        return cls(call, roots + [tool.arguments for tool in call.tool_calls])

    @cached_property
    def parts(self) -> list[Any]:
        return [node for root in self.roots for node in nodes(root)]

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        return [part for part in self.parts if isinstance(part, dict)]

    @cached_property
    def lengths(self) -> list[int]:
        return [len(part) for part in self.parts if isinstance(part, list)]

    @cached_property
    def leaves(self) -> set[str]:
        return {str(part) for part in self.parts if not isinstance(part, dict | list)}

    def holds(self, value: Any) -> bool:
        """Return whether `value` stands anywhere in the reply."""
        return any(_same(part, value) for part in self.parts)

    def gave_list(self, value: Any) -> bool:
        """Return whether `value` is one of the reply's lists, or was made from one, item for item."""
        if not isinstance(value, list | tuple) or len(value) not in self.lengths:
            return False
        return all(str(item) in self.leaves for item in value if isinstance(item, str)) and (
            all(isinstance(item, dict | list | str) or _is_record(item) for item in value)
            or any(str(item).removesuffix(".0") in self.leaves or str(item) in self.leaves for item in value)
        )

    def keeps_its_schema(self) -> bool:
        """Return whether the request declared a schema, and the reply meets it."""
        schema = self.call.reply_schema
        return bool(schema and self.roots) and schema_violation(self.roots[0], schema) is None


class Shapes:
    """A case's replies, to set an exception against."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript

    @cached_property
    def _replies(self) -> dict[int, ReplyData]:
        calls = self.transcript.calls
        return {
            index: ReplyData.of(calls[index]) for index in self.transcript.replies if not calls[index].failure
        }

    def explain(self, error: BaseException) -> Diagnosis | None:
        """Return a diagnosis if the exception is about a value from a reply."""
        if not self._replies:
            return None
        trail = steps(error)
        where = site(trail[-1]) if trail else None
        failure, message = failure_of(error), said(error)
        found = []
        for index, reply in self._replies.items():
            if failure is None:
                named = _misread(error, message, where, reply)
            else:
                reason = validation_reason(failure.details, reply)
                named = ("invalid_fields", reason) if reason else None
            if named:
                found.append(Diagnosis(*named, reply.call.text or canonical(reply.roots), index))
        best = min(found, key=precedence, default=None)
        if best and best.call is not None and not self._replies[best.call].roots:
            return (
                self.transcript.worst(self.transcript.having([best.call], "truncated", "refusal", "not_json"))
                or best
            )
        return best


def validation_reason(details: list[Mapping[str, Any]], reply: ReplyData) -> str | None:
    """Return pydantic's errors in a sentence, when they are about this reply."""
    for detail in details[:10]:
        value, name = detail.get("input", UNKNOWN), (detail["loc"] or [None])[-1]
        if detail["type"] == "missing" and isinstance(value, dict):
            # The app may have added fields of its own.
            holders = [part for part in reply.objects if _within(part, value)]
        else:
            holders = [part for part in reply.objects if _same(part.get(name, UNKNOWN), value)]
            nested = not isinstance(name, str) or isinstance(value, dict | list | str)
            if not holders and nested and (reply.holds(value) or _same(reply.call.text.strip(), value)):
                return describe_errors(details, value)
        if holders:
            return describe_errors(details, holders[0])
    return None


def _misread(error: BaseException, message: str, where: Site | None, reply: ReplyData) -> Found:
    text = reply.call.text.strip()
    if isinstance(error, ValueError | KeyError) and text and repr(text[:80])[:-1] in message:
        return "invalid_fields", f"the reply is not of the form that the app reads ({message})"
    if not reply.roots:
        return None
    if type(error).__module__.startswith("jsonschema") and reply.holds(getattr(error, "instance", UNKNOWN)):
        return "invalid_fields", brief(str(getattr(error, "message", message)))
    if isinstance(error, KeyError) and error.args:
        return _missing_key(error.args[0], where, reply)
    if isinstance(error, IndexError) or "zip() argument" in message:
        return _wrong_count(message, where, reply)
    if isinstance(error, TypeError | AttributeError | ValueError) and not reply.keeps_its_schema():
        return _wrong_type(message, where, reply)
    return None


def _missing_key(key: Any, where: Site | None, reply: ReplyData) -> Found:
    if where is None or not isinstance(where.node, ast.Subscript):
        return None
    held, computed = where.value(where.node.value), not isinstance(where.node.slice, ast.Constant)
    if (
        reply.keeps_its_schema()
        and not computed
        and repr(key)[1:-1] not in canonical(reply.call.reply_schema)
    ):
        return None
    by_id = computed and (_ID.search(ast.unparse(where.node.slice)) or re.search(r"\d", str(key)))
    if held is UNKNOWN and _PARSES.search(ast.unparse(where.node.value)):  # as in json.loads(text)["name"]
        held = next((part for part in reply.objects if key not in part), UNKNOWN)
    if isinstance(held, dict) and reply.holds(held):
        return "id_mismatch" if by_id else "invalid_fields", present_against_expected(held, [key])
    if not computed or not isinstance(held, dict):
        return None
    shown = brief(repr(key), 60)
    fields = [name for part in reply.objects for name, value in part.items() if _same(value, key)]
    if fields:
        cause = "id_mismatch" if any(map(_ID.search, fields)) else "invalid_fields"
        return cause, f"the reply's {brief(fields[0], 60)} is {shown}, which the app does not know"
    if all(str(known) in reply.leaves for known in held) and (held or 0 in reply.lengths):
        return "id_mismatch", f"the reply has nothing for {shown}"
    return None


def _wrong_count(message: str, where: Site | None, reply: ReplyData) -> Found:
    sources: list[ast.expr] = []
    for node in ast.walk(where.node) if where else ():
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "zip" and "zip()" in message:
            sources += node.args
    if where and isinstance(where.node, ast.Subscript) and not sources:
        sources = [where.node.value]
    lengths = reply.lengths if "zip()" in message and not sources else []
    for source in sources:
        value = where.value(source) if where else UNKNOWN
        if reply.gave_list(value):
            lengths = [len(value)]
            break
        if value is UNKNOWN and ("zip()" in message or _PARSES.search(ast.unparse(source))):
            lengths = reply.lengths
    return ("count_mismatch", f"the reply lists {lengths[0]} ({message})") if lengths else None


def _wrong_type(message: str, where: Site | None, reply: ReplyData) -> Found:
    for value, spread in _operands(where, reply):
        name = "str(?:ing)?" if isinstance(value, str) else type(value).__name__
        if spread and isinstance(value, dict) and "argument" in message:
            return "invalid_fields", f"{message} (fields present: {listed(list(value))})"
        quoted = isinstance(value, str) and repr(value) in message
        if quoted or (not message.startswith("ValueError") and re.search(rf"\b{name}\b", message)):
            return "invalid_fields", f"the reply has {kind(value)}, {brief(canonical(value), 80)} ({message})"
    return None


def _operands(where: Site | None, reply: ReplyData) -> Iterator[tuple[Any, bool]]:
    """The reply's values that the failing expression worked on, and whether each was spread with `**`."""
    if where is None or isinstance(where.node, ast.Raise):
        return
    spread = {id(word.value) for word in getattr(where.node, "keywords", ()) if word.arg is None}
    stack = [where.node]
    while stack:
        node = stack.pop()
        value = where.value(node)
        if isinstance(node, ast.Call) and node is not where.node and _PARSES.search(ast.unparse(node.func)):
            yield from ((root, id(node) in spread) for root in reply.roots)
        elif value is UNKNOWN or (node is where.node and not isinstance(node, ast.Name | ast.Subscript)):
            if isinstance(node, ast.Subscript) and node is not where.node:
                yield from _looked_up(node, where, reply)
            else:
                stack.extend(ast.iter_child_nodes(node))
        elif not isinstance(node, ast.Constant) and reply.holds(value):
            by_chance = isinstance(value, int | float) and not isinstance(node, ast.Subscript)
            if not by_chance:
                yield value, id(node) in spread


def _looked_up(node: ast.Subscript, where: Site, reply: ReplyData) -> Iterator[tuple[Any, bool]]:
    """The value of `json.loads(text)["name"]`, which no variable holds."""
    key = where.value(node.slice)
    if isinstance(key, str) and _PARSES.search(ast.unparse(node.value)):
        yield from ((part[key], False) for part in reply.objects if key in part)


def _is_record(item: Any) -> bool:
    return not isinstance(item, int | float | None)


def _within(part: dict[str, Any], value: dict[Any, Any]) -> bool:
    return bool(part or not value) and all(
        _same(member, value.get(name, UNKNOWN)) for name, member in part.items()
    )


def _same(part: Any, value: Any) -> bool:
    try:
        return type(part) is type(value) and part is not UNKNOWN and bool(part == value)
    except (RecursionError, ValueError):  # too deep, or the app's container holds arrays
        return False
