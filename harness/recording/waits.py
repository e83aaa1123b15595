"""Decides which sleeps replay may skip: a back-off after a failure, and the pause before a poll's next try.

No clock moves, so any other sleep is real: the app may be waiting for a lease, a file or a server.
"""

import threading
from weakref import WeakSet

from harness.host.off_loop import current_task
from harness.recording.ledger import Entry


def runner() -> object:
    """Return the task, or else the thread, that is running."""
    return current_task() or threading.current_thread()


class Waits:
    """The threads and tasks of one scope whose next sleep may be skipped."""

    def __init__(self) -> None:
        self._may_skip: WeakSet[object] = WeakSet()
        self.has_skipped = False

    def note_reply(self, entry: Entry) -> None:
        """Note the recorded reply that the calling thread or task has just got."""
        if entry.invites_retry or _has_failed(entry):
            self._may_skip.add(runner())
        elif self._may_skip:
            self._may_skip.discard(runner())

    def note_refusal(self) -> None:
        """Note that the caller's request was refused. Its case has no verdict, so need wait for nothing."""
        self._may_skip.add(runner())

    def skips(self) -> bool:
        """Return whether the caller's sleep is skipped. A reply gives one skip, so no loop can spin."""
        caller = runner()
        if caller not in self._may_skip:
            return False
        self._may_skip.discard(caller)
        self.has_skipped = True
        return True


def _has_failed(entry: Entry) -> bool:
    response = entry.response
    if response is None or (response.status == 200 and response.ending == "complete"):
        return False  # nearly every reply, which then need not be decoded here
    return entry.call.failure is not None
