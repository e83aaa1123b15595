"""Finding values in a text, however it spells them, and spelling others the same way in their place."""

import base64
import html
import json
import re
import string
from collections.abc import Callable, Container, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple
from urllib.parse import quote, unquote

from harness.rewrite.strings import Span
from harness.rewrite.substitution import merged, replaced

Replacement = Callable[[str], str]  # from a value to what goes in its place
_Places = dict[str, list[int]]  # where a text has each anchor

_DEEPEST = 4  # escapes within escapes, as of a link in a link in JSON in JSON
_ANCHOR = 8  # characters
_FEW_ANCHORS = 100
_RUN = re.compile("[A-Za-z0-9]+")
_LONG_RUN = re.compile(f"[A-Za-z0-9]{{{_ANCHOR},}}")
# Each choice begins with a plain character, so that a search passes quickly over all the others.
_URL_ESCAPE = re.compile(r"%(?i:[c-f][0-9a-f](?:%[89ab][0-9a-f])+|[0-7][0-9a-f])")
_ESCAPE = re.compile(
    rf"{_URL_ESCAPE.pattern}"
    r"|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|\\u[0-9a-fA-F]{4}|\\[\\/\"'nrt]"
    r"|&#?\w{2,8};"
    r"|\n(?<=[A-Za-z0-9+/]{64}\n)|\r\n(?<=[A-Za-z0-9+/]{64}\r\n)"  # base64 in lines
)
_PROSE = f"{string.ascii_lowercase} ".encode()
_BASE64 = re.compile(r"([A-Za-z0-9+/_-]*)(=*)")
_URL_SAFE = str.maketrans("+/", "-_")
_STANDARD = str.maketrans("-_", "+/")


class _Needle(NamedTuple):
    """One form of a value, which escapes may hide further."""

    text: str
    value: str
    encode: Callable[[str], str] | None  # gives a value this form. None for base64
    lead: int = 0  # for base64: the characters of its first group that come before the text
    after: re.Pattern[str] | None = None  # what must come just before it


