"""Reads a reply as a list of answers, and tells from their form what they can be."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from harness.diagnose.jsontext import nodes, scan
from harness.diagnose.replies import answer_text
from harness.findings.batches.lists import Listing, marked_lists
from harness.findings.batches.matching import words
from harness.loading import pattern_on_use
from harness.models import Call

_REASON = pattern_on_use(
    r"reason|rational|why|expl[ai]|justif|comment|evidence|quote|analys|thought|feedback|notes|"
    r"raison|gr[uü]nd|motiv|raz[oóã]|理由|原因|причин",
    re.I,
)
_SCORE = pattern_on_use(r"score|rating|stars|grade|relevan|confiden|priority|severity|level", re.I)
_ID = pattern_on_use(
    r"(?:item_?)?(?:id|index|indice|idx|i|n|no|num|number|position|rank|line|citation|ref)s?", re.I
)
_SCORE_LINE = pattern_on_use(r"(\d{1,3})(?:\Z|: | [-\u2013—|(])")
_CSV = pattern_on_use(r"[\w.-]++(?:, ?[\w.-]++){2,}+")
_LIKE_ID = pattern_on_use(r".*\d.*|.")
_HEAD = pattern_on_use(r":\s|[,;|\t\uff1a]|\s[-\u2013—(]|\.\s")
_NUMBER = pattern_on_use(r"-?\d{1,15}(\.\d+)?(?=(?:/\d+|%)?\Z)")
_BOOLEANS = {"yes": True, "true": True, "no": False, "false": False}

# verdicts: of no use but by position. named: each says which item it is about, or is taken from one.
# numbers: scores, or else the numbers of chosen items.
# labels: verdicts, or else a choice among labels, or headings in prose. open: anything else.
Form = Literal["verdicts", "named", "numbers", "labels", "open"]


@dataclass
class Answers:
    """One list in a reply. `key` is the JSON key that holds it."""

    rows: list[Any]
    key: str = ""
    lines: list[str] | None = None  # of a reply in plain text
    unmarked: bool = False  # lines with no number or bullet, any of which may be prose

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        columns: dict[str, list[Any]] = {}
        for row in self.rows:
            cells = dict(enumerate(row)) if isinstance(row, list) else row
            for key, value in cells.items() if isinstance(cells, dict) else [(self.key, row)]:
                if value not in (None, ""):
                    columns.setdefault(str(key), []).append(value)
        return columns

    @cached_property
    def texts(self) -> list[str]:
        return self.lines or [" ".join(n for n in nodes(row) if isinstance(n, str)) for row in self.rows]

    @property
    def are_reasons(self) -> bool:
        return _REASON.search(self.key) is not None

    @property
    def has_false(self) -> bool:
        return any(value is False or value == "no" for column in self.columns.values() for value in column)

    def quote(self, position: int) -> str:
        """Return one answer as text."""
        return self.lines[position] if self.lines else json.dumps(self.rows[position], ensure_ascii=False)

    def form(self, listing: Listing, instructions: set[str]) -> Form:
        """Return what these answers are to `listing`, given the words of the prompt around it."""
        kinds = {self._kind(key, values, listing, instructions) for key, values in self.columns.items()}
        if "named" in kinds:
            return "named"
        if "index" in kinds:
            return "named" if len(self.columns) > 1 else "numbers"
        if "text" in kinds or not kinds & {"verdict", "label"}:
            return "open"
        return "verdicts" if "verdict" in kinds else "labels"

    def _kind(self, key: str, values: list[Any], listing: Listing, instructions: set[str]) -> str:
        if _ID.fullmatch(key):
            return "named"
        if all(isinstance(value, bool) for value in values):
            return "verdict"
        if _REASON.search(key):
            return "reason"
        leaves = [node for node in nodes(values) if not isinstance(node, dict | list)]
        texts = [str(leaf) for leaf in leaves]
        distinct = len(set(texts)) == len(texts)
        if all(isinstance(leaf, int | float) for leaf in leaves):
            places = {*range(len(listing.items) + 1), *listing.numbers}
            in_range = all(isinstance(leaf, int) and leaf in places for leaf in leaves)
            if _SCORE.search(key):
                return "verdict"
            if in_range and (distinct or words(key) & words(listing.name)):
                return "index"
            taken = all(leaf in listing.figures for leaf in leaves)
            return "index" if taken and not in_range else "verdict"
        taken = 5 * sum(map(listing.index.holds, texts)) >= 4 * len(texts)
        short = all(len(text) <= 30 and text.count(" ") <= 2 for text in texts)
        offered = short and all(words(text) <= instructions for text in texts)
        if any(isinstance(value, dict | list) for value in values):
            return "reason" if offered or not taken else "named"
        if taken and not offered:
            return "named"
        if short and not distinct:
            return "label" if self.lines and len(self.columns) > 1 else "verdict"  # or "Pro: it is cheap"
        return "label" if offered else "text"


def answers_of(call: Call) -> list[Answers]:
    """Return the lists in a call's reply."""
    if call.tool_calls:  # several calls may share the items out among them
        return answers_in_json(call.tool_calls[0].arguments) if len(call.tool_calls) == 1 else []
    return answers_in_text(answer_text(call))


