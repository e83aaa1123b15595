"""Groups a project's stale tests by the edit that made them so."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

from harness.audit.accepted import Accepted
from harness.audit.edits import edits_in, mark_of, what_happened
from harness.audit.observed import Difference
from harness.explain.fields import without_indexes


@dataclass(frozen=True, slots=True)
class ShownEdit:
    """One place where a request differs from the recorded one. With no `path`, `note` says what else does."""

    path: str | None
    before: str | None = None  # None: the field is absent
    after: str | None = None
    note: str | None = None
    removed: tuple[str, ...] = ()  # the changed words alone
    added: tuple[str, ...] = ()
    is_accepted: bool = False

    @classmethod
    def all_in(cls, difference: Difference, accepted: Accepted, redact: Sequence[str]) -> list[Self]:
        """Return a difference's edits."""
        if difference.recorded is None or difference.only_varies:
            return []
        earlier = accepted.like(difference.cassette, difference.recorded_digest)
        is_accepted = accepted.covers(difference)
        edits = [] if difference.kind == "crossed" else edits_in(difference, redact)
        if not edits:
            return [cls(None, note=f"A request {what_happened(difference)}.", is_accepted=is_accepted)]
        marks = {mark for each in earlier for mark in each.edits}
        are_old = [is_accepted or mark_of(edit) in marks for edit in edits]
        if all(are_old) and not is_accepted:  # one of the accepted edits has been undone
            are_old = [False] * len(edits)
        return [
            cls(edit.path, edit.before, edit.after, None, tuple(edit.removed), tuple(edit.added), is_old)
            for edit, is_old in zip(edits, are_old, strict=True)
        ]

    def kind(self) -> Hashable:
        """Return what it shares with the same edit in another test.

        A setting such as `max_tokens` or `model` is one edit, though each test has its own values.
        """
        if self.path is None:
            return self.note
        texts = [text for text in (self.before, self.after) if text is not None]
        if all(len(text.split()) <= 1 for text in texts):
            return without_indexes(self.path), self.before is None, self.after is None
        return without_indexes(self.path), self.removed, self.added


@dataclass(slots=True)
class EditGroup:
    """Edits that the same tests have. Each is shown as the first of those has it."""

    tests: list[str]
    edits: list[ShownEdit]
    is_accepted: bool
    has_other_values: bool = False  # in other tests of the group


def grouped(edits_by_test: Sequence[tuple[str, Sequence[ShownEdit]]]) -> list[EditGroup]:
    """Return the groups: the new before the accepted, and the largest first. A test may be in several."""
    tests: dict[Hashable, dict[str, ShownEdit]] = defaultdict(dict)
    for test, edits in edits_by_test:
        for edit in edits:
            tests[edit.kind(), edit.is_accepted].setdefault(test, edit)
    groups: dict[Hashable, EditGroup] = {}
    for edit_in in tests.values():
        first = next(iter(edit_in.values()))
        group = groups.setdefault(
            (*edit_in, first.is_accepted), EditGroup(list(edit_in), [], first.is_accepted)
        )
        group.edits.append(first)
        group.has_other_values |= len({(edit.removed, edit.added) for edit in edit_in.values()}) > 1
    return sorted(groups.values(), key=lambda group: (group.is_accepted, -len(group.tests)))
