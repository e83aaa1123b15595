"""What the first run notes of its requests, and what the proof notes of those that it sends otherwise."""

from urllib.parse import urlsplit

from harness.recording.ledger import Ledger
from harness.store.format import Stored, StoredRequest


class Sent(Stored):
    """A request that was answered, as the proof needs it."""

    suite: str
    name: str  # the recording's file
    key: str
    sample: int
    n: int
    method: str
    host: str


class Varied(Stored):
    """A request of the proof that has no recording, and the first run's that it stands for."""

    sent: Sent
    request: StoredRequest
    case: str | None
    is_anothers: bool = False  # it is the same request, and another case sent it then


def sent_in(ledger: Ledger) -> list[Sent]:
    """Return what the proof sets a scope's requests against."""
    return [
        Sent(
            suite=entry.store.suite,
            name=entry.name,
            key=entry.key,
            sample=entry.take.sample,
            n=entry.take.n,
            method=entry.request.method,
            host=urlsplit(entry.request.url).netloc,
        )
        for entry in ledger.entries
        if entry.take
    ]
