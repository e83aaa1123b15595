"""Lay out what needs a maintainer, the same way in every report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.gate.receipt import Objection, Receipt
from harness.report import display
from harness.report.markdown_escape import code, prose

_ACCEPT_CANNOT = "Mend it, or ask a maintainer to let it through. Accepting again will not."
_MOST_IN_A_COMMENT = 15  # the shortest form of a comment has them too, and must fit


class ObjectionGroup(NamedTuple):
    """One suite's objections, or the project's, with the reason that they were accepted with."""

    suite: str | None
    reason: str | None
    sentences: list[str]


def objection_groups(objections: Sequence[Objection]) -> list[ObjectionGroup]:
    """Return them grouped, in the order that they came in."""
    groups = defaultdict(list)
    for objection in objections:
        groups[objection.suite, objection.reason].append(objection.words)
    return [ObjectionGroup(suite, reason, sentences) for (suite, reason), sentences in groups.items()]


def offence(objections: Sequence[Objection]) -> str:
    """Return in a few words what the branch has done."""
    kinds = {objection.kind for objection in objections}
    parts = []
    if "worse" in kinds:
        parts.append("worse than its base")
    elif "fell" in kinds:
        parts.append("a score fell")
    if "loosened" in kinds:
        parts.append("the gate is loosened")
    return ", and ".join(parts)


def terminal_lines(receipt: Receipt) -> Iterator[str]:
    """Yield the block that ends a run under `--base`."""
    if not receipt.objections:
        return
    lead = "Failed" if receipt.is_held else "For a maintainer"
    yield f"{lead}: {offence(receipt.objections)}."
    for suite, reason, sentences in objection_groups(receipt.objections):
        accepted = f", accepted because: {display.one_line(reason, 600)}" if reason else ":"
        yield f"  {display.one_line(suite or 'The project')}{accepted}"
        yield from (f"    {display.one_line(sentence, 600)}" for sentence in sentences)
    if receipt.is_held:
        yield _ACCEPT_CANNOT
        yield "In the workflow that `harness init` writes, they add the GitHub label harness-approved."


def markdown_blocks(receipt: Receipt) -> Iterator[str]:
    """Yield the same for a comment, where it comes first."""
    if not receipt.objections:
        return
    yield "### For a maintainer"
    lines = []
    for suite, reason, sentences in objection_groups(receipt.objections[:_MOST_IN_A_COMMENT]):
        accepted = f", accepted because: {prose(reason, 200)}" if reason else ""
        lines.append(f"- {code(suite) if suite else 'The project'}{accepted}")
        # The mark keeps a number at the start of a sentence from opening a list.
        lines += [f"  - 🔸 {prose(sentence, 300)}" for sentence in sentences]
    yield "\n".join(lines)
    more = len(receipt.objections) - _MOST_IN_A_COMMENT
    if more > 0:
        yield f"And {more:,} more, in the job's log."
    if receipt.is_held:
        yield _ACCEPT_CANNOT
