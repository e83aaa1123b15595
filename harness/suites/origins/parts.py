"""What a row holds of its case's parts, and what two rows show to have been edited."""

import re
from collections.abc import Callable
from typing import Any, Literal

from harness.data import map_strings
from harness.store.format import Stored
from harness.suites.case import Case
from harness.suites.outputs.plain import as_formatters_read, as_text, digest, plain
from harness.suites.results.scorecard import Row
from harness.textdiff import shared_length

LONGEST_LABEL = 1000  # characters that a baseline holds; past that, the start and a digest
_LONGEST_QUOTED = 60
WITHHELD = "[withheld]"  # in place of a stored label that holds what a newer rule hides
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")
Part = Literal["label", "input", "tags", "extra"]


class CaseEdit(Stored):
    """How a case was edited."""

    parts: list[Part] = []  # empty if the earlier row does not tell, so that it may have been any of them
    old_label: Any = None  # these two are set when "label" is among the parts
    new_label: Any = None


def note_parts(row: Row, case: Case, scrubbed: Callable[[Any], Any]) -> None:
    """Give a row its case's label, and digests of the rest. They explain an edit, and never make one."""
    row.expected = _bounded(map_strings(scrubbed(plain(case.expected)), _without_opaque_words))
    row.input_digest = digest(plain(case.input))
    if case.extra:
        row.extra_digest = digest(plain(case.extra))


def _without_opaque_words(text: str) -> str:
    """A replay may not know a credential that `record` did. A label only explains an edit, so hide any."""

    def hidden(word: re.Match[str]) -> str:
        if word[0].isalpha() or word[0].isdigit():
            return word[0]
        return f"[hidden {digest(word[0])[:4]}]"

    return _LONG_RUN.sub(hidden, text)


def _bounded(label: Any) -> Any:
    text = as_text(label)
    if len(text) <= LONGEST_LABEL:
        return label
    if isinstance(label, str):
        text = label
    return f"{text[:LONGEST_LABEL]}… (digest {digest(label)})"


def edit_between(before: Row, after: Row) -> CaseEdit | None:
    """Return how a case was edited between two of its rows, or None if it was not."""
    if before.case == after.case:
        return None
    if not (before.input_digest and after.input_digest):
        return CaseEdit()
    others: list[Part] = []
    if before.input_digest != after.input_digest:
        others.append("input")
    if before.tags != after.tags:
        others.append("tags")
    if before.extra_digest != after.extra_digest:
        others.append("extra")
    old, new = (as_formatters_read(as_text(row.expected)) for row in (before, after))
    if others and old == new:
        return CaseEdit(parts=others)
    # With no other part edited it is the label, even where scrubbing leaves the two alike.
    return CaseEdit(parts=["label", *others], old_label=before.expected, new_label=after.expected)


def has_long_label(edit: CaseEdit) -> bool:
    """Return whether `edit_words` quotes only a part of the labels."""
    return any(len(as_text(label)) > _LONGEST_QUOTED for label in (edit.old_label, edit.new_label))


def edit_words(edit: CaseEdit) -> str:
    """Say what was edited, as in: the expected value was edited from "sales" to "billing"."""
    names = {"input": "the input", "tags": "the tags", "extra": "the other columns"}
    others = " and ".join(names[part] for part in edit.parts if part != "label")
    if "label" not in edit.parts:
        verb = "was" if edit.parts in ([], ["input"]) else "were"
        return f"{others or 'the case'} {verb} edited"
    words = "the expected value was edited"
    old, new = as_text(edit.old_label), as_text(edit.new_label)
    if old != new:
        start = 0
        if has_long_label(edit):  # from a little before where the two part
            start = max(0, shared_length(old, new) - _LONGEST_QUOTED // 3)
        words += f" from {_excerpt(old, start)} to {_excerpt(new, start)}"
    if others:
        words += f", and {others} too"
    return words


def _excerpt(text: str, start: int) -> str:
    excerpt = text[start : start + _LONGEST_QUOTED]
    if start:
        excerpt = "…" + excerpt
    if start + _LONGEST_QUOTED < len(text):
        excerpt += "…"
    return excerpt
