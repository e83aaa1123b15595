"""Records from YAML, built from the parser's events.

PyYAML's own loader follows YAML 1.1 (`no` is false, `007` is 7), keeps the last of two equal keys,
and bounds neither nesting nor aliases.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from harness.suites.casefile.records import (
    MAX_BYTES,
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

_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_FIRST_DASH = re.compile(r"^(?:cases:\n( +))?- ", re.MULTILINE)
_PLAIN_TAGS = {None, "!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map"}
_VALUE_BYTES = 32  # what a value is taken to weigh beyond its text, against MAX_BYTES


class _Node(NamedTuple):
    value: Any
    written: Any  # the same, with numbers and booleans as text, for an id or tags
    weight: int
    height: int


def yaml_records(text: str) -> Iterator[Record]:
    """Each document is a list of cases, or a mapping whose `cases` is one."""
    if (dash := _FIRST_DASH.search(text)) and text.count(f"\n{dash[1] or ''}- ", dash.end()) >= MAX_CASES:
        raise too_many_cases()
    try:
        yield from _Reader(text).records()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        symptom = " ".join(filter(None, (error.problem, error.context)))
        fix = "Indent with spaces, and quote text that holds ': ' or starts with punctuation."
        if ":\xa0" in text:
            fix = "Replace each no-break space (U+00A0) after a colon with a plain space."
        if "nesting depth" in symptom:  # libyaml reads ahead, and can meet its own limit before ours
            raise too_deep(line) from None
        raise Problem(f"this is not valid YAML ({symptom}). {fix}", line) from None
    except UnicodeDecodeError:
        raise Problem("a tag holds a bad % escape. Put text that starts with ! in quotes.") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        fix = "Remove it, or write it as an escape in double quotes."
        raise Problem(f"YAML does not allow the character U+{error.character:04X}. {fix}", line) from None


class _Reader:
    def __init__(self, text: str) -> None:
        self._events = yaml.parse(text, Loader=yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader)
        self._anchors: dict[str, _Node] = {}
        self._repeated = 0

    def records(self) -> Iterator[Record]:
        for event in self._events:
            if isinstance(event, yaml.SequenceStartEvent):
                yield from self._cases()
            elif isinstance(event, yaml.MappingStartEvent):
                yield from self._wrapped_cases(event)
            elif isinstance(event, yaml.NodeEvent) and self._node(event, 0).value is not None:
                raise _no_list(event)

    def _wrapped_cases(self, start: Any) -> Iterator[Record]:
        found = False
        for event in self._until(yaml.MappingEndEvent):
            key, value = self._key(event), next(self._events)
            if folded(key) != "cases" or not isinstance(value, yaml.SequenceStartEvent):
                self._node(value, 0)  # it may define anchors
            elif found:
                raise Problem("the key 'cases' is given twice. Keep one.", _line(event))
            else:
                found = True
                yield from self._cases()
        if not found:
            raise _no_list(start)

    def _cases(self) -> Iterator[Record]:
        for event in self._until(yaml.SequenceEndEvent):
            node = self._node(event, 0)
            fields = node.value
            if isinstance(fields, dict):
                fields = fields | {key: node.written[key] for key in fields if folded(key) in TEXT_COLUMNS}
            if self._anchors:  # a suite that changes one case's input must not change another's
                fields = json.loads(json.dumps(fields))
            yield Record(_line(event), fields)

    def _until(self, end: type[yaml.Event]) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _node(self, event: Any, depth: int) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in _PLAIN_TAGS:
            raise Problem(f"the tag {quoted(event.tag)} is not plain data. Remove it.", _line(event))
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
            node = _Node(value, None if value is None else event.value, _VALUE_BYTES + len(event.value), 0)
        elif depth >= MAX_DEPTH:
            raise too_deep(_line(event))
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [self._node(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
            node = _parent([item.value for item in items], [item.written for item in items], items)
        else:
            node = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, event: Any, depth: int) -> _Node:
        if (node := self._anchors.get(event.anchor)) is None:
            fix = "Define it above, or put text that starts with * in quotes."
            raise Problem(f"the alias {quoted(event.anchor)} has no finished anchor. {fix}", _line(event))
        if depth + node.height > MAX_DEPTH:
            raise too_deep(_line(event))
        self._repeated += node.weight
        if self._repeated > MAX_BYTES:
            raise Problem(f"aliases expand to more than {MAX_BYTES >> 20} MiB. Use fewer.", _line(event))
        return node

    def _mapping(self, depth: int) -> _Node:
        children: dict[str, _Node] = {}
        merges = False
        for event in self._until(yaml.MappingEndEvent):
            key = self._key(event)
            if key in children:
                raise Problem(f"the key {quoted(key)} is given twice. Keep one.", _line(event))
            children[key] = self._node(next(self._events), depth)
            if key == "<<" and not event.style:
                merges = True
                if not all(isinstance(base, dict) for base in _listed(children[key].value)):
                    raise Problem("<< merges mappings only. Give it an alias of one.", _line(event))
        value = {key: child.value for key, child in children.items()}
        written = {key: child.written for key, child in children.items()}
        if merges:
            value, written = _merged(value), _merged(written)
        return _parent(value, written, list(children.values()), sum(map(len, children)))

    def _key(self, event: Any) -> str:
        if not isinstance(event, yaml.ScalarEvent):
            raise Problem("a key is not text. Put text that starts with { or [ in quotes.", _line(event))
        if event.anchor:
            self._node(event, 0)
        return str(event.value)


def _scalar(event: Any) -> Any:
    """Only what JSON would call a number is one: 007, 1_000, 12:30 and dates are text."""
    text = event.value
    if event.style or event.tag:
        return text
    if text in _NULLS:
        return None
    if not _NUMBER.fullmatch(text):
        return _BOOLEANS.get(text, text)
    # A digest such as 12e45678 has the form of a number, and no finite value.
    return json.loads(text) if math.isfinite(float(text)) else text


def _parent(value: Any, written: Any, children: list[_Node], key_bytes: int = 0) -> _Node:
    weight = _VALUE_BYTES + key_bytes + sum(child.weight for child in children)
    return _Node(value, written, weight, 1 + max((child.height for child in children), default=0))


def _merged(fields: dict[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for base in reversed(_listed(fields.pop("<<"))):
        merged |= base
    return merged | fields


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _no_list(event: Any) -> Problem:
    return Problem(
        "there is no list of cases. Start each case with '- ', as in '- input: ...'.", _line(event)
    )


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
