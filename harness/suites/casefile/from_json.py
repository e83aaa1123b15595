"""Records from JSON Lines and JSON. Cases are decoded one at a time, so that each knows its line."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from harness.suites.casefile.records import (
    MAX_CASES,
    MAX_DEPTH,
    TEXT_COLUMNS,
    Problem,
    Record,
    folded,
    quoted,
    too_deep,
    too_many_cases,
)

_SPACE = re.compile(r"[ \t\n]*")
_FILLED_LINE = re.compile(r"\S.*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def json_lines_records(text: str) -> Iterator[Record]:
    if text.count("\n") >= MAX_CASES and sum(1 for _ in _FILLED_LINE.finditer(text)) > MAX_CASES:
        raise too_many_cases()
    line, counted = 1, 0
    for match in _FILLED_LINE.finditer(text):
        line += text.count("\n", counted, match.start())
        counted = match.start()
        if match[0].startswith("["):
            raise Problem("this is a list. Write one case a line, or name the file .json.", line)
        reader = _Reader(match[0], line, "Write each case as one JSON object on one line.")
        yield reader.record()
        reader.finish("Write one case a line, with no comma after it.")


def json_records(text: str) -> Iterator[Record]:
    """A list of cases, or an object whose `cases` is one."""
    if text.count("{") > MAX_CASES and _count_cases(text) > MAX_CASES:
        raise too_many_cases()
    reader = _Reader(text, 1, "Mend it; JSON has no comments, trailing commas or single quotes.")
    if reader.take("{"):
        yield from _wrapped_records(reader)
    elif reader.take("["):
        yield from (reader.record() for _ in reader.items("]"))
    elif reader.peek():
        raise reader.invalid("Expecting a list of cases")
    reader.finish("Put all the cases in one list.")


def _count_cases(text: str) -> int:
    """Many times quicker than reading them, as it checks nothing and keeps nothing but a `cases` list."""
    try:
        cases = json.loads(text, object_hook=lambda fields: fields.get("cases"))
    except (ValueError, RecursionError):
        return 0  # the reader will name the line
    return len(cases) if isinstance(cases, list) else 0


def _wrapped_records(reader: "_Reader") -> Iterator[Record]:
    found = False
    for _ in reader.items("}"):
        key = reader.record().fields
        if not isinstance(key, str) or not reader.take(":"):
            raise reader.invalid("Expecting a key and ':'")
        if folded(key) != "cases" or not reader.take("["):
            reader.record()
        elif found:
            raise Problem("the key 'cases' is given twice. Keep one.", reader.line)
        else:
            found = True
            yield from (reader.record() for _ in reader.items("]"))
    if not found:
        raise Problem("there is no list of cases. Put them in [ ], or, for one a line, name the file .jsonl.")


class _Reader:
    def __init__(self, text: str, line: int, fix: str) -> None:
        self.line = line
        self._text = text
        self._fix = fix
        self._at = 0

    def peek(self) -> str:
        if space := _SPACE.match(self._text, self._at):
            self._move(space.end())
        return self._text[self._at : self._at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def items(self, closing: str) -> Iterator[None]:
        """Stop at each item of a list or object, for the caller to read it."""
        if self.take(closing):
            return
        yield
        while self.take(","):
            yield
        if not self.take(closing):
            raise self.invalid(f"Expecting ',' or '{closing}'")

    def record(self) -> Record:
        self.peek()
        start, line = self._at, self.line
        try:
            value, end = _DECODER.raw_decode(self._text, start)
            source = self._text[start:end]
            if source.count("[") + source.count("{") > MAX_DEPTH and _depth(value) > MAX_DEPTH:
                raise too_deep(line)
            if _SURROGATE_ESCAPE.search(source):
                json.dumps(value, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            self._move(error.pos)
            raise self.invalid(f"{error.msg.removesuffix(' at')} at column {error.colno}") from None
        except RecursionError:
            raise too_deep(line) from None
        except UnicodeEncodeError:
            raise Problem("a \\u escape is half of a character. Complete it or remove it.", line) from None
        except ValueError:
            raise Problem("a number has too many digits. Put it in quotes.", line) from None
        except Problem as problem:
            raise Problem(problem.message, line) from None
        self._move(end)
        if isinstance(value, dict):
            _keep_labels_as_written(value, source)
        return Record(line, value)

    def finish(self, fix: str) -> None:
        if self.peek():
            rest = self._text[self._at : self._at + 20]
            raise Problem(f"{quoted(rest)} follows the end of the JSON. {fix}", self.line)

    def invalid(self, symptom: str) -> Problem:
        return Problem(f"this is not valid JSON ({symptom}). {self._fix}", self.line)

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to


def _keep_labels_as_written(fields: dict[str, Any], source: str) -> None:
    """An id or tag of 1.10 is not 1.1."""
    written = None
    for name, value in fields.items():
        kinds = map(type, value) if type(value) is list else (type(value),)
        if float in kinds and folded(name) in TEXT_COLUMNS:
            written = written or json.loads(source, parse_float=str)
            fields[name] = written[name]


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Problem(f"the key {quoted(key)} is given twice. Keep one.")
    return fields


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise Problem(f"{quoted(text)} is not a finite number. Write null, or put it in quotes.")
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_finite, parse_constant=_finite)
