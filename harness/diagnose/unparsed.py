"""Explains a failure to parse JSON, from the exception's own copy of the text."""

import ast
import json
import re
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from harness.diagnose.finding import Diagnosis, precedence, said
from harness.diagnose.frames import site, steps
from harness.diagnose.jsontext import begins_json, control_bytes, scan
from harness.diagnose.replies import WRAPPED, Wire, answer_text
from harness.errors import LAYER_OF

_READS_FILE = re.compile(r"\b(?:read_text|read_bytes|open|getenv)\(|\benviron\b|(?i:config|settings)")
_SENTENCE = re.compile(r"[^\W\d]+[,!]? [^\W\d]")


def pydantic_errors(error: BaseException) -> list[Mapping[str, Any]]:
    kind = type(error)
    if kind.__name__ == "ValidationError" and kind.__module__.startswith("pydantic"):
        return list(error.errors())  # type: ignore[attr-defined]
    return []


def failed_text(error: BaseException) -> str | None:
    """The text that a JSON parser refused, when `error` is such a refusal."""
    text = getattr(error, "doc", None) if type(error).__name__.endswith("JSONDecodeError") else None
    for detail in pydantic_errors(error)[:1]:
        if detail["type"] == "json_invalid":
            text = detail["input"]
    if isinstance(text, bytes | bytearray):
        return text.decode(errors="replace")
    return text if isinstance(text, str) else None


def holders(text: str, wire: Wire) -> list[int]:
    """The replies that `text` is, else those that the app may have cut it from."""
    text = text.strip()
    exact, partial = [], []
    for index in wire.replies:
        call = wire.calls[index]
        whole = answer_text(call).strip()
        if any(text == tool.arguments for tool in call.tool_calls):
            exact.append(index)
        elif text in (whole, call.text.strip()):
            if text or not call.tool_calls:
                exact.append(index)
        elif whole and (text in whole or text in " ".join(whole.split())):
            partial.append(index)
    standing = set(wire.standing)
    if not text:  # every failed attempt has this text, the ones that were made up for too
        return [i for i in exact if i in standing] or [i for i in partial if i in standing]
    return [i for i in exact if i in standing] or exact or partial


def unparsed(text: str, error: BaseException, wire: Wire) -> Diagnosis | None:
    matches = holders(text, wire)
    is_reply = bool(text) and any(wire.calls[index].text.strip() == text.strip() for index in matches)
    if not is_reply and (_from_tool(text, wire) or _from_file(error)):
        return None
    if matches:
        found = [named for index in matches if (named := _in_reply(text, error, index, wire))]
        return min(found, key=precedence, default=None)

    # The text is not on the wire. It counts as a model's only with a sign that it is one.
    cause, reason = _in_text(text)
    marked = "\x1b[" in text or (cause == "code_fence") or text.lstrip().startswith("```")
    if not marked and not wire.replies:
        marked = (
            (begins_json(text) and scan(text).unfinished)
            or (cause == "surrounding_text" and _SENTENCE.match(text.lstrip()) is not None)
            or _runs_programs(error)
        )
    return Diagnosis(cause, f"{reason} ({_symptom(error)})", text) if cause and marked else None


def _in_reply(text: str, error: BaseException, index: int, wire: Wire) -> Diagnosis | None:
    call, problem = wire.calls[index], wire.problems[index]
    cause: str | None
    if problem and LAYER_OF[problem.cause] in ("provider", "transport", "model"):
        cause, reason = problem.cause, problem.reason
    elif any(text.strip() == tool.arguments for tool in call.tool_calls):
        cause, reason = _in_text(text)
    else:
        cause, reason = _in_text(answer_text(call))
    return Diagnosis(cause, f"{reason} ({_symptom(error)})", text or call.text, index) if cause else None


def _in_text(text: str) -> tuple[str | None, str]:
    if where := control_bytes(text):
        return "control_bytes", f"the text holds {where}"
    if not text.strip():
        return "empty", "the reply is empty"
    found = scan(text)
    if not found.whole:
        return "not_json", found.flaw or "the reply holds no JSON"
    return found.wrapping, WRAPPED.get(found.wrapping or "", "")


def _symptom(error: BaseException) -> str:
    return next((str(detail["msg"]) for detail in pydantic_errors(error)), None) or said(error)


def _from_tool(text: str, wire: Wire) -> bool:
    body = text.strip().encode(errors="replace")
    return any(call.provider is None and call.exchange.body.strip() == body for call in wire.calls)


def _from_file(error: BaseException) -> bool:
    for step in steps(error):
        frame = step.tb_frame
        if frame.f_code is json.load.__code__ and isinstance(getattr(frame.f_locals["fp"], "name", 0), str):
            return True
    caller = _caller(error)
    where = site(caller) if caller else None
    return where is not None and _READS_FILE.search(ast.unparse(where.node)) is not None


def _runs_programs(error: BaseException) -> bool:
    caller = _caller(error)
    if caller is None:
        return False
    return "subprocess" in caller.tb_frame.f_globals or "subprocess" in caller.tb_frame.f_locals


def _caller(error: BaseException) -> TracebackType | None:
    """Where the parser was called."""
    for step in reversed(steps(error)):
        if step.tb_frame.f_globals.get("__name__", "").partition(".")[0] not in ("json", "pydantic"):
            return step
    return None
