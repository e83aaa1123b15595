"""The lines that tell a group of misses in a terminal, and in the failure of a case or a marked test."""

from collections.abc import Iterator

from harness.explain.explanation import MissGroup
from harness.explain.masks import setting
from harness.gate.receipt import Receipt
from harness.report import display
from harness.report.cases.case_lines import edit_lines

MAY_IGNORE = "If the recorded replies still hold after that change, ignore it"
_MOST_OTHERS = 3
_WHERE = "in [tool.harness] of pyproject.toml:"


def step_for_shared_edit(receipt: Receipt) -> tuple[str, str] | None:
    """Return the advice and the command, if an edit has changed what an import or a wide fixture asks.

    It names one suite. The others that share the request get the same reply.
    """
    suites = [name for problem in receipt.problems for name in problem.needed_by]
    if not suites or not any(group.edits for group in receipt.misses):
        return None
    return "Record the new requests and compare", display.command("rebuild", suites[0])


def also_differ(group: MissGroup) -> str:
    """Return the words that lead to what some misses of a group have besides its edit."""
    return f"{group.count:,} of them also {'differs' if group.count == 1 else 'differ'}"


def group_blocks(group: MissGroup) -> Iterator[list[str]]:
    """Yield a group's blocks of lines: whose misses they are, the edit, the advice and what else differs."""
    one_edit = ", all from one edit" if group.count > 1 and not group.hint else ""
    have = "has" if group.count == 1 else "have"
    cases = display.listed(group.cases, 3)
    head = f"{display.count(group.count, 'request')} {have} no recording{one_edit} ({cases}):"
    yield [head, f"  {display.one_line(group.request, 200)}", *_hint(group)]
    yield from _details(group)


def failure_lines(group: MissGroup) -> list[str]:
    """Return the lines that follow the news of one miss."""
    lines = _hint(group)
    for block in _details(group):
        if block:
            lines += ["", *block]
    return lines


def _hint(group: MissGroup) -> list[str]:
    return [f"  {group.hint}"] if group.hint else []


def _details(group: MissGroup) -> Iterator[list[str]]:
    yield [f"  {line}" for line in edit_lines(group.edits)]
    if group.mask:
        yield [
            f"If that text changes by itself, mask it {_WHERE}",
            f"  mask = ['{group.mask}']",
        ]
    if group.ignore_fields:
        yield [f"{MAY_IGNORE} {_WHERE}", f"  {setting('ignore_fields', group.ignore_fields)}"]
    for other in group.also[:_MOST_OTHERS]:
        yield [f"{also_differ(other)} ({display.listed(other.cases, 3)}):", *_hint(other)]
        yield from _details(other)
    rest = sum(other.count for other in group.also[_MOST_OTHERS:])
    if rest:
        yield [f"{rest:,} more of them have other differences too, which `pytest` shows in each failure."]
