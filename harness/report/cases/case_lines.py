"""Describe one case in terminal lines: what changed, and why it has no score."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from harness.explain.edits import word_edits
from harness.explain.explanation import Edit
from harness.proof.compare import differences
from harness.report import display
from harness.report.cases.case_changes import ONLY_A_DIGEST
from harness.suites.reply_check import DECLARE_REPLY
from harness.suites.results.evidence import Evidence
from harness.suites.results.scorecard import Row

_MOST_PLACES = 3
_LIBRARY = re.compile(r'site-packages|[/\\]lib[/\\]python3|"<frozen ', re.IGNORECASE)


def edit_lines(edits: Sequence[Edit]) -> Iterator[str]:
    """Yield each edit as a `-` and a `+` line, under its path."""
    path = None
    for edit in edits:
        if edit.path != path:
            yield display.one_line(path := edit.path)
        for sign, text in (("-", edit.before), ("+", edit.after)):
            yield f"{sign} {'(absent)' if text is None else display.one_line(text, 400)}"


def change_lines(before: Row, after: Row, evidence: Evidence | None = None) -> Iterator[str]:
    """Yield the scores that moved, with their reasons, and the first places where the output differs."""
    if before.status == after.status == "scored":
        for name, score in after.scores.items():
            if name in before.scores and name not in after.pending and (old := before.scores[name]) != score:
                is_count = evidence is not None and name in evidence.counted
                fraction = not is_count and all(0 <= (value or 0) <= 1 for value in (old, score))
                moved = " -> ".join(display.value(value, fraction) for value in (old, score))
                note = evidence and name not in after.failed and evidence.metric_notes.get(name)
                why = f" ({display.one_line(note, 300)})" if note else ""
                yield f"{display.one_line(name)}: {moved}{why}"
    if before.output_digest != after.output_digest:
        yield ONLY_A_DIGEST
    elif before.status == "scored" and (after.status == "scored" or after.failed or after.pending):
        for path, old_text, new_text in islice(
            differences(before.output, after.output, "output"), _MOST_PLACES
        ):
            yield from edit_lines(word_edits(path, old_text, new_text)[:_MOST_PLACES])


def reason_lines(row: Row, evidence: Evidence | None) -> Iterator[str]:
    """Yield why the case, or one of its metrics, has no score."""
    if evidence is None:
        return
    if row.status == "unscored":
        reason, advice, _ = (evidence.reason or "").partition(DECLARE_REPLY)
        yield display.one_line(reason.rstrip(), 400)
        if evidence.failed_text:
            yield f"reply: {display.one_line(evidence.failed_text, 200)}"
        if advice:
            yield advice
        if row.layer == "app" and evidence.traceback:
            frames = [line.strip() for line in evidence.traceback.splitlines() if line.startswith("  File ")]
            own = [frame for frame in frames if not _LIBRARY.search(frame)]
            yield from (display.one_line(frame, 300) for frame in (own or frames)[-1:])
    elif row.status == "scored":
        yield from (
            display.one_line(f"{name}: {evidence.metric_notes.get(name)}", 400) for name in row.failed
        )


def item_failure(
    has_baseline: bool, before: Row | None, row: Row, evidence: Evidence, changes: Sequence[tuple[str, str]]
) -> str:
    """Return the message with which pytest fails a case."""
    if before is None:
        head = (
            "This case is not in the baseline."
            if has_baseline
            else "This suite has no baseline to compare with."
        )
        return "\n".join([head, *reason_lines(row, evidence)])
    head = display.one_line(f"Changed: {'; '.join(text for _, text in changes)}.", 400)
    return "\n".join([head, *change_lines(before, row, evidence), *reason_lines(row, evidence)])
