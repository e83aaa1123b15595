"""Groups a project's stale tests by the edit that made them so."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

from harness.audit.edits import edits_in, what_happened
from harness.audit.observed import Difference
from harness.explain.fields import without_indexes
from harness.rewrite.secrets.scrub import Scrubber
from harness.settings import Project


@dataclass(frozen=True, slots=True)
class ShownEdit:
    """One place where a request differs from the recorded one. With no `path`, `note` says what else does."""

    path: str | None
    before: str | None = None  # None: the field is absent
    after: str | None = None
    note: str | None = None
    removed: tuple[str, ...] = ()  # the changed words alone
    added: tuple[str, ...] = ()

    @classmethod
    def all_in(cls, difference: Difference, project: Project) -> list[Self]:
        """Return a difference's edits, without what the project's `redact` rules match."""
        if difference.recorded is None:
            return []
        edits = []
        if difference.kind != "crossed":
            edits = edits_in(difference, Scrubber(project.settings.redact).data)
        shown = [cls(e.path, e.before, e.after, None, tuple(e.removed), tuple(e.added)) for e in edits]
        if shown or difference.only_varies:
            return shown
        return [cls(None, note=f"A request {what_happened(difference)}.")]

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
    has_other_values: bool  # in other tests of the group


def grouped(edits_by_test: Sequence[tuple[str, Sequence[ShownEdit]]]) -> list[EditGroup]:
    """Return the groups, the largest first. A test with several edits may be in several."""
    tests: dict[Hashable, dict[str, ShownEdit]] = defaultdict(dict)
    for test, edits in edits_by_test:
        for edit in edits:
            tests[edit.kind()].setdefault(test, edit)
    groups: dict[tuple[str, ...], EditGroup] = {}
    for edit_in in tests.values():
        group = groups.setdefault(tuple(edit_in), EditGroup(list(edit_in), [], False))
        group.edits.append(next(iter(edit_in.values())))
        group.has_other_values |= len({(edit.removed, edit.added) for edit in edit_in.values()}) > 1
    return sorted(groups.values(), key=lambda group: -len(group.tests))
