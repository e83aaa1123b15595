"""Finds the lists in a text: numbered, bulleted, tagged, or JSON arrays."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harness.diagnose.jsontext import nodes
from harness.findings.batches.matching import Index
from harness.loading import pattern_on_use

_MARKER = pattern_on_use(
    r"""(?P<indent>[ \t]*+) (?: (?P<bullet>[-*+•\u2013](?=[ \t])|・)[ \t]*+ | (?P<name>
        (?:[#*=-]++[ ]?){0,2} [\[(]? (?:[^\W\d]{1,20}+[ ]?){0,2} \#? ) (?P<number>\d{1,9}+)
        (?P<close> [.:)\]](?!\d) | [、\uff1a\uff0e\t] | \*\* | [ ][-=|\u2013—(] | \s*+$ ) [*:\s]*+ )""",
    re.X,
)
_FIRST_AFTER_COLON = pattern_on_use(r": (?=1[.)] |\[[01]\] |- )")
_TAG = pattern_on_use(r"<(/?)([^\W\d][\w-]{0,40}+)(\s[^<>]{0,2000}+|/)?>")
_ARRAY = pattern_on_use(r'\[\s*+["{]')
_FIGURE = pattern_on_use(r"\d[\d,]*+(?:\.\d++)?")
_JSON_KEY = pattern_on_use(r'"(\w++)":\Z')
_FIELD = pattern_on_use(r"[\w ']{1,30}+: .*[^:]")  # "Interest: dogs" introduces nothing
_MAX_BROKEN_ARRAYS = 50  # each costs a pass over the text
_MAX_OPEN_RUNS = 6


@dataclass(eq=False)
class Listing:
    """One list. `name` is its tag, or the word before its numbers."""

    start: int
    end: int
    items: list[str]
    name: str = ""
    numbers: list[int] = field(default_factory=list)
    keys: frozenset[str] = frozenset()  # of a JSON array's first object
    lead: str = ""  # the line that introduces it

    @cached_property
    def figures(self) -> set[float]:
        return {float(figure.replace(",", "")) for item in self.items for figure in _FIGURE.findall(item)}

    @cached_property
    def index(self) -> Index:
        return Index(self.items)


@dataclass
class _MarkedList:
    """Items with one style of marker, as far as a text has been read."""

    style: str
    indent: int
    name: str
    marks: list[tuple[int, int, int]] = field(default_factory=list)  # marker's start, text's start, number
    end: int = 0
    has_inner: bool = False
    parent: "_MarkedList | None" = None  # the list whose latest item holds this one


def lists_in(text: str) -> list[Listing]:
    """Return the outermost lists, in the text's order."""
    found = sorted([*marked_lists(text), *_tagged(text), *_arrays(text)], key=lambda it: (it.start, -it.end))
    outermost: list[Listing] = []
    for listing in found:
        if outermost and listing.start < outermost[-1].end:
            if len(outermost[-1].items) > 1 or len(listing.items) == 1:
                continue
            outermost.pop()  # a wrapper, such as <articles>
        listing.lead = _lead(text[max(0, listing.start - 200) : listing.start])
        outermost.append(listing)
    return outermost


def _lead(before: str) -> str:
    line = before.rstrip("`\n\r\t -=").removesuffix("```json").rstrip().rpartition("\n")[2]
    if key := _JSON_KEY.search(line):
        return key[1].replace("_", " ")
    return "" if _FIELD.fullmatch(line) else line


def marked_lists(text: str) -> Iterator[Listing]:
    """Yield the numbered and the bulleted lists, nested ones included."""
    runs: list[_MarkedList] = []
    active: list[_MarkedList] = []  # those that a later marker may continue, outermost first
    end, after_blank, in_item, awaits_text = 0, False, False, False
    for line in text.split("\n"):
        start, end = end, end + len(line) + 1
        if not line.strip():
            after_blank = True
            continue
        marker = _MARKER.match(line)
        if not marker and not in_item and (colon := _FIRST_AFTER_COLON.search(line)):
            marker = _MARKER.match(line, colon.end())
        if marker:
            run = _run_for(marker, active)
            if not run.marks:
                runs.append(run)
                outer = active[-2] if in_item and len(active) > 1 else None
                if outer and (outer.has_inner or outer.indent < run.indent):
                    run.parent = outer
            run.marks.append((start + marker.start(), start + marker.end(), int(marker["number"] or 0)))
            run.end, in_item = end, True
            if run.parent:
                run.parent.end = end
        else:
            heading = line.rstrip(" *\r").endswith((":", "\uff1a")) or line.startswith(("#", "<"))
            if not line[0].isspace() and (after_blank or heading) and not awaits_text:
                in_item = False
                active[:] = [run for run in active if run.style != "bullet"]
            elif heading and active and len(line) - len(line.lstrip()) <= active[-1].indent > 0:
                in_item = False
                active.pop()
            elif in_item and active:
                active[-1].end = end
        after_blank, awaits_text = False, marker is not None and marker.end() == len(line)
    for run in runs:
        # A line of an item's own text can look like a marker: "2019. It was…"
        marks = [
            mark
            for at, mark in enumerate(run.marks)
            if not (0 < at < len(run.marks) - 1 and run.marks[at - 1][2] + 1 == run.marks[at + 1][2])
        ]
        ends = [*(mark[0] for mark in marks[1:]), run.end]
        items = [text[mark[1] : stop].strip() for mark, stop in zip(marks, ends, strict=True)]
        if len(items) > 1 and "\n" in items[-1] and not any("\n" in item for item in items[:-1]):
            items[-1] = items[-1].partition("\n")[0].rstrip()  # the instructions go on, with no blank line
            run.end = marks[-1][1] + len(items[-1])
        numbers = [] if run.style == "bullet" else [mark[2] for mark in marks]
        if len(items) > 1 or numbers in ([], [0], [1]):
            yield Listing(marks[0][0], run.end, items, run.name, numbers)


def _run_for(marker: re.Match[str], active: list[_MarkedList]) -> _MarkedList:
    """Return the run that a marker continues or begins, and close the runs inside it."""
    indent = len(marker["indent"])
    style = "bullet" if marker["bullet"] else marker["name"] + marker["close"].strip()[:1]
    name = marker["bullet"] or marker["name"]
    alike = [run for run in reversed(active) if (run.style, run.name) == (style, name)]
    level = [run for run in alike if run.indent == indent]
    # A template indents the first line of the list that it is given, and no other.
    outdented = [run for run in alike if run.indent > indent and len(run.marks) == 1]
    if marker["bullet"]:
        fits = level or outdented
    else:
        number = int(marker["number"])
        fits = [run for run in (*level, *alike) if run.marks[-1][2] + 1 == number]
        fits = fits or (level if number > 1 else [])
    if not fits:
        active.append(_MarkedList(style, indent, name))
        del active[:-_MAX_OPEN_RUNS]
        return active[-1]
    while active[-1] is not fits[0]:
        active.pop()
        fits[0].has_inner = True
    fits[0].indent = indent
    return fits[0]


def _tagged(text: str) -> Iterator[Listing]:
    opened: dict[str, re.Match[str]] = {}
    spans: dict[str, list[list[tuple[int, int]]]] = defaultdict(list)
    for tag in _TAG.finditer(text):
        if not tag[1]:
            opened[tag[2]] = tag
        if (tag[1] or tag[0].endswith("/>")) and (opener := opened.pop(tag[2], None)):
            runs = spans[tag[2].rstrip("0123456789_-")]
            gap = (runs[-1][-1][1], opener.start()) if runs else None
            if gap is None or gap[1] - gap[0] > 40 or "<" in text[gap[0] : gap[1]]:
                runs.append([])
            runs[-1].append((opener.start(), tag.end()))
    for name, runs in spans.items():
        for run in runs:
            # Wrappers nest without limit, so a lone element is not copied whole.
            items = [text[start : end if len(run) > 1 else min(end, start + 500)] for start, end in run]
            yield Listing(run[0][0], run[-1][1], items, name)


def _arrays(text: str) -> Iterator[Listing]:
    # Not `scan`, which stops at the first flaw: a prompt's sketch of its output is seldom valid JSON.
    decoder, end, broken = json.JSONDecoder(strict=False), 0, 0
    while broken < _MAX_BROKEN_ARRAYS and (opener := _ARRAY.search(text, end)):
        try:
            values, end = decoder.raw_decode(text, opener.start())
        except (ValueError, RecursionError):
            end, broken = opener.start() + 1, broken + 1
            continue
        keys = frozenset(values[0] if isinstance(values[0], dict) else ())
        yield Listing(opener.start(), end, [_flat(value) for value in values], keys=keys)


def _flat(value: Any) -> str:
    return " | ".join(str(node) for node in nodes(value) if not isinstance(node, dict | list))
