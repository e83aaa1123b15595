"""Reads a request: which of its lists holds the items, and what its wording hints at."""

import re
from collections.abc import Sequence
from functools import cached_property

from harness.findings.batches.answers import Answers
from harness.findings.batches.lists import Listing, lists_in
from harness.findings.batches.matching import words
from harness.loading import pattern_on_use

_NUMBER_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_SEVERAL = rf"(?:[2-9]|[1-9]\d+|{'|'.join(_NUMBER_WORDS[2:])})"
_EACH_WORD = r"each|every|per|chaque|chacune?|jede[mnrs]?|cada|ogni|ciascun[ao]?|elke?|każd\w+|кажд\w+"
_EACH = pattern_on_use(
    rf"\b(?!per line)(?:{_EACH_WORD})\b|[每各]|それぞれ|각|"
    r"\b(?:translate|classify|categori[sz]e|label|rate|score|grade) (?:these|the following)\b"
)
_EACH_NOUN = pattern_on_use(rf"\b(?:{_EACH_WORD}) (?:of (?:the |these )?(?:following |\d+ )?)?(\w+(?: \w+)?)")
_ONE_EACH = pattern_on_use(
    r"\b(?:one|single) (?:[\w/-]+ ){0,4}(?:per (?!line)|for (?:each|every)\b)|\bone (?:\w+ )?each\b|"
    r"\b(?:same|input|original|given) (?:order|length)\b|\bas many\b|\bsame number of\b|"
    r"même ordre|selben reihenfolge|gleiche[rn] reihenfolge|mismo orden|mesma ordem|stesso ordine|"
    r"том же порядке|同じ順|相同的?顺序"
)
# Wording by which some items get no answer, or several.
_NOT_ONE_EACH = pattern_on_use(
    rf"\b(?:choose|select|pick|keep|shortlist)(?: \w+)? (?:{_SEVERAL}|those|which|only|any|all)\b|"
    rf"\btop[ -](?:{_SEVERAL}|[kn])\b|\b{_SEVERAL} (?:most|best)\b|\b(?:indices|indexes|numbers of)\b|"
    r"\bonly (?:for |include |return |list )?(?:those|the ones|(?:the )?(?:\w+ ){1,2}(?:that|which|with)\b)|"
    r"(?<!not )(?<!n't )(?<!never )(?<!or )\b(?:skip|omit|drop|discard|remove|leave out|filter out) "
    r"(?:those|any|all|the|it|them|dupl|irrel|\w+ (?:that|which|with|if))|"
    r"\b(?:merge|de-?duplicate|(?:adjacent|consecutive) pairs?)\b|"
    r"\b(?:for )?(?:each|every) (?:\w+ ){1,3}(?:you (?:find|see|spot)|found|mentioned|that (?:is|has|fails))|"
    rf"(?<!to )(?<!-)\b(?:{_SEVERAL}|several|or more) (?!words|sentences)(?:\w+ ){{1,2}}(?:per|for each)\b|"
    rf"\bfor each [^.\n]{{1,60}} {_SEVERAL} (?!words|sentences|char)\w+s\b"
)
_REORDERS = pattern_on_use(
    r"\b(?:(?:re-?)?rank(?:ed)?|sort(?:ed)?|re-?order|ordered by|(?:best|highest) first)\b"
)
_OTHER_TASK = pattern_on_use(
    r"\b(?:extract|find|identify|list (?:the|all|any|every)|summari[sz]e|group|cluster|combine|split|"
    r"choose|select|pick|filter|which)\b"
    r"(?! (?:each|every) (?!\w+ (?:in|from) th))"
)
_CREATES = pattern_on_use(r"\b(?:suggest|brainstorm|generate|propose|recommend|create|write|make an?)\b")
_SCALE = pattern_on_use(
    r"\b(?:score|rate|grade) (?:each|every|these)\b|"
    r"\b[01] ?(?:\([^()]{0,30}\) )?(?:[-\u2013~]|\w{1,3}) ?(?:[3-9]|10|100)\b"
)
_ASIDE_WORD = (
    r"(?:rules?|instructions?|guidelines?|steps|requirements|constraints|rubric|criteria|scale|interests?|"
    r"interested|preferences|profile|labels|categories|options|examples?|format|output|context|history|diff)\b"
)
_ASIDE = pattern_on_use(rf"\b{_ASIDE_WORD}")
_ASIDE_FOLLOWS = pattern_on_use(
    rf"\b(?:these|this|following) (?:\w+ )?{_ASIDE_WORD}[^.]{{0,20}}\Z|\bdo (?:each of )?the(?:se| following)"
)
_SERIES = pattern_on_use(r"(?:, [\w-]++(?: (?!and )[\w-]++)?){1,12}+,? and \w")
_ORDER = pattern_on_use(
    r"\W*(?:always|never|do|don't|be|use|keep|return|reply|respond|answer|output|give|write|include|avoid|"
    r"ignore|only|if|make|read|score|rate|list|explain|provide|consider|prefer|ensure|you|check|describe)\b"
)
_MAX_LISTS = 8
_MAX_WORDING = 6000  # from each end of a long message


