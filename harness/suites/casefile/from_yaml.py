"""Read YAML. PyYAML builds each case's nodes, and `_value` gives them the meaning that JSON would.

PyYAML's own values follow YAML 1.1 (`no` is false, `007` is 7), and keep the last of two equal keys.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from harness.suites.casefile.raw import (
    MAX_BYTES,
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

_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_FIRST_DASH = re.compile(r"^(?:cases:\n( +))?- ", re.MULTILINE)
_PLAIN_TAGS = {None, "!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map"}
_NODE_BYTES = 32  # what a node is taken to weigh beyond its text, against MAX_BYTES
_NO_LIST = (
    "there is no list of cases. Start each case with '- ', as in '- input: ...'. If the list is under "
    "another key, such as promptfoo's 'tests', rename that key 'cases'."
)


def read_yaml(text: str) -> Iterator[RawCase]:
    """Yield the cases of each document, which is a list, or a mapping whose `cases` is one."""
    if (dash := _FIRST_DASH.search(text)) and text.count(f"\n{dash[1] or ''}- ", dash.end()) >= MAX_CASES:
        raise Mistake(TOO_MANY)
    try:
        yield from _Composer(text).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        symptom = " ".join(filter(None, (error.problem, error.context)))
        fix = "Indent with spaces, and quote text that holds ': ' or starts with punctuation."
        if ":\xa0" in text:
            fix = "Replace each no-break space (U+00A0) after a colon with a plain space."
        if "nesting depth" in symptom:  # libyaml reads ahead, and can meet its own limit before ours
            raise Mistake(TOO_DEEP, line) from None
        raise Mistake(f"this is not valid YAML ({symptom}). {fix}", line) from None
    except UnicodeDecodeError:
        raise Mistake("a tag holds a bad % escape. Put text that starts with ! in quotes.") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        fix = "Remove it, or write it as an escape in double quotes."
        raise Mistake(f"YAML does not allow the character U+{error.character:04X}. {fix}", line) from None


class _Composer(yaml.composer.Composer, yaml.resolver.BaseResolver):
    """PyYAML's composer, asked for one case at a time, and with a bound on what aliases repeat."""

    def __init__(self, text: str) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.BaseResolver.__init__(self)
        parser: Any = (yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader)(text)
        self.check_event, self.peek_event, self.get_event = (
            parser.check_event,
            parser.peek_event,
            parser.get_event,
        )
        self._weights: dict[str, int] = {}  # of the finished anchors
        self._weight = self._repeated = 0

    def documents(self) -> Iterator[RawCase]:
        while event := self.peek_event():
            if isinstance(event, yaml.SequenceStartEvent):
                yield from self._list()
            elif isinstance(event, yaml.MappingStartEvent):
                yield from self._list_under_cases()
            elif not isinstance(event, yaml.NodeEvent):
                self.get_event()
            elif self._next_value() is not None:
                raise Mistake(_NO_LIST, _line(event))

    def _list_under_cases(self) -> Iterator[RawCase]:
        start, found = self.get_event(), False
        while not self.check_event(yaml.MappingEndEvent):
            key = self.compose_node(None, None)
            if folded(_key(key)) != "cases" or not self.check_event(yaml.SequenceStartEvent):
                self._next_value()  # it may define anchors
            elif found:
                raise Mistake("the key 'cases' is given twice. Keep one.", _line(key))
            else:
                found = True
                yield from self._list()
        if not found:
            raise Mistake(_NO_LIST, _line(start))

    def _list(self) -> Iterator[RawCase]:
        self.get_event()
        while not self.check_event(yaml.SequenceEndEvent):
            yield RawCase(_line(self.peek_event()), self._next_value())
        self.get_event()

    def _next_value(self) -> Any:
        line = _line(self.peek_event())
        try:
            return _value(self.compose_node(None, None), depth=0)
        except RecursionError:
            raise Mistake(TOO_DEEP, line) from None

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.peek_event(), self._weight
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._weights:
                fix = "Define it above, or put text that starts with * in quotes."
                raise Mistake(f"the alias {quoted(event.anchor)} has no finished anchor. {fix}", _line(event))
            self._weight += self._weights[event.anchor]
            self._repeated += self._weights[event.anchor]
            if self._repeated > MAX_BYTES:
                raise Mistake(f"aliases expand to more than {MAX_BYTES >> 20} MiB. Use fewer.", _line(event))
            return super().compose_node(parent, index)
        self.anchors.pop(event.anchor, None)  # YAML lets a name be used again, and PyYAML does not
        self._weights.pop(event.anchor, None)
        node: Any = super().compose_node(parent, index)
        node.tag = event.tag  # as written, so that `!!str 2` is not `2`
        self._weight += _NODE_BYTES + len(getattr(event, "value", ""))
        if event.anchor:
            self._weights[event.anchor] = self._weight - before
        return node


def _value(node: Any, depth: int, as_text: bool = False) -> Any:
    """Return a node as JSON data. Each use of an alias is a copy, so that no two cases share one."""
    if node.tag not in _PLAIN_TAGS:
        raise Mistake(f"the tag {quoted(node.tag)} is not plain data. Remove it.", _line(node))
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style or node.tag else _scalar(node.value, as_text)
    if depth >= MAX_DEPTH:
        raise Mistake(TOO_DEEP, _line(node))
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, depth + 1, as_text) for item in node.value]
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    seen = set()
    for key, child in node.value:
        if (name := _key(key)) in seen:
            raise Mistake(f"the key {quoted(name)} is given twice. Keep one.", _line(key))
        seen.add(name)
        if name != "<<" or key.style:
            own[name] = _value(child, depth + 1, as_text or (depth == 0 and folded(name) in TEXT_COLUMNS))
            continue
        for base in reversed(child.value if isinstance(child, yaml.SequenceNode) else [child]):
            if not isinstance(base, yaml.MappingNode):
                raise Mistake("<< merges mappings only. Give it an alias of one.", _line(key))
            merged |= _value(base, depth, as_text)
    return merged | own


def _scalar(text: str, as_text: bool) -> Any:
    """Only what JSON would call a number is one: 007, 1_000, 12:30 and dates are text."""
    if text in _NULLS:
        return None
    if as_text:
        return text
    # A digest such as 12e45678 has the form of a number, and no finite value.
    if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
        return json.loads(text)
    return _BOOLEANS.get(text, text)


def _key(node: Any) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise Mistake("a key is not text. Put text that starts with { or [ in quotes.", _line(node))
    return str(node.value)


def _line(place: Any) -> int:
    return int(place.start_mark.line) + 1
