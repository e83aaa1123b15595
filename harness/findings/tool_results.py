"""Reads one tool result: is it an error, empty, or cut short?"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from harness.diagnose.diagnosis import brief
from harness.diagnose.envelopes import ResultPart, tool_replies, unwrap
from harness.diagnose.jsontext import begins_json, json_value, nodes, scan
from harness.findings.thresholds import Thresholds
from harness.loading import pattern_on_use
from harness.models import Call, ToolCall

_ERROR = pattern_on_use(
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
_INVALID = pattern_on_use(
    r"validation ?error|invalid (?:tool )?(?:arguments?|param(?:eter)?s?|input)\b|-32602"
    r"|is a required property|is not of type|unexpected keyword argument|missing (?:\d+ )?required",
    re.I,
)
_NOTHING = pattern_on_use(
    r"(?:no|0|zero) (?:\w+ ){0,2}(?:results?|match(?:es)?|rows|records|hits|found)\b|not(?:hing)? found\b",
    re.I,
)
_AMOUNT = r"\d[\d,]*+\ (?:more\ )?(?:char(?:acter)?s|bytes|lines|tokens)"
_SUBJECT = r"(?:(?:tool\ )?(?:output|results?|content|response|text|log|file|line|message)\ (?:was\ |is\ )?)"
_MARKER = pattern_on_use(
    rf"""[\[<][.…\ ]{{0,6}} (?: {_SUBJECT}?truncated\b[^\]>\n]{{0,80}}
                             | {_AMOUNT}\ (?:truncated|omitted)[.…\ ]{{0,6}} ) [\]>]
      | (?:\.\.\.|…|^)\ ?\(?
        (?: {_SUBJECT}?truncated(?:\ (?:to|at|after)\b[^\n]{{0,40}}|[,:]?\ {_AMOUNT})?
          | {_AMOUNT}\ (?:truncated|omitted) ) \)?[.…\ ]{{0,6}}$
      | \({_SUBJECT}?truncated\)\s*+\Z
      | (?:\.\.\.|…)\ ?[\[(]\d[\d,]*+\ more\ (?:char(?:acter)?s|bytes)[\])]\s*+\Z""",
    re.X | re.I | re.M,
)
_NUMBERED = pattern_on_use(r" *\d+ \|")  # a line of a file, as Cline lists it
_LONG_LINE = "[line truncated]"
PAGING = re.compile(r"offset|cursor|page|start|range|chunk|token", re.I)
_SHORTEST_PREFIX = 32  # a shorter result may open a reply by chance


def _reads_as_error(part: ResultPart) -> bool:
    if part.quoted and not _INVALID.search(part.text[:2000].lstrip().partition("\n")[0]):
        return False  # a log may well open with an error
    value = json_value(part.text)
    if isinstance(value, dict):
        flagged = value.get("isError") is True or value.get("is_error") is True
        return flagged or (bool(value.get("error")) and value.keys() <= _ERROR_FIELDS)
    return _ERROR.match(part.text.strip()[:2000]) is not None


def errors_in(use: ToolCall) -> list[ResultPart]:
    """Return the parts of a tool's result that are flagged as errors, or read as such."""
    return [part for part in unwrap(use.result or "") if use.is_error or part.failed or _reads_as_error(part)]


def rejects_arguments(error: ResultPart) -> bool:
    """Return whether an error says that the tool's arguments were invalid."""
    return _INVALID.search(error.text[:2000]) is not None


def is_empty(result: str, *, or_blank: bool) -> bool:
    """Return whether a tool's result says that there were no matches or, with `or_blank`, says nothing."""
    empty: dict[bool, bool] = {}  # MCP may tell a result twice, and either telling will do
    for part in unwrap(result):
        text = part.text.strip()
        nothing = _found_nothing(text) or (or_blank and text in ("", "{}", "null", "None"))
        empty[part.structured] = empty.get(part.structured, True) and nothing
    return any(empty.values())


def _found_nothing(text: str) -> bool:
    value = json_value(text)
    if isinstance(value, dict):
        inner = [member for member in value.values() if isinstance(member, list | dict)]
        return bool(inner) and not any(inner)
    return value == [] or (len(text) < 200 and _NOTHING.match(text) is not None)


class Bodies:
    """The replies to a case's calls that are not model calls."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(tool_replies(self._calls))

    def starting_with(self, text: str) -> str | None:
        """Return the shortest reply that starts with `text`, if any does."""
        at = bisect_left(self._sorted, text)
        return next((body for body in self._sorted[at : at + 1] if body.startswith(text)), None)


def cut(use: ToolCall, bodies: Bodies, thresholds: Thresholds) -> str | None:
    """Return the sign that a result was cut short, if it shows one."""
    signs = (_cut(part, use.arguments, bodies, thresholds) for part in unwrap(use.result or ""))
    return next(filter(None, signs), None)


def _cut(part: ResultPart, arguments: Any, bodies: Bodies, thresholds: Thresholds) -> str | None:
    text = part.text
    if mark := _marker(part):
        return f"carries the marker {brief(mark, 100)!r}"
    kept = text.removesuffix("...").removesuffix("…")
    if _asked_for_part(arguments, len(kept)):
        return None
    body = bodies.starting_with(kept.strip()) if len(kept) >= _SHORTEST_PREFIX else None
    if body is not None:
        lost = body[len(kept.strip()) :]
        first_line = "\n" not in kept.strip() and (lost[:1] in ("\r", "\n") or kept.rstrip().endswith("."))
        if len(lost) >= thresholds.lost_characters and not first_line:
            return f"is the first {len(kept)} of the {len(body)} characters in the tool's reply"
        return None
    if part.quoted and (text.endswith("\n") or _NUMBERED.match(text)):
        return None  # whole lines, as from `head`
    if begins_json(text) and len(text.strip()) > 1 and scan(text).unfinished:
        return f"is JSON that breaks off after {len(text)} characters"
    if not kept or kept[-1] in "\n.!?" or json_value(text) is not None:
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


def _marker(part: ResultPart) -> str | None:
    lowered = part.text.lower()
    if not any(word in lowered for word in ("truncated", "omitted", " more ")):
        return None
    marks = (mark for mark in _MARKER.finditer(part.text) if not part.quoted or _is_the_readers(mark))
    return next((mark[0] for mark in marks), None)


def _is_the_readers(mark: re.Match[str]) -> bool:
    """Whether a marker was put into a file's text, and is not something that the file says."""
    before, after = mark.string[: mark.start()], mark.string[mark.end() :]
    line_before, line_after = before.rpartition("\n")[2], after.partition("\n")[0]
    if mark[0] == _LONG_LINE:
        return not line_after
    if _NUMBERED.match(line_before):
        return False
    stands_alone = not (line_before + line_after).strip(".… ")
    return not after.strip() or (stands_alone and any(map(str.isdigit, mark[0])))


def _asked_for_part(arguments: Any, length: int) -> bool:
    if not isinstance(arguments, dict):
        return False
    paged = any(PAGING.fullmatch(name) for name in arguments)
    return paged or any(type(node) is int and node == length for node in nodes(arguments))