class Prompt:
    """The system messages and the user's last turn."""

    def __init__(self, system: str, user: str) -> None:
        self._texts = system, user
        in_system, self._in_user = lists_in(system), lists_in(user)
        self._found = in_system, self._in_user
        self.lists = sorted([*in_system, *self._in_user], key=_size, reverse=True)[:_MAX_LISTS]
        self._wordings: dict[Listing | None, Wording] = {}

    def wording(self, listing: Listing | None) -> "Wording":
        """Return the wording of all that is not in `listing`."""
        if listing not in self._wordings:
            parts = []
            for text, found in zip(self._texts, self._found, strict=True):
                inside = listing is not None and listing in found
                parts += [text[: listing.start], text[listing.end :]] if listing and inside else [text]
            self._wordings[listing] = Wording(parts)
        return self._wordings[listing]

    def items_for(self, answers: Answers) -> Listing | None:
        """Return the list that `answers` are about, or None if that is in doubt."""
        ranks = {listing: rank for listing in self.lists if (rank := self._rank(listing, answers))}
        if not ranks:
            return None
        best = max(ranks, key=ranks.__getitem__)  # the largest, among equals
        count, rivals = len(answers.rows), [it for it in ranks if ranks[it] == ranks[best]]
        if len(best.items) == count or ranks[best][0]:
            sections = [it for it in self._in_user if (it.name, it.keys) == (best.name, best.keys)]
            in_sections = len(best.items) != count == sum(len(it.items) for it in sections)
            return None if in_sections and not _is_aside(sections[0].lead.lower()) else best
        if any(len(it.items) == count and 3 * _size(it) > _size(best) for it in rivals):
            return None
        if count == sum(len(it.items) for it in ranks if it.name == best.name and ranks[it][2]):
            return None  # one list, in sections
        return None if not ranks[best][1] and count in self._unmarked_counts else best

    def names(self, listing: Listing) -> bool:
        """Return whether "each article" in the instructions is said of this list."""
        lead = listing.lead.lower()
        shared = self.wording(listing).nouns & words(f"{listing.name} {lead}")
        return bool(shared) and not _ASIDE_FOLLOWS.search(lead)

    def is_subject(self, listing: Listing) -> bool:
        """Return whether "each" can be taken to mean this list's items, and not some other thing."""
        is_alone = listing in self._in_user and len(self._texts[1]) - _size(listing) < 25
        return is_alone or self.names(listing) or not self.wording(listing).nouns

    def _rank(self, listing: Listing, answers: Answers) -> tuple[bool, ...] | None:
        lead, index = listing.lead.lower(), listing.index
        if listing.keys and listing.keys == answers.columns.keys():
            return None  # an example of the output
        if len(set(answers.texts)) < len(answers.texts) and all(
            text in listing.items[:100] for text in set(answers.texts)
        ):
            return None  # the labels to choose from
        named = self.names(listing)
        orders = sum(bool(_ORDER.match(item[:40].lower())) for item in listing.items[:20])
        gives_orders = 2 * orders > len(listing.items[:20])
        if not named and (gives_orders or _is_aside(lead) or _ASIDE.match(listing.name.lower())):
            return None
        if gives_orders and _ASIDE.search(lead):
            return None  # "Rules for each article:"
        lines_up = 2 * len(set(index.described(answers.texts).values())) > max(len(answers.rows), 2)
        in_user = listing in self._in_user
        if not (lines_up or named or in_user) and len(self._texts[1]) > _size(listing):
            return None  # the subject is the user's text, in a form that we cannot count
        return lines_up, named, not _ASIDE.search(lead), in_user, len(listing.items) > 1

    @cached_property
    def _unmarked_counts(self) -> set[int]:
        """The sizes that a batch of bare lines or paragraphs in the user's text could have."""
        text, counts = self._texts[1], set()
        edges = [0, *(edge for it in self._in_user for edge in (it.start, it.end)), len(text)]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            blocks = [block.strip() for block in text[start:end].split("\n\n") if block.strip()]
            sizes = [sum(not line.endswith(":") for line in block.splitlines()) for block in blocks]
            counts |= {size for size in (*sizes, sum(map(bool, sizes))) if size > 2}
        return counts


class Wording:
    """What the instructions hint at."""

    def __init__(self, parts: Sequence[str]) -> None:
        ends = (p if len(p) < 2 * _MAX_WORDING else p[:_MAX_WORDING] + p[-_MAX_WORDING:] for p in parts)
        self.text = text = "\n".join(ends).lower()
        self.words = words(text)
        phrases = _EACH_NOUN.findall(text)
        self.nouns = words(" ".join(phrases))
        self.head_nouns = words(" ".join(phrase.split()[0] for phrase in phrases))
        self.one_each = bool(_ONE_EACH.search(text))
        self.each = bool(_EACH.search(text))
        self.not_one_each = bool(_NOT_ONE_EACH.search(text))
        self.has_scale = bool(_SCALE.search(text))
        self.reorders = bool(_REORDERS.search(text))
        creates = bool(_CREATES.search(text)) and "for each" not in text
        self.other_task = self.reorders or creates or bool(_OTHER_TASK.search(text))

    def enumerates(self, count: int) -> bool:
        """Return whether a sentence names `count` things, as in "grammar, style and depth"."""
        return any(
            series.replace(", and ", " ").count(",") + 2 == count for series in _SERIES.findall(self.text)
        )

    def states(self, count: int) -> bool:
        """Return whether `count` is given as a number of things, and not as the end of a scale."""
        spelt = f"|{_NUMBER_WORDS[count]}" if 1 < count < len(_NUMBER_WORDS) else ""
        number = rf"(?<![\d.\-\u2013/])(?<!\d \w )(?<!\d \w\w )(?<!\d \w\w\w )(?<![a-z])(?:{count}{spelt})"
        return bool(re.search(rf"{number}(?: (?!to |words|sentences)\w|[^\x00-\x7f])", self.text))


def _is_aside(lead: str) -> bool:
    return bool(_ASIDE_FOLLOWS.search(lead) or (_ASIDE.search(lead) and len(lead.split()) <= 4))


def _size(listing: Listing) -> int:
    return listing.end - listing.start
