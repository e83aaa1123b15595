"""Reads one tool result: is it an error, empty, or cut short?"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from harness.diagnose.finding import brief
from harness.diagnose.jsontext import begins_json, nodes, scan
from harness.diagnose.thresholds import Thresholds
from harness.models import Call, ToolCall

_ERROR = re.compile(
    r"""(?:[\w.]{0,80}(?:Error|Exception)|error|(?i:tool\ error|mcp\ error\ -?\d+))(?::|\(['"])
      | (?:ERROR|FATAL):[^\n]*+\Z  # with more lines, it is a log
      | (?i:error\ (?:executing|calling|invoking|running|while)\b|an\ error\ occurred\ (?:while|when|\()
          | unknown\ tool\b|tool\ (?:call|execution)\ failed|<tool_use_error>|input\ validation\ error)
      | Traceback\ \(most\ recent\ call\ last\) | \d+\ validation\ errors?\b""",
    re.X,
)
_ERROR_FIELDS = {
    "error",
    "message",
    "code",
    "status",
    "status_code",
    "detail",
    "details",
    "type",
    "ok",
    "success",
}
_INVALID = re.compile(
    r"validation ?error|invalid (?:tool )?(?:arguments?|param(?:eter)?s?)\b|-32602|is a required property"
    r"|is not of type|unexpected keyword argument|missing (?:\d+ )?required",
    re.I,
)
_NOTHING = re.compile(
    r"(?:no|0|zero) (?:\w+ ){0,2}(?:results?|match(?:es)?|rows|records|hits|found)\b|not(?:hing)? found\b",
    re.I,
)
_AMOUNT = r"\d[\d,]*+\ (?:more\ )?(?:char(?:acter)?s|bytes|lines|tokens)"
_SUBJECT = r"(?:(?:tool\ )?(?:output|results?|content|response|text|log|file|message)\ (?:was\ |is\ )?)"
_MARKER = re.compile(
    rf"""[\[<][.…\ ]{{0,6}} (?: {_SUBJECT}?truncated\b[^\]>\n]{{0,80}}
                             | {_AMOUNT}\ (?:truncated|omitted)[.…\ ]{{0,6}} ) [\]>]
      | (?:\.\.\.|…|^)\ ?\(?
        (?: {_SUBJECT}?truncated(?:\ (?:to|at|after)\b[^\n]{{0,40}}|[,:]?\ {_AMOUNT})?
          | {_AMOUNT}\ (?:truncated|omitted) ) \)?[.…\ ]{{0,6}}$
      | \({_SUBJECT}?truncated\)\s*+\Z
      | (?:\.\.\.|…)\ ?[\[(]\d[\d,]*+\ more\ (?:char(?:acter)?s|bytes)[\])]\s*+\Z""",
    re.X | re.I | re.M,
)
PAGING = re.compile(r"offset|cursor|page|start|range|chunk|token", re.I)
_SHORTEST_PREFIX = 32  # a shorter result may open a reply by chance


def content(result: str) -> str:
    """Return a tool result's own text. Gemini and Bedrock carry a tool's text inside an object."""
    value = _json(result)
    if isinstance(value, dict) and len(value) == 1:
        [(name, inner)] = value.items()
        if name in ("result", "output", "content", "return_value") and isinstance(inner, str):
            return inner
    return value if isinstance(value, str) else result


def _reads_as_error(result: str) -> bool:
    value = _json(result)
    if isinstance(value, dict):
        flagged = value.get("isError") is True or value.get("is_error") is True
        return flagged or (bool(value.get("error")) and value.keys() <= _ERROR_FIELDS)
    return _ERROR.match(result.strip()[:2000]) is not None


def is_error(use: ToolCall) -> bool:
    """Return whether a tool's result is flagged as an error, or reads as one."""
    return use.is_error or _reads_as_error(content(use.result or ""))


def rejects_arguments(use: ToolCall) -> bool:
    """Return whether a tool's result says that its arguments were invalid."""
    return is_error(use) and _INVALID.search((use.result or "")[:2000]) is not None


def found_nothing(result: str) -> bool:
    """Return whether a tool's result says that there were no matches."""
    text = content(result).strip()
    value = _json(text)
    if isinstance(value, dict):
        inner = [member for member in value.values() if isinstance(member, list | dict)]
        return bool(inner) and not any(inner)
    return value == [] or (len(text) < 200 and _NOTHING.match(text) is not None)


def is_blank(result: str) -> bool:
    """Return whether a tool's result is empty."""
    return content(result).strip() in ("", "{}", "null", "None")


class Bodies:
    """The replies to a case's HTTP calls that are not model calls."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls

    @cached_property
    def _sorted(self) -> list[str]:
        plain = [call for call in self._calls if call.provider is None]
        return sorted({call.response.body.decode(errors="replace").strip() for call in plain})

    def starting_with(self, text: str) -> str | None:
        """Return the shortest reply that starts with `text`, if any does."""
        at = bisect_left(self._sorted, text)
        return next((body for body in self._sorted[at : at + 1] if body.startswith(text)), None)


def cut(use: ToolCall, bodies: Bodies, thresholds: Thresholds) -> str | None:
    """Return the sign that a result was cut short, if it shows one."""
    text = content(use.result or "")
    lowered = text.lower()
    if any(word in lowered for word in ("truncated", "omitted", " more ")) and (mark := _MARKER.search(text)):
        return f"carries the marker {brief(mark[0], 100)!r}"
    kept = text.removesuffix("...").removesuffix("…")
    if _asked_for_part(use.arguments, len(kept)):
        return None
    body = bodies.starting_with(kept.strip()) if len(kept) >= _SHORTEST_PREFIX else None
    if body is not None:
        lost = body[len(kept.strip()) :]
        first_line = "\n" not in kept.strip() and (lost[:1] in ("\r", "\n") or kept.rstrip().endswith("."))
        if len(lost) >= thresholds.lost_characters and not first_line:
            return f"is the first {len(kept)} of the {len(body)} characters in the tool's HTTP reply"
        return None
    if begins_json(text) and len(text.strip()) > 1 and scan(text).unfinished:
        return f"is JSON that breaks off after {len(text)} characters"
    if not kept or kept[-1] in "\n.!?" or _json(text) is not None:
        return None
    sizes = (
        (len(kept), "characters"),
        (len(text), "characters"),
        (len(kept.encode(errors="replace")), "bytes"),
    )
    for size, unit in sizes:
        power_of_two = size >= thresholds.round_length and size.bit_count() == 1
        if size % thresholds.round_length == 0 or power_of_two:
            return f"stops mid-line at exactly {size} {unit}: {text[-40:]!r}"
    return None


def _asked_for_part(arguments: Any, length: int) -> bool:
    if not isinstance(arguments, dict):
        return False
    paged = any(PAGING.fullmatch(name) for name in arguments)
    return paged or any(type(node) is int and node == length for node in nodes(arguments))


def _json(text: str) -> Any:
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    found = scan(text)
    return found.candidates[0].value if found.whole and not found.wrapping else None
