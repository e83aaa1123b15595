"""Finds the outermost JSON values in a text, in linear time."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_OPENER = re.compile(r"[\[{]")
_BRACKET = re.compile(r"[\[\]{}]")
_BRACKET_OR_STRING = re.compile(r'[\[\]{}]|"(?:[^"\\]++|\\.)*+"?', re.S)
_LIKE_JSON = re.compile(
    r"""(?:\[\s*+)*+ (?: \{\s*+(?:["'}]|\Z) | ["'\]] | \Z
        | (?:-?\d[\d.]*+(?:[eE][+-]?\d+)?|true|false|null|NaN|-?Infinity) \s*+(?:[,\]]|\Z) )""",
    re.X,
)
_LIKE_OBJECT = re.compile(r"(?:\[\s*+)*+\{")
_INTERVAL = re.compile(r"\[[-\d.]++, ?[-\w.∞]++\)")
_FOOTNOTE = re.compile(r"\[(?:\d+| )\]")
_PLACEHOLDER = re.compile(r"[:\[,]\s*+(?:<[^<>]*+>|\.\.\.|…|(?:str|string|int|float|number|bool|boolean)\b)")
_CONTINUES = re.compile(r'\s*+(?:[\]}]|,\s*+"[^"\n]*+"\s*+:)')
_FENCE_OPENS = re.compile(r"(?:```|~~~)[\w-]*+\s*+\Z")
_ONE_FENCE = re.compile(r"```(?:[\w-]*+[ \t\r]*+\n|json\b)(.*)```", re.S)
_BEGINS = re.compile(
    r"""```(?i:json)\b | (?:```\s*+)? (?:
          (?:\[\s*+)*+ \{\s*+(?:"|\Z)
        | (?:\[\s*+)++ (?: "(?:[^"\\]++|\\.)*+ (?:\\?\Z|"\s*+(?:,|\Z|\]\s*+```))
                         | [-\d.,\s]*+ (?:\Z|\]\s*+```|\],\s*+\[[-\d.\s]++,) ) )""",
    re.X | re.S,
)
_canonical = json.JSONEncoder(sort_keys=True, ensure_ascii=False, default=repr).encode


@dataclass(frozen=True, slots=True)
class Candidate:
    """A whole JSON value in a text, with what is round it."""

    source: str
    value: Any
    wrapping: Literal["code_fence", "surrounding_text"] | None


@dataclass(frozen=True, slots=True)
class Scan:
    """The JSON that a text holds."""

    candidates: tuple[Candidate, ...] = ()
    flaw: str | None = None  # JSON that is there and cannot be read, so that the rest is in doubt
    unfinished: bool = False

    @property
    def whole(self) -> bool:
        return bool(self.candidates) and self.flaw is None

    @property
    def wrapping(self) -> str | None:
        return min((found.wrapping for found in self.candidates if found.wrapping), default=None)


def control_bytes(text: str) -> str | None:
    """Return where the text holds a byte that is no part of writing, such as a terminal escape."""
    found = _CONTROL.search(text)
    if found is None:
        return None
    return f"control byte 0x{ord(found[0]):02x} at character {found.start()}"


def begins_json(text: str) -> bool:
    """Return whether the text opens as JSON does, and a citation or a Markdown link does not."""
    return _BEGINS.match(text.lstrip()) is not None


@lru_cache(maxsize=32)
def scan(text: str) -> Scan:
    """Return the JSON values in a text. The values are shared between callers: read them only."""
    text = text.strip()
    if bare := _load(text, None):
        return Scan((bare,))
    if (fence := _ONE_FENCE.fullmatch(text)) and (fenced := _load(fence[1], "code_fence")):
        return Scan((fenced,))
    # Drafts in a reasoning block are not the answer.
    if text.startswith("<think>"):
        text = "</think>\n" + text.partition("</think>")[2]
    return _scan_prose(text)


def json_value(text: str) -> Any:
    """Return the object, list or string that the whole text is, else None."""
    found = _load(text, None) if text.lstrip().startswith(("{", "[", '"')) else None
    return found.value if found else None


def nodes(value: Any) -> Iterator[Any]:
    """Yield a JSON value and everything in it."""
    stack = [value]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, dict):
            stack.extend(reversed(node.values()))
        elif isinstance(node, list):
            stack.extend(reversed(node))


def canonical(value: Any) -> str:
    """Return a value as JSON with sorted keys, to compare by."""
    try:
        return _canonical(value)
    except RecursionError:
        return "(nested too deeply)"


def _load(source: str, wrapping: Literal["code_fence", "surrounding_text"] | None) -> Candidate | None:
    try:
        return Candidate(source, json.loads(source), wrapping)
    except (ValueError, RecursionError):
        return None


def _scan_prose(text: str) -> Scan:
    candidates: list[Candidate] = []
    end = 0
    while opener := _OPENER.search(text, end):
        start = opener.start()
        if interval := _INTERVAL.match(text, start):
            end = interval.end()
            continue
        like_json = _LIKE_JSON.match(text, start) is not None
        closed = _close(text, start, _BRACKET_OR_STRING if like_json else _BRACKET)
        if closed is None:
            if like_json or _OPENER.search(text, start + 1):
                return Scan(tuple(candidates), "the JSON is unfinished: a bracket never closes", True)
            break
        end = closed
        source, before, after = text[start:end], text[max(0, start - 40) : start], text[end : end + 40]
        if not like_json or _is_prose(source, before, after):
            continue
        fenced = _FENCE_OPENS.search(before) is not None
        candidate = _load(source, "code_fence" if fenced else "surrounding_text")
        if candidate is None:
            meant = fenced or start == 0 or _LIKE_OBJECT.match(source)
            if meant and not _PLACEHOLDER.search(source):
                return Scan(tuple(candidates), f"the JSON is malformed: {_symptom(source)}")
        elif _CONTINUES.match(text, end):
            return Scan(tuple(candidates), "the JSON is malformed: it goes on after its closing bracket")
        else:
            candidates.append(candidate)
    return Scan(tuple(candidates))


def _close(text: str, start: int, tokens: re.Pattern[str]) -> int | None:
    depth = 0
    for token in tokens.finditer(text, start):
        first = text[token.start()]
        if first in "[{":
            depth += 1
        elif first != '"':
            depth -= 1
            if depth == 0:
                return token.end()
    return None


def _is_prose(source: str, before: str, after: str) -> bool:
    """A link's text, a subscript, a footnote or a check box."""
    if _LIKE_OBJECT.match(source) or _FENCE_OPENS.search(before):
        return False
    if after.startswith("(") or before[-1:].isalnum():
        return True
    if not _FOOTNOTE.fullmatch(source):
        return False
    introduced = before.rstrip(" ")[-1:] in ("", "\n", ":")
    return not (introduced and after.partition("\n")[0].strip() in ("", "."))


def _symptom(source: str) -> str:
    try:
        json.loads(source)
    except ValueError as error:
        return str(error)
    except RecursionError:
        pass
    return "it is nested too deeply"
