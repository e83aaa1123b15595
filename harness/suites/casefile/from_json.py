"""Read JSON Lines and JSON. Each case is decoded by itself, so that a mistake in it has a line."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from harness.suites.casefile.raw import (
    MAX_CASES,
    MAX_DEPTH,
    TEXT_COLUMNS,
    TOO_DEEP,
    TOO_MANY,
    Mistake,
    RawCase,
    folded,
    quoted,
)

_NEXT_TOKEN = re.compile(r"[^\s,:]")
_SYNTAX_ONLY = json.JSONDecoder(parse_int=str)  # a number that is too long is told with its case


def read_json_lines(text: str) -> Iterator[RawCase]:
    """Yield a case for each line that is not blank."""
    sources = [source.lstrip() for source in text.split("\n")]
    if len(sources) - sources.count("") > MAX_CASES:
        raise Mistake(TOO_MANY)
    for line, source in enumerate(sources, 1):
        if source.startswith("["):
            raise Mistake("this is a list. Write one case a line, or name the file .json.", line)
        if source:
            yield _case(source, line)


def read_json(text: str) -> Iterator[RawCase]:
    """Yield the cases of a list, or of an object whose `cases` is one."""
    if not text.strip(" \t\n"):
        return
    try:
        # Keeps nothing but a list of cases, so a file with too many is refused in little memory.
        cases = json.loads(text, parse_int=str, object_hook=lambda fields: fields.get("cases"))
    except json.JSONDecodeError as error:
        fix = "Mend it; JSON has no comments, trailing commas or single quotes."
        if error.msg == "Extra data":
            fix = "Put all the cases in one list, or, for one a line, name the file .jsonl."
        raise Mistake(f"{_invalid(error)} {fix}", error.lineno) from None
    except RecursionError:
        raise Mistake(TOO_DEEP) from None
    if isinstance(cases, list) and len(cases) > MAX_CASES:
        raise Mistake(TOO_MANY)
    line, counted = 1, 0
    for start, end in _members(text, _find_list(text)):
        line += text.count("\n", counted, start)
        counted = start
        yield _case(text[start:end], line)


def _members(text: str, opening: int) -> Iterator[tuple[int, int]]:
    """Yield where each key and value starts and ends, in the valid list or object at `opening`."""
    end = opening + 1
    while (token := _NEXT_TOKEN.search(text, end)) and token[0] not in "]}":
        _, end = _SYNTAX_ONLY.raw_decode(text, token.start())
        yield token.start(), end


def _find_list(text: str) -> int:
    opening = len(text) - len(text.lstrip())
    if text[opening] == "[":
        return opening
    members = list(_members(text, opening)) if text[opening] == "{" else []
    lists = [
        value
        for (start, end), (value, _) in zip(members[::2], members[1::2], strict=True)
        if folded(json.loads(text[start:end])) == "cases" and text[value] == "["
    ]
    if not lists:
        raise Mistake(
            "there is no list of cases. Put them in [ ], alone or under the key 'cases', or, for one a line, "
            "name the file .jsonl."
        )
    if len(lists) > 1:
        raise Mistake("the key 'cases' is given twice. Keep one.", text.count("\n", 0, lists[1]) + 1)
    return lists[0]


def _case(source: str, line: int) -> RawCase:
    try:
        fields = _STRICT.decode(source)
        if "\\ud" in source.lower():
            json.dumps(fields, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise Mistake(f"{_invalid(error)} Write each case as one JSON object on one line.", line) from None
    except RecursionError:
        raise Mistake(TOO_DEEP, line) from None
    except UnicodeEncodeError:
        raise Mistake("a \\u escape is half of a character. Complete it or remove it.", line) from None
    except ValueError:
        raise Mistake("a number has too many digits. Put it in quotes.", line) from None
    except Mistake as mistake:
        raise Mistake(str(mistake), line) from None
    if source.count("[") + source.count("{") > MAX_DEPTH and _depth(fields) > MAX_DEPTH:
        raise Mistake(TOO_DEEP, line)
    for name, value in fields.items() if isinstance(fields, dict) else ():
        if folded(name) in TEXT_COLUMNS and float in map(type, value if type(value) is list else [value]):
            fields[name] = json.loads(source, parse_float=str)[name]  # an id or tag of 1.10 is not 1.1
    return RawCase(line, fields)


def _invalid(error: json.JSONDecodeError) -> str:
    return f"this is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})."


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
        raise Mistake(f"the key {quoted(key)} is given twice. Keep one.")
    return fields


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise Mistake(f"{quoted(text)} is not a finite number. Write null, or put it in quotes.")
    return number


_STRICT = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_finite, parse_constant=_finite)