def answers_in_text(text: str) -> list[Answers]:
    """Return the lists in a reply, be it JSON or plain text."""
    if _CSV.fullmatch(text.strip()):
        text = text.replace(",", "\n")
    if "\n" not in text and "[" not in text:
        return []
    found = scan(text)
    values = [candidate.value for candidate in found.candidates]
    if found.flaw:
        return []
    if len(values) > 1 and all(isinstance(v, dict) and v.keys() & values[0].keys() for v in values):
        lists = answers_in_json(values[-1])  # a draft and its correction, or else JSON lines
        return lists if any(isinstance(r, dict) for it in lists for r in it.rows) else [Answers(values)]
    if values:
        # Several arrays may be one answer each, or parts of one list.
        return answers_in_json(values[0]) if len(values) == 1 else []
    return list(_plain(text.rpartition("</think>")[2]))


def answers_in_json(value: Any) -> list[Answers]:
    """Return the lists in a JSON value, with parallel lists of one length joined into rows."""
    if isinstance(value, list):
        return [Answers(value)]
    if not isinstance(value, dict) or all(map(_LIKE_ID.fullmatch, value)):
        return []
    lists = {key: inner for key, inner in value.items() if isinstance(inner, list)}
    if not lists and len(inner := [v for v in value.values() if isinstance(v, dict)]) == 1:
        lists = {key: rows for key, rows in inner[0].items() if isinstance(rows, list)}
    if len(lists) > 4 or (len(lists) > 1 and all(map(_LIKE_ID.fullmatch, lists))):
        return []
    flat = not any(isinstance(row, dict | list) for rows in lists.values() for row in rows)
    if flat and len(lists) > 1 and len({len(rows) for rows in lists.values()}) == 1:
        return [Answers([dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)])]
    return [Answers(rows, key) for key, rows in lists.items()]


def _plain(text: str) -> Iterator[Answers]:
    marked = [listing for listing in marked_lists(text) if len(listing.items) > 1]
    lines = [line.strip() for line in text.splitlines()]
    heads = [int(head[1]) for line in lines if (head := _SCORE_LINE.match(line))]
    if marked and heads == sorted(set(heads)):  # or else "8 - on topic" is a score, and no numbering
        main = max(marked, key=lambda listing: listing.end - listing.start)
        first = min(main.numbers[0], 1) if main.numbers else 0
        counts_up = main.numbers in ([], list(range(first, first + len(main.items))))
        # Numbers that skip, or "Article 3:", are the items' own. Lists side by side are groups.
        is_keyed = not counts_up or any(map(str.isalpha, main.name))
        beside = [it for it in marked if it.name == main.name and not main.start <= it.start < main.end]
        if not is_keyed and not beside:
            yield Answers([_cells(item) for item in main.items], lines=main.items)
        return
    lines = [line for line in lines if line and not line.startswith("```") and not line.endswith(":")]
    if len(lines) < 2 or any(line.startswith("|") for line in lines):
        return
    # A greeting, a header row or a sign-off is unlike the lines between.
    shapes = [(type(head := _cells(line)[""]) is str, str(head).count(" ") > 2) for line in lines]
    usual = shapes[len(shapes) // 2]
    lines = lines[shapes[0] != usual : len(lines) - (shapes[-1] != usual)]
    yield Answers([_cells(line) for line in lines], lines=lines, unmarked=True)


def _cells(line: str) -> dict[str, Any]:
    """Split "8 - on topic" into a verdict and its reason."""
    head, *rest = _HEAD.split(line.replace("**", ""), maxsplit=1)
    head = head.strip(" .\"'")
    value: Any = _BOOLEANS.get(head.lower(), head)
    if number := _NUMBER.match(head):
        value = float(number[0]) if number[1] else int(number[0])
    return {"": value, "reason": rest[0]} if rest else {"": value}
