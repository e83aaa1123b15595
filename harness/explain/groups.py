"""Puts misses with one cause together, whichever suites and tests they are of."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.explain.edits import word_edits
from harness.explain.explanation import Edit, MissGroup
from harness.explain.fields import without_indexes
from harness.explain.masks import mask_for
from harness.store.format import StoredRequest
from harness.store.nearest import HEADER

_MOST_EDITS = 4
_MOST_VALUES = 3  # pairs of an old and a new one, for each option


@dataclass(eq=False)
class Miss:
    """A request with no recording, and how it differs from the nearest one."""

    case: str
    request: StoredRequest
    hint: str | None = None  # the cause in words, where it is not an edit
    texts: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)  # before and after, by path
    # The paths that are options, each with the entry of `ignore_fields` that would cover it, if any.
    options: dict[str, str | None] = field(default_factory=dict)

    @cached_property
    def edits(self) -> list[Edit]:
        """Its first few edits, apart from those to options."""
        paths = [path for path in self.texts if path not in self.options][:_MOST_EDITS]
        return [edit for path in paths for edit in word_edits(path, *self.texts[path])]

    @cached_property
    def cause(self) -> Hashable:
        """What it shares with the misses of the same edit. An option's values may be each test's own."""
        if self.hint:
            return self.hint
        edits = tuple(
            (without_indexes(edit.path), tuple(edit.removed), tuple(edit.added)) for edit in self.edits
        )
        return frozenset(self.options), edits

    def only(self, paths: Collection[str]) -> "Miss":
        """Return the miss as if it differed in these paths alone."""
        return replace(
            self,
            texts={path: texts for path, texts in self.texts.items() if path in paths},
            options={path: name for path, name in self.options.items() if path in paths},
        )


def grouped(misses: Sequence[Miss], ignored: Sequence[str]) -> list[MissGroup]:
    """Return the misses in groups, the largest first. `ignored` is the project's `ignore_fields`."""
    return [describe(group, ignored) for group in by_cause(misses)]


def by_cause(misses: Sequence[Miss]) -> list[list[Miss]]:
    """Group by a changed option, then by the edit, and those left alone by the fields that differ."""
    groups, left = [], list(misses)
    while True:
        option = _commonest_option(left)
        if option is None:
            break
        groups.append([miss for miss in left if option in miss.options])
        left = [miss for miss in left if option not in miss.options]
    by_edit, by_place = defaultdict(list), defaultdict(list)
    for miss in left:
        by_edit[miss.cause].append(miss)
    for group in by_edit.values():
        if len(group) > 1:
            groups.append(group)
        else:
            by_place[group[0].hint, frozenset(map(without_indexes, group[0].texts))].append(group[0])
    return sorted([*groups, *by_place.values()], key=len, reverse=True)


def _commonest_option(misses: Sequence[Miss]) -> str | None:
    counts = Counter(option for miss in misses for option in miss.options)
    return next((option for option, count in counts.most_common(1) if count > 1), None)


def describe(misses: Sequence[Miss], ignored: Sequence[str]) -> MissGroup:
    """Return one group of `by_cause`, or a part of one: what all share, and what some have besides."""
    shared = [option for option in misses[0].options if all(option in miss.options for miss in misses)]
    if not shared or len({miss.cause for miss in misses}) == 1:
        return _alike(misses, ignored)
    group = _alike([miss.only(shared) for miss in misses], ignored)
    rests = [miss.only(miss.texts.keys() - shared) for miss in misses if len(miss.texts) > len(shared)]
    group.also = grouped(rests, ignored)
    for other in group.also:
        other.ignore_fields = []  # one line to copy is enough for one run
    group.headers = _headers(misses)
    if len(rests) == len(misses):  # no rule for what they share would mend any
        group.mask, group.ignore_fields = None, []
    return group


def _alike(misses: Sequence[Miss], ignored: Sequence[str]) -> MissGroup:
    first = misses[0]
    group = MissGroup(
        count=len(misses),
        cases=sorted({miss.case for miss in misses}),
        request=f"{first.request.method} {first.request.url}",
        hint=first.hint,
        mask=mask_for([texts for path, texts in first.texts.items() if not path.startswith(HEADER)]),
        headers=_headers(misses),
    )
    if len({miss.cause for miss in misses}) > 1:
        group.hint = "Each differs from its nearest recording in its own way. The first:"
    elif max(len(first.edits), len(first.options), len(first.texts) - len(first.options)) > _MOST_EDITS:
        group.hint = "The first few of many differences from the nearest recording:"
    for option in list(first.options)[:_MOST_EDITS]:
        values = Counter(miss.texts[option] for miss in misses if option in miss.options)
        for texts, _ in values.most_common(_MOST_VALUES):
            group.edits += word_edits(option, *texts)
    group.edits += first.edits[:_MOST_EDITS]
    names = [miss.options.get(path) for miss in misses for path in miss.texts]
    if names and all(names) and not group.mask:
        group.ignore_fields = list(dict.fromkeys([*ignored, *filter(None, names)]))
    return group


def _headers(misses: Sequence[Miss]) -> list[str]:
    paths = {path for miss in misses for path in miss.texts if path.startswith(HEADER)}
    return sorted(path.removeprefix(HEADER) for path in paths)