class Finder:
    """Finds values as they are, in hex, in base64, and under the escapes of URLs, JSON and HTML.

    Unlike `whole_words`, it finds a value inside a longer word too, as a secret must be.
    Escapes leave letters and digits alone. So each form has a run of those, its anchor, and a text
    with no anchor is passed over.
    """

    def __init__(self) -> None:
        self._by_anchor: dict[str, list[_Needle]] = {}
        self._outlines: list[tuple[str, str]] = []  # each anchor's, with the anchor
        self._short_anchors: set[str] = set()

    def add(self, value: str, after: re.Pattern[str] | None = None) -> None:
        """Look for a value from now on. With `after`, only as a whole word that follows that pattern."""
        needles = [_Needle(value, value, str, after=after)] if after else _needles(value)
        for needle in needles:
            for anchor in _anchors(needle):
                is_new = anchor not in self._by_anchor
                self._by_anchor.setdefault(anchor, []).append(needle)
                if is_new:
                    self._outlines.append((_outline(anchor), anchor))
                if len(anchor) < _ANCHOR:
                    self._short_anchors.add(anchor)

    def anchors_in(self, text: str) -> list[str]:
        """Return the anchors in a text. With none, it holds no value."""
        if not self._by_anchor:
            return []
        if len(self._by_anchor) <= _FEW_ANCHORS:
            outline = _outline(text)
            return [anchor for clue, anchor in self._outlines if clue in outline and anchor in text]
        runs = set(_LONG_RUN.findall(text))
        windows = (run[start : start + _ANCHOR] for run in runs for start in range(len(run) - _ANCHOR + 1))
        short = [anchor for anchor in list(self._short_anchors) if anchor in text]
        return [*set(filter(self._by_anchor.__contains__, windows)), *short]

    def values_in(self, text: str) -> set[str]:
        """Return the values that a text holds."""
        found: set[str] = set()

        def note(value: str) -> str:
            found.add(value)
            return value

        self.spans(text, note, settled=found)
        return found

    def spans(self, text: str, replacement: Replacement, *, settled: Container[str] = ()) -> list[Span]:
        """Return where a text holds a value and what goes there, sorted and without overlaps.

        No escapes are undone for a value that is `settled`, unless base64 may hold others with it.
        """
        anchors = self.anchors_in(text)
        if not anchors:
            return []
        needles = {needle for anchor in anchors for needle in self._by_anchor[anchor]}
        found: list[Span] = []
        is_crowded = len(needles) > _FEW_ANCHORS
        level = text
        starts: Sequence[int] = range(len(text) + 1)  # where in `text` each character of `level` begins
        for _ in range(_DEEPEST + 1):
            places = _places_of(set(anchors), level) if is_crowded else None
            for needle in needles:
                for start, end, new in self._matches(level, needle, replacement, places):
                    if new != level[start:end]:
                        new = _spelled_alike(text, starts[start : end + 1], level[start:end], new)
                        found.append((starts[start], starts[end], new))
            needles = {needle for needle in needles if needle.encode is None or needle.value not in settled}
            needles = {needle for needle in needles if _may_be_escaped(needle, None if is_crowded else level)}
            if not needles or not _ESCAPE.search(level):
                break
            level, starts = _unescaped(level, starts)
        return merged(found)

    def _matches(
        self, text: str, needle: _Needle, replacement: Replacement, places: _Places | None
    ) -> Iterator[Span]:
        """Yield the spans of one needle, in a text whose escapes are taken as they stand."""
        for start in _starts(needle, text, places):
            end = start + len(needle.text)
            if needle.encode is None:
                yield self._in_base64(text, start, needle, replacement)
            elif needle.after is None or _is_word_after(needle.after, text, start, end):
                yield start, end, needle.encode(replacement(needle.value))

    def _in_base64(self, text: str, at: int, needle: _Needle, replacement: Replacement) -> Span:
        """Decode from the value's first group to the end, replace it there, and encode that again."""
        start = max(at - needle.lead, 0)
        run = _BASE64.match(text, start)
        assert run  # both groups may be empty
        digits, padding = run[1], run[2]
        if len(digits) % 4 == 1:
            digits, padding = digits[:-1], ""
        content = base64.b64decode(digits.translate(_STANDARD) + "==")
        decoded = content.decode(errors="surrogateescape")
        if needle.value not in self.values_in(decoded):  # it is cut short, so there is no form to keep
            return at, at + len(needle.text), replacement(needle.value)
        edited = replaced(decoded, self.spans(decoded, replacement)).encode(errors="surrogateescape")
        old, new = (base64.b64encode(each).decode().rstrip("=") for each in (content, edited))
        end = start + len(digits) + len(padding)
        is_url_safe = "-" in digits or "_" in digits or text[end : end + 1] == "."
        if is_url_safe:
            old, new = old.translate(_URL_SAFE), new.translate(_URL_SAFE)
        if len(content) == len(edited):  # the run may go on past the base64, as in a URL's path
            new = "".join(was if a == b else b for was, a, b in zip(digits, old, new, strict=True))
            return start, end, new + padding
        if padding or not (is_url_safe or len(digits) % 4):
            new += "=" * (-len(new) % 4)
        return start, end, new


def _outline(text: str) -> str:
    """Return a text without what most of prose is: small letters, spaces, and all that is not ASCII.

    What a text holds has its outline in the text's, which is much the shorter to search.
    """
    return text.encode("ascii", "ignore").translate(None, _PROSE).decode()


