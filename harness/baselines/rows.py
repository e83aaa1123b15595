"""Comparing one case's row with its row in a baseline."""

from collections.abc import Iterator, Sequence
from typing import Literal

from harness.baselines.pending import judged_alike
from harness.baselines.upgrade import rediagnosed
from harness.suites.origins.parts import edit_between, edit_words
from harness.suites.outputs.plain import as_formatters_read, as_text
from harness.suites.results.scorecard import Row

Difference = Literal["outputs", "recordings", "cases", "metrics"]
DIFFERENCES: tuple[Difference, ...] = ("outputs", "recordings", "cases", "metrics")
Change = tuple[Difference, str]
_EXTRAS = "a table's order or labels, a class, or a field that to_dict leaves out"


def compare_row(
    before: Row, after: Row, *, upgraded: bool, has_pending: bool = False
) -> tuple[Row, list[Change]]:
    """Return the baseline's row as today's diagnosis reads it, and how the new row differs from that.

    A case's snapshot calls this in its own item, and the verdict for the whole suite. `has_pending` says
    that a judge of the suite is pending: what judges ask about a changed output is then no change of its own.
    """
    if upgraded:
        before = rediagnosed(before, after)
    if after.pending or (has_pending and not before.has_output_of(after)):
        return before, list(row_changes(judged_alike(before, after), after))
    return before, list(row_changes(before, after))


def row_changes(before: Row, after: Row) -> Iterator[Change]:
    """Yield each way in which two rows of a case differ, with words for it."""
    same_case = before.case == after.case
    if edit := edit_between(before, after):
        yield "cases", edit_words(edit)
    same_output = before.has_output_of(after)
    if after.status == "no_verdict":
        if (after.failed or after.pending) and not same_output:  # only a judge missed
            yield "outputs", "the output changed"
        return
    if before.recordings != after.recordings:
        yield "recordings", recordings_words([before], [after])
    elif (before.calls, before.repeats) != (after.calls, after.repeats):
        yield "outputs", f"it made {after.calls} calls, not {before.calls}"
    if after.out_of_step:
        yield "outputs", "its service calls come in another order, or after other writes, than recorded"
    writes, writes_now = ((row.write_order or "").partition(":")[0] for row in (before, after))
    if writes == writes_now and before.write_order != after.write_order:
        yield "outputs", "it makes its writes in another order"
    same_status = (before.status, before.cause, before.raised) == (after.status, after.cause, after.raised)
    if not same_status:
        yield "outputs", f"it was {_state(before)} and is {_state(after)}"
    elif not same_output and is_formatters_change(before, after):
        yield "outputs", f"{before.rewritten} has been rewritten, as by a formatter that turns 1.0 into 1"
    elif not same_output:
        yield "outputs", _output_words(before, after)
    if before.findings != after.findings:
        then, now = (", ".join(row.findings) or "none" for row in (before, after))
        yield "outputs", f"findings went from {then} to {now}"
    if before.stages != after.stages:
        yield "outputs", "its stages kept or dropped other items"
    rescored = [
        name
        for name in after.scores
        if name in before.scores and _scoring(before, name) != _scoring(after, name)
    ]
    if rescored and same_case and same_output and same_status and before.stages == after.stages:
        yield "metrics", f"{', '.join(rescored)} scores the same output differently"


def is_formatters_change(before: Row, after: Row) -> bool:
    """Return whether two outputs differ only in a way that the rewriting of the baseline's file explains."""
    if not before.rewritten:
        return False
    old, new = as_text(before.output), as_text(after.output)
    return old != new and as_formatters_read(old) == as_formatters_read(new)


def unchecked_in(before: Row, after: Row) -> Iterator[str]:
    """Yield what a run knows of a case and the baseline's row does not, so that it cannot be compared."""
    if before.write_order is None and after.write_order:
        yield "the order of writes"
    if before.key_order is None and after.key_order:
        yield "the order of an OrderedDict"
    if before.output_extras is None and after.output_extras:
        yield f"what the output holds beyond its data ({_EXTRAS})"


def _output_words(before: Row, after: Row) -> str:
    if before.has_output_of(after.model_copy(update={"output_credentials": []})):
        return "the output has another credential behind its placeholder"
    if before.has_output_of(after.model_copy(update={"key_order": None})):
        return "the order of an OrderedDict in the output changed"
    if before.has_output_of(after.model_copy(update={"key_order": None, "output_extras": None})):
        return f"the output changed in what its data does not show ({_EXTRAS})"
    return "the output changed"


def _scoring(row: Row, metric: str) -> tuple[object, ...]:
    return row.scores[metric], row.counts.get(metric), metric in row.failed


def _state(row: Row) -> str:
    if row.status != "unscored":
        return row.status.replace("_", " ")
    return (
        f"unscored ({row.layer}, {row.cause}{', ' + row.raised if row.layer == 'app' and row.raised else ''})"
    )


def recordings_words(before: Sequence[Row], after: Sequence[Row]) -> str:
    """Say how the recordings that some rows use have changed."""
    old, new = ({name for row in rows for name in row.recordings} for rows in (before, after))
    if len(new) == len(new - old) == 1:
        return "the one recording is new"
    if new - old:
        return f"{len(new - old):,} of {len(new):,} recordings {'is' if len(new - old) == 1 else 'are'} new"
    if old - new:
        return f"no new recordings, and {len(old - new):,} of {len(old):,} no longer used"
    return "the same recordings go to other cases"
