"""What the gate says in a test that has drifted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.audit.accepted import Accepted
from harness.audit.edits import edits_in, mark_of, what_happened
from harness.audit.forms import digest_of
from harness.audit.observed import Difference
from harness.report import display
from harness.report.cases.case_lines import edit_lines

_MOST_REQUESTS, _MOST_EDITS = 3, 5
_ADVICE = (
    "If the change is intended, record the test again. `harness audit` gives the command.\n"
    "To keep the old recording, or if only an id or a date varies:  "
    'harness accept --vcr --reason "..."'
)


def failure_of(differences: Sequence[Difference], accepted: Accepted) -> str:
    """Return the failure's message."""
    distinct = list({digest_of(each.sent): each for each in differences}.values())  # a client tries again
    blocks = ["\n".join(_lines(each, accepted)) for each in distinct[:_MOST_REQUESTS]]
    if len(distinct) > _MOST_REQUESTS:
        blocks.append(f"And {display.count(len(distinct) - _MOST_REQUESTS, 'more request')}.")
    return "\n\n".join([*blocks, _ADVICE])


def _lines(difference: Difference, accepted: Accepted) -> Iterator[str]:
    """Only the edits that are new are shown, if there are any."""
    earlier = [
        each for each in accepted.of(difference.cassette) if each.recorded == difference.recorded_digest
    ]
    edits = edits_in(replace(difference, masks=[mask for each in earlier for mask in each.masks]))
    marks = {mark for each in earlier for mark in each.edits}
    edits = [edit for edit in edits if mark_of(edit) not in marks] or edits
    request = display.one_line(f"{difference.sent['method']} {difference.sent['url']}")
    yield f"Stale: the request {what_happened(difference)}."
    yield f"{request}, against {display.one_line(difference.cassette, 300)}"
    if edits:
        yield ""
    yield from (f"  {line}" for line in edit_lines(edits[:_MOST_EDITS]))
    if len(edits) > _MOST_EDITS:
        yield f"  and {display.count(len(edits) - _MOST_EDITS, 'more edit')}"
