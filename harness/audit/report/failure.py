"""What the gate says in a test that has drifted."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.audit.accepted import Accepted
from harness.audit.edits import edits_in, mark_of, scrubbed, what_happened
from harness.audit.forms import digest_of
from harness.audit.observed import Difference
from harness.errors import UsageError
from harness.report import display
from harness.report.cases.case_lines import edit_lines
from harness.settings import Project

_MOST_REQUESTS, _MOST_EDITS = 3, 5


def failure_of(differences: Sequence[Difference], accepted: Accepted, test: str) -> str:
    """Return the failure's message. `test` is as a command takes it."""
    redact = []
    with contextlib.suppress(UsageError):  # a run with settings has stopped for it already
        redact = Project.at(accepted.root).settings.redact
    distinct = list({digest_of(each.sent): each for each in differences}.values())  # a client tries again
    blocks = ["\n".join(_lines(each, accepted, redact)) for each in distinct[:_MOST_REQUESTS]]
    if len(distinct) > _MOST_REQUESTS:
        blocks.append(f"And {display.count(len(distinct) - _MOST_REQUESTS, 'more request')}.")
    advice = (
        "If the change is intended, record the test again. `harness audit` gives the command.\n"
        "To keep the old recording, or if only an id or a date varies:\n"
        f"  {display.visible(display.command('accept', '--vcr', '--reason', '...', test))}"
    )
    return "\n\n".join([*blocks, advice])


def _lines(difference: Difference, accepted: Accepted, redact: Sequence[str]) -> Iterator[str]:
    """Only the edits that are new are shown, if there are any."""
    earlier = accepted.like(difference.cassette, difference.recorded_digest)
    edits = edits_in(replace(difference, masks=[mask for each in earlier for mask in each.masks]), redact)
    marks = {mark for each in earlier for mark in each.edits}
    edits = [edit for edit in edits if mark_of(edit) not in marks] or edits or edits_in(difference, redact)
    url = scrubbed(difference.sent["url"].partition("?")[0], redact)
    request = display.one_line(f"{difference.sent['method']} {url}")
    yield f"Stale: the request {what_happened(difference)}."
    yield f"{request}, against {display.one_line(difference.cassette, 300)}"
    if edits:
        yield ""
    yield from (f"  {line}" for line in edit_lines(edits[:_MOST_EDITS]))
    if len(edits) > _MOST_EDITS:
        yield f"  and {display.count(len(edits) - _MOST_EDITS, 'more edit')}"