def _needles(value: str) -> list[_Needle]:
    """Return the forms in which a value is sought."""
    forms: list[Callable[[str], str]] = [
        str,
        lambda text: text.replace(" ", "+"),
        lambda text: _unescaped(text, range(len(text) + 1))[0],
        lambda text: _bytes(text).hex(),
    ]
    needles = {form(value): _Needle(form(value), value, form) for form in reversed(forms)}
    for spelled in {value, quote(value, safe="", errors="replace"), json.dumps(value)[1:-1]}:
        for shift, lead in enumerate((0, 2, 3)):
            content = bytes(shift) + _bytes(spelled)
            # The characters at both ends depend on the bytes around the value.
            core = base64.b64encode(content).decode()[lead : len(content) * 4 // 3]
            for text in (core, core.translate(_URL_SAFE)):
                needles[text] = _Needle(text, value, None, lead)
    return list(needles.values())


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _anchors(needle: _Needle) -> set[str]:
    """Return the runs of letters and digits by which a needle is sought.

    They are from its end, since keys of one kind begin alike. base64 has two, as a line's end may split one.
    """
    runs = _LONG_RUN.findall(needle.text)
    if not runs:
        return {max(_RUN.findall(needle.text), key=len, default="")}
    ends = ((run, end) for run in reversed(runs) for end in range(len(run), _ANCHOR - 1, -_ANCHOR))
    pieces = [run[end - _ANCHOR : end] for run, end in ends]
    if needle.encode is None:
        return set(pieces[:2])
    return set(pieces[:1])


def _places_of(anchors: set[str], text: str) -> _Places:
    """Return where a text has each anchor. It takes one pass, and not one for each of thousands."""
    places: _Places = {}
    for run in _LONG_RUN.finditer(text):
        for start in range(run.start(), run.end() - _ANCHOR + 1):
            if text[start : start + _ANCHOR] in anchors:
                places.setdefault(text[start : start + _ANCHOR], []).append(start)
    return places


def _starts(needle: _Needle, text: str, places: _Places | None) -> Iterator[int]:
    """Yield each place where the text has the needle as it is."""
    anchor = min(_anchors(needle)) if places is not None else ""
    if places is not None and len(anchor) == _ANCHOR:
        before = needle.text.index(anchor)
        starts = (place - before for place in places.get(anchor, ()))
        yield from (start for start in starts if start >= 0 and text.startswith(needle.text, start))
        return
    start = text.find(needle.text)
    while start >= 0:
        yield start
        start = text.find(needle.text, start + len(needle.text))


def _may_be_escaped(needle: _Needle, text: str | None) -> bool:
    """Return whether a text, or with None any, may hold the needle or what precedes it under an escape."""
    if needle.encode is None:
        return True
    runs = _RUN.findall(needle.text)
    return bool(needle.after or runs != [needle.text]) and (text is None or all(run in text for run in runs))


def _is_word_after(pattern: re.Pattern[str], text: str, start: int, end: int) -> bool:
    return not text[end : end + 1].isalnum() and bool(pattern.search(text, max(start - 200, 0), start))


def unquoted(text: str) -> tuple[str, list[int]]:
    """Return a text without the escapes of a URL, and where each of its characters began."""
    return _unescaped(text, range(len(text) + 1), _URL_ESCAPE)


def _unescaped(text: str, starts: Sequence[int], escapes: re.Pattern[str] = _ESCAPE) -> tuple[str, list[int]]:
    """Undo one level of escapes, and return the text with the start of each of its characters."""
    pieces, places, done = [], list[int](), 0
    for escape in escapes.finditer(text):
        meaning = _meaning(escape[0])
        if len(meaning) <= 1:
            pieces += [text[done : escape.start()], meaning]
            places += starts[done : escape.start() + len(meaning)]
            done = escape.end()
    return "".join([*pieces, text[done:]]), [*places, *starts[done:]]


@lru_cache(1024)
def _meaning(escape: str) -> str:
    """Return the text that an escape stands for."""
    if escape.startswith("%"):
        return unquote(escape)
    if escape.startswith("&"):
        return html.unescape(escape)
    if escape == "\\'":
        return "'"
    if escape.startswith("\\"):
        return str(json.loads(f'"{escape}"'))
    return ""  # the end of a line of base64


def _spelled_alike(text: str, starts: Sequence[int], old: str, new: str) -> str:
    """Return `new` with the escapes that `old` has in the text."""
    spelled = text[starts[0] : starts[-1]]
    if spelled == old:
        return new
    escaped = partial(quote, safe="", errors="replace") if "%" in spelled else str
    if len(new) != len(old):
        return escaped(new)
    characters = []
    for place, (was, now) in enumerate(zip(old, new, strict=True)):
        if was == now:
            characters.append(text[starts[place] : starts[place + 1]])
        else:
            characters.append(escaped(now))
    return "".join(characters)
