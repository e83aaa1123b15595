"""What `harness accept --vcr` writes."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness.audit.accepted import HEAD, VERSION, VERSION_FIELD, Accepted, AcceptedRequest, NewerFile, text_of
from harness.audit.driver import Run
from harness.audit.edits import edits_in, mark_of
from harness.audit.forms import digest_of, masked
from harness.audit.observed import Difference
from harness.errors import DamagedFile
from harness.settings import Project


def files_for(project: Project, run: Run, reason: str, *, is_whole: bool) -> dict[Path, str | None]:
    """Return each file that must change, with its new text or None. `is_whole`: no path narrowed the run."""
    root, redact = project.root, project.settings.redact
    accepted = Accepted(root)
    earlier = dict(_earlier(accepted))
    requests: dict[str, list[AcceptedRequest]] = defaultdict(list)
    for test in run.tests.values():
        for difference in test.differences:
            # A test that a refusal fails needs no gate, and one day the app may swallow that refusal.
            if difference.kind != "refused" or test.outcome != "failed":
                _add(requests[difference.cassette], _request(test.id, difference, reason, earlier, redact))
    for cassette, old in earlier.items():
        for request in old:
            if _may_still_be_sent(request, run, has_cassette=not is_whole or (root / cassette).exists()):
                _add(requests[cassette], request)
    files: dict[Path, str | None] = dict.fromkeys(accepted.files())
    for cassette, own in requests.items():
        files[accepted.path_for(cassette)] = text_of(cassette, sorted(own, key=lambda each: each.test))
    if not (accepted.folder / HEAD).exists():
        files[accepted.folder / HEAD] = (
            json.dumps({VERSION_FIELD: VERSION, "reason": reason}, indent=1) + "\n"
        )
    return {path: text for path, text in files.items() if not _holds(path, text)}


def _earlier(accepted: Accepted) -> Iterator[tuple[str, list[AcceptedRequest]]]:
    for path in accepted.files():
        try:
            yield accepted.read(path)
        except NewerFile:
            raise
        except DamagedFile:
            continue  # as after a merge. It is written anew, and what this run leaves out fails the gate


def _request(
    test: str,
    difference: Difference,
    reason: str,
    earlier: dict[str, list[AcceptedRequest]],
    redact: list[str],
) -> AcceptedRequest:
    """Return the request to keep. One that is accepted already stays as it is, with its reason."""
    for request in earlier.get(difference.cassette, ()):
        has_its_masks = {mask.place for mask in difference.sent_masks} <= {
            mask.place for mask in request.masks
        }
        if has_its_masks and request.covers(difference.sent, difference.recorded_digest):
            return request
    sent = digest_of(masked(difference.sent, difference.sent_masks))
    edits = tuple(map(mark_of, edits_in(difference, redact)))
    return AcceptedRequest(
        test, reason, edits, difference.recorded_digest, sent, tuple(difference.sent_masks)
    )


def _add(requests: list[AcceptedRequest], new: AcceptedRequest) -> None:
    if not any((each.recorded, each.sent) == (new.recorded, new.sent) for each in requests):
        requests.append(new)


def _may_still_be_sent(request: AcceptedRequest, run: Run, *, has_cassette: bool) -> bool:
    """Return whether this run cannot tell that an accepted request is no longer sent."""
    if request.test in run.tests:
        return run.tests[request.test].outcome != "passed"
    return has_cassette  # the test may be deselected, or in a file that this machine skips


def _holds(path: Path, text: str | None) -> bool:
    """A formatter's or git's changes to a file are no reason to write it."""
    if text is None or not path.exists():
        return text is None and not path.exists()
    try:
        return bool(json.loads(path.read_bytes()) == json.loads(text))
    except ValueError:
        return False
