"""Stale vcrpy requests that a branch has accepted: each gets the reply to another request."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness.audit.accepted import Accepted, AcceptedRequest, is_of_a_cassette
from harness.gate.git import files_at
from harness.gate.receipt import Objection
from harness.report import display
from replay_harness_roots import VCR_BASELINE


def loosened(root: Path, commit: str) -> Iterator[Objection]:
    """Yield one objection for each reason, if the base had that gate. Raises `DamagedFile`."""
    files = files_at(root, commit, VCR_BASELINE, lambda _: True)
    if not files:
        return
    accepted = Accepted(root)
    if not accepted.folder.is_dir():
        yield Objection(kind="loosened", words=f"{VCR_BASELINE}/ was removed, so no vcrpy test is gated.")
        return
    known = set()
    for name in filter(is_of_a_cassette, files):
        cassette, requests = accepted.parse(files[name], f"{VCR_BASELINE}/{name} at {commit[:8]}")
        known |= {_what_it_allows(cassette, request) for request in requests}
    tests: dict[str, set[str]] = defaultdict(set)
    for cassette, requests in map(accepted.read, accepted.files()):
        for request in requests:
            if _what_it_allows(cassette, request) not in known:
                tests[request.reason].add(request.test)
    for reason, names in tests.items():
        which = f"{display.count(len(names), 'vcrpy test')}: {display.listed(sorted(names))}"
        yield Objection(kind="loosened", words=f"New stale requests were accepted in {which}", reason=reason)


def _what_it_allows(cassette: str, request: AcceptedRequest) -> tuple[object, ...]:
    return cassette, request.recorded, request.sent, request.masks
