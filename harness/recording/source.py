"""The `Source`: whatever answers a request. Sources wrap each other, as httpx's transports do."""

from collections.abc import Callable
from typing import Protocol

from harness.models import Request, Response
from harness.recording.ledger import Entry
from harness.recording.live import LiveCall
from harness.recording.scope import Scope


class Source(Protocol):
    """Answers requests that have been scrubbed, keyed and given their place in a ledger."""

    def answer(self, scope: Scope, entry: Entry, /) -> Response | LiveCall | None:
        """Return a response to serve, a call for the hook to send, or None if this source has neither.

        A request that no source answers is a miss. Raise `Refusal` to refuse it in other words.
        """


# Given the source beneath it, returns the one that takes its place. Usually a class.
SourceWrapper = Callable[[Source], Source]


class Wait(Exception):
    """Raised by a source that cannot answer yet. It is asked again in a moment."""


class ProjectSource(Source, Protocol):
    """Answers requests that belong to the whole project, since which scope sends one is an accident.

    They enter no ledger, so they change no count, and no other source sees them.
    """

    def entry_for(self, request: Request) -> Entry | None:
        """Return the entry of such a request, or None if it is its scope's own."""
