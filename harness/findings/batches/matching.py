"""Tells which item an answer describes, by the words that they share, and where answers slip."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from harness.loading import pattern_on_use

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese, Chinese: read in pairs of characters
_WORD = pattern_on_use(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]++)")
_ENDING = pattern_on_use(r"(?<=...)(?:ing|ed|es|e|s)\Z")
_FILLER = pattern_on_use(
    "a[nst]?|and|are|about|after|b[ey]|but|for|from|ha[sd]|have|how|i[fnst]?|its|into|more|new|not?|o[fnr]|"
    "over|s|t|the|their|them|these|this|that|to|up|was|were|what|who|why|will|with|you|your"
)
_COMPARES = pattern_on_use(
    r"\b(?:(?:un)?like|than|previous|preceding|next|above|below|same|similar|duplicate|compared|contrast)\b"
)
_MAX_HOLDERS = 12  # a word in more items than this tells little, and would make matching quadratic
_MAX_GAP = 4  # between two answers of one slip


def words(text: str) -> set[str]:
    """Return the stems of the words that carry meaning."""
    found = {pair or word for pair, word in _WORD.findall(text.casefold())}
    return {_ENDING.sub("", w)[:7] if w.isalpha() else w for w in found if not _FILLER.fullmatch(w)}


class Index:
    """The items of a list, by their words."""

    def __init__(self, items: Sequence[str]) -> None:
        self.words = [words(item[:4000]) for item in items]
        self.holders: dict[str, list[int]] = defaultdict(list)
        for position, held in enumerate(self.words):
            for word in held:
                self.holders[word].append(position)

    def holds(self, text: str) -> bool:
        """Return whether one item has all the words of `text`."""
        wanted = words(text)
        holders = min((self.holders.get(word, []) for word in wanted), key=len, default=[])
        return any(wanted <= self.words[position] for position in holders[:_MAX_HOLDERS])

    def described(self, texts: Sequence[str]) -> dict[int, int]:
        """Return the item that each text describes, by position, where that is clear."""
        said = [words(text) for text in texts]
        uses = Counter(word for each in said for word in each)
        most = min(_MAX_HOLDERS, max(1, len(self.words) // 2))
        found: dict[int, int] = {}
        for own, each in enumerate(said):
            scores: dict[int, float] = defaultdict(float)
            for word in sorted(each):
                holders = self.holders.get(word, [])
                # A word of many answers and few items is the model's own, such as the reader's interest.
                if len(holders) <= most and uses[word] <= len(holders) + 1:
                    for position in holders:
                        scores[position] += 1 / len(holders)
            best, second, *_ = [*sorted(scores.values(), reverse=True), 0, 0]
            if scores.get(own, 0) * 3 >= best > 0:
                found[own] = own
            elif best > second:
                other = max(scores, key=scores.__getitem__)
                if words(" ".join(_COMPARES.findall(texts[own].lower()))) <= self.words[other]:
                    found[own] = other
        return found


class Slip(NamedTuple):
    """Answers that describe the item `offset` places after their own, from position `first`."""

    first: int
    offset: int
    length: int


def find_slip(described: dict[int, int], items: int, answers: int) -> Slip | None:
    """Return the first run of answers that are all off by the same distance, unless chance explains it."""
    off = [own for own, other in described.items() if own != other]
    # A stray match must not split a run, so only an answer in its place ends one.
    runs: list[tuple[int, list[int]]] = []
    for in_place, stretch in groupby(described, key=lambda own: described[own] == own):
        latest: dict[int, list[int]] = {}
        for own in () if in_place else stretch:
            offset = described[own] - own
            if offset not in latest or own - latest[offset][-1] > _MAX_GAP:
                latest[offset] = []
                runs.append((offset, latest[offset]))
            latest[offset].append(own)

    def is_enough(offset: int, run: list[int]) -> bool:
        if run[0] >= items:  # spare answers are paired with nothing
            return False
        at_end = run[-1] >= min(answers, items - offset) - 1
        if at_end and offset == items - answers:  # the count bears it out
            return True
        return len(run) >= (2 if abs(offset) <= 2 and (at_end or items <= 8) else 3)

    slips = [Slip(run[0], offset, len(run)) for offset, run in runs if is_enough(offset, run)]
    # In a reordering, most answers are out of place and few in step.
    in_step = 2 * sum(slip.length for slip in slips) > len(off)
    return slips[0] if in_step else next((slip for slip in slips if slip.length >= 5), None)
