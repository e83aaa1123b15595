"""What a case's masked spans held when they were recorded, and what they hold now."""

import functools
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

from harness.rewrite.ids.volatile import is_id, is_moment, is_short_id
from harness.rewrite.strings import Span
from harness.rewrite.substitution import whole_words

Pair = tuple[str, str]  # recorded and present

_WORD = re.compile(r"\w+(?:[-.:]\w+)*")
_GOES_ON = re.compile(r"[A-Za-z\d]|\.\d")


@functools.lru_cache(4096)
def spellings(value: str) -> tuple[str, ...]:
    """Return a value as a form, a URL, some JSON and plain text hold it."""
    return quote_plus(value), quote(value, safe=""), value.replace("/", "\\/"), value


class Swap:
    """Values to replace wherever they stand as whole words."""

    def __init__(self, pairs: Iterable[Pair] = ()) -> None:
        self.pairs = {old: new for old, new in pairs if old != new}
        self._spelled: dict[str, str] = {}
        for old, new in self.pairs.items():
            self._spelled.update(zip(spellings(old), spellings(new), strict=True))

    @functools.cached_property
    def numbers(self) -> dict[str, str]:
        """The ids that JSON may hold as numbers."""
        is_number = re.compile(r"[1-9]\d*").fullmatch
        return {
            old: new for old, new in self.pairs.items() if is_number(old) and is_number(new) and is_id(old)
        }

    def find(self, text: str) -> list[Span]:
        """Return where the text holds one of the values, and what goes there."""
        return whole_words(text, self._spelled, _is_whole_value)


def _is_whole_value(text: str, span: Span) -> bool:
    """Return whether a span is no part of a longer word or number."""
    start, end, _ = span
    return not (_GOES_ON.match(text, end) or re.fullmatch(r"\d\.", text[max(0, start - 2) : start]))


class Bindings:
    """The pairs of a recorded value and a present one that a case has met.

    Ids pair off one to one. A date, a time or a short number is mapped only while it does.
    An `origin` is the run of a case in which a take was recorded: two runs have two ids for one thing.
    """

    def __init__(self) -> None:
        self.back = Swap()  # from present to recorded, for requests, live replies and outputs
        self._lock = threading.Lock()
        self._present: dict[str, str] = {}  # ids, by their recorded value
        self._recorded: dict[tuple[str, str], str] = {}  # the same, by origin and present value
        self._first: dict[str, str] = {}  # what `back` is made from
        self._loose: set[Pair] = set()  # dates, times and short numbers

    @property
    def has_any(self) -> bool:
        return bool(self._present or self._loose)

    def misfit(self, pairs: Iterable[Pair], origin: str) -> str | None:
        """Return a present id that stands where the recording has another thing's, if there is one."""
        with self._lock:
            present, recorded = dict(self._present), dict(self._recorded)
        ids = list(_ids(pairs))
        for old, new in ids:
            if present.setdefault(old, new) != new or recorded.setdefault((origin, new), old) != old:
                return new
        return next((new for old, new in ids if old != new and _leads_back(old, present)), None)

    def bind(self, pairs: Iterable[Pair], origin: str) -> None:
        """Take each recorded value to be the present one, for the rest of the case."""
        pairs = list(dict.fromkeys(pairs))
        ids = dict(_ids(pairs))
        with self._lock:
            self._present |= ids
            self._recorded |= {(origin, new): old for old, new in ids.items()}
            self._loose |= {
                pair
                for pair in with_words(pairs)
                if pair[0] not in ids and (all(map(is_moment, pair)) or all(map(is_short_id, pair)))
            }
        self.note_given(ids.items())

    def note_given(self, pairs: Iterable[Pair]) -> None:
        """Map these back from now on. A date is not until a reply has it: any date may be today's once."""
        with self._lock:
            new = {present: recorded for recorded, present in pairs if present not in self._first}
            if new:
                self._first |= new
                self.back = Swap(self._first.items())

    def forward(self, is_clear: Callable[[str, str], bool]) -> Swap:
        """Return what to replace in a recorded reply. `is_clear` judges the pairs that are not ids."""
        with self._lock:
            ids, loose = dict(self._present), list(self._loose)
        olds, news = Counter(old for old, _ in loose), Counter(new for _, new in loose)
        single = ((old, new) for old, new in loose if old != new and olds[old] == news[new] == 1)
        return Swap([*ids.items(), *(pair for pair in single if is_clear(*pair))])


def with_words(pairs: Iterable[Pair]) -> Iterator[Pair]:
    """Yield the pairs and, but for a date's, their words."""
    for old, new in pairs:
        yield old, new
        ones, others = _WORD.findall(old), _WORD.findall(new)
        if len(ones) == len(others) and not is_moment(old):
            yield from zip(ones, others, strict=True)


def _ids(pairs: Iterable[Pair]) -> Iterator[Pair]:
    """Yield the ids among the pairs and in them, since a mask may take in the words around one."""
    for old, new in dict.fromkeys(pairs):
        ones, others = _WORD.findall(old), _WORD.findall(new)
        candidates = [(old, new)]
        if len(ones) == len(others):
            candidates += zip(ones, others, strict=True)
        for one, other in dict.fromkeys(candidates):
            if min(len(one), len(other)) > 2 and (is_id(one) or is_id(other)):
                yield one, other


def _leads_back(start: str, present: Mapping[str, str]) -> bool:
    """Return whether an id only trades places with others, and so did not change by itself."""
    value, seen = present[start], set()
    while value in present and value not in seen:
        seen.add(value)
        value = present[value]
    return start in seen
