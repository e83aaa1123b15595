"""Lays a summary out, for the terminal and as Markdown. Both have the same sections."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, get_args

from harness.audit.report.groups import EditGroup
from harness.audit.report.summary import AuditedTest, NotAudited, Status, Summary
from harness.report import markdown_escape
from harness.report.display import count, listed, one_line

ACCEPT = 'harness accept --vcr --reason "..."'
_LONGEST_COMMAND = 400  # characters, on a terminal
_FIRST_TEST_ONLY = "This records the first. `harness audit --markdown` prints the command for all:"
_DIFFERING = ("stale", "varies", "unrecorded")
_COUNTED: dict[Status, str] = {
    "varies": "differ only in what varies",
    "unrecorded": "without a recording",
    "damaged": "with a damaged cassette",
    "skipped": "skipped, and so not audited",
    "idle": "without a call",
}


class Section(NamedTuple):
    """A heading in our own words, and lines that may hold any text."""

    heading: str
    lines: Sequence[str] = ()
    language: str = "text"  # of Markdown's code block


class Room(NamedTuple):
    """How much a view shows."""

    groups: int
    edits: int  # of a group
    items: int  # of any other list


_SCREEN, _PAGE = Room(5, 2, 3), Room(25, 5, 25)


def for_terminal(summary: Summary) -> str:
    """Return the summary in about one screen."""
    return _as_text(_headline(summary), [*_sections(summary, _SCREEN), *_next_steps(summary, _SCREEN)])


def newly_accepted(summary: Summary) -> str:
    """Return what an accept takes in that no earlier one did, and what it leaves ungated."""
    new = [test for test in summary.tests if test.status in _DIFFERING and not test.is_accepted]
    groups = [group for group in summary.groups if not group.is_accepted]
    sections = list(_group_sections(groups, _SCREEN._replace(groups=_PAGE.groups, edits=_PAGE.edits)))
    sections += _varying_sections(new, _SCREEN)
    unrecorded = [test.id for test in new if test.status == "unrecorded" and test.outcome != "failed"]
    if unrecorded:
        sections.append(Section("These go on with no recording and no reply:", _first(unrecorded, _SCREEN)))
    sections += _not_audited([each for each in summary.not_audited if each.name not in unrecorded], _SCREEN)
    total = count(len(summary.tests), "vcrpy test")
    return _as_text(f"{len(new):,} of {total} sent a request that needed accepting.", sections)


def _as_text(headline: str, sections: Iterable[Section]) -> str:
    blocks = [headline]
    for section in sections:
        blocks.append("\n".join([section.heading, *(f"  {one_line(line, 600)}" for line in section.lines)]))
    return "\n\n".join(blocks)


def as_markdown(summary: Summary) -> str:
    """Return the summary for a pull request or an issue."""
    blocks = ["## harness audit", _headline(summary)]
    for section in [*_sections(summary, _PAGE), *_next_steps(summary, _PAGE)]:
        blocks.append(f"**{section.heading}**")
        if section.lines:
            blocks.append(markdown_escape.fenced(section.lines, section.language))
    return "\n\n".join(blocks) + "\n"


def _headline(summary: Summary) -> str:
    """Return how many tests have each status."""
    stale, total = summary.having("stale"), count(len(summary.tests), "vcrpy test")
    head = f"None of {total} is stale."
    if stale:
        verb = "is stale: it sends" if len(stale) == 1 else "are stale: they send"
        head = f"{len(stale):,} of {total} {verb} a request that is not the recorded one."
    elif summary.not_audited:
        head = f"No verdict: none of {total} was seen to be stale, but not all could be audited."
    others = [status for status in get_args(Status) if status != "stale" and summary.having(status)]
    counts = [f"{len(summary.having(status)):,} {_COUNTED.get(status, status)}" for status in others]
    return f"{head}\n{'The others' if stale else 'They are'}: {', '.join(counts)}." if counts else head


def _sections(summary: Summary, room: Room) -> Iterator[Section]:
    yield from _group_sections(summary.groups, room)
    yield from _varying_sections(summary.tests, room)
    yield from _cassette_sections(summary, room)
    yield from _not_audited(summary.not_audited, room)


def _group_sections(groups: Sequence[EditGroup], room: Room) -> Iterator[Section]:
    for group in groups[: room.groups]:
        yield _group(group, room)
    rest = groups[room.groups :]
    if rest:
        paths = dict.fromkeys(edit.path or "the calls" for group in rest for edit in group.edits)
        fuller = "--markdown" if room == _SCREEN else "--json"
        yield Section(
            f"{count(len(rest), 'more group')}, in `harness audit {fuller}`:", [listed(list(paths), 4)]
        )


def _not_audited(all_of_them: Sequence[NotAudited], room: Room) -> Iterator[Section]:
    names_by_reason = defaultdict(list)
    for each in all_of_them:
        names_by_reason[each.why].append(each.name)
    lines = [f"{_one_and_more(names)}: {why}" for why, names in names_by_reason.items()]
    if lines:
        yield Section("Not audited:", _first(lines, room._replace(items=2 * room.items)))


def _group(group: EditGroup, room: Room) -> Section:
    lines = []
    for edit in group.edits[: room.edits]:
        if edit.path is None:
            lines.append(str(edit.note))
            continue
        sides = (("-", edit.before), ("+", edit.after))
        lines += [edit.path, *(f"{sign} {'(absent)' if text is None else text}" for sign, text in sides)]
    if len(group.edits) > room.edits:
        lines.append(f"and {listed([edit.path or 'more' for edit in group.edits[room.edits :]], 3)}")
    if room != _PAGE:
        lines.append(f"in {_one_and_more(group.tests)}")
    else:
        lines += _first([f"in {test}" for test in group.tests], room)
    values = ", not all with these values" if group.has_other_values else ""
    accepted = ", accepted" if group.is_accepted else ""
    return Section(f"{count(len(group.tests), 'test')}{accepted}{values}:", lines, "diff")


def _varying_sections(tests: Sequence[AuditedTest], room: Room) -> Iterator[Section]:
    """Yield what differs from run to run."""
    tests_at = defaultdict(list)
    for test in tests:
        for place in test.varying:
            tests_at[place].append(test.id)
    if tests_at:
        lines = [f"{place}, in {_one_and_more(names)}" for place, names in tests_at.items()]
        yield Section(
            "A part of these varies between runs, which does not make a test stale:", _first(lines, room)
        )
    unsteady = [test.id for test in tests if test.is_unsteady]
    if unsteady:
        yield Section(
            "These send another request on another run or day, and not only another id or date, so the gate "
            "may fail them. Make the request steady, as by sorting a set, or filter it in vcrpy:",
            _first(unsteady, room),
        )


def _cassette_sections(summary: Summary, room: Room) -> Iterator[Section]:
    found = summary.cassettes
    if found.credentials:
        lines = [f"{each.file}: {listed(each.places, 3)}" for each in found.credentials]
        heading = (
            f"Credentials are in {count(len(lines), 'cassette')}. Revoke any that is real, and filter it:"
        )
        yield Section(heading, _first(lines, room))
    if found.broken:
        lines = [
            f"{each.file}, call {each.interaction}: {each.layer}, {each.cause}: {one_line(each.reason, 80)}"
            for each in found.broken
        ]
        yield Section(f"Recorded replies that are broken, {len(lines):,} in all:", _first(lines, room))
    if found.unplayed:
        lines = [f"{each.file}, call {each.interaction}: {each.request}" for each in found.unplayed]
        yield Section(f"Recorded calls that were never played, {len(lines):,} in all:", _first(lines, room))
    if found.unopened:
        unopened = count(len(found.unopened), "cassette")
        heading = f"No test of this run opened {unopened}. A skipped one may need them:"
        yield Section(heading, _first(found.unopened, room))
    if found.unsearched:
        yield Section("Not searched whole for credentials:", _first(found.unsearched, room))


def _next_steps(summary: Summary, room: Room) -> Iterator[Section]:
    again = summary.record_again
    if again:
        before = f" {again.before}" if again.before else ""
        heading = f"Record them again, with your key.{before}"
        if room == _PAGE:
            yield Section(heading, _continued(again.command), "sh")
        elif len(again.command) <= _LONGEST_COMMAND:
            yield Section(heading, [again.command])
        else:
            yield Section(f"{heading} {_FIRST_TEST_ONLY}", [again.first_test])
    differing = [test for test in summary.tests if test.status in _DIFFERING]
    accepted = sum(test.is_accepted for test in differing)
    if differing and accepted == len(differing):
        yield Section("All of this is accepted, and pytest fails any further change to a request.")
    elif accepted:
        heading = f"The requests of {count(accepted, 'test')} are accepted. To accept the others too:"
        yield Section(heading, [ACCEPT], "sh")
    elif summary.is_gated and not differing:
        yield Section("pytest fails any request that changes from now on.")
    else:
        start = "Or keep the recordings, and have" if again else "To have"
        yield Section(f"{start} pytest fail any request that changes from now on:", [ACCEPT], "sh")


def _continued(command: str) -> list[str]:
    """Return a command with a line for each word, since a code block's lines are cut when they are long."""
    words = [word if word == "&&" else shlex.quote(word) for word in shlex.split(command)]
    return [*(f"{word} \\" for word in words[:-1]), words[-1]]


def _one_and_more(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more"


def _first(lines: Sequence[str], room: Room) -> list[str]:
    if len(lines) <= room.items + 1:
        return list(lines)
    return [*lines[: room.items], f"and {len(lines) - room.items:,} more"]
