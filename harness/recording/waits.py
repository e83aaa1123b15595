"""Decides which sleeps replay may skip: a back-off after a failure, and the pause before a poll's next try.

No clock moves, so any other sleep is real: the app may be waiting for a lease, a file or a server.
"""

import threading
from dataclasses import replace
from weakref import WeakKeyDictionary

from harness.host.off_loop import current_task, off_loop
from harness.recording.ledger import Entry


def runner() -> object:
    """Return the task, or else the thread, that is running."""
    return current_task() or threading.current_thread()


class Waits:
    """The threads and tasks of one scope whose next sleep may be skipped."""

    def __init__(self) -> None:
        # With a reply, only if that has failed. Most streams would have to be decoded to tell, so that waits.
        self._may_skip: WeakKeyDictionary[object, Entry | None] = WeakKeyDictionary()
        self.has_skipped = False

    def note_reply(self, entry: Entry) -> None:
        """Note the recorded reply that the calling thread or task has just got."""
        if entry.invites_retry:
            self._may_skip[runner()] = None
        elif _may_have_failed(entry):
            self._may_skip[runner()] = replace(entry, sender=None)  # or it would keep its own key alive
        elif self._may_skip:
            self._may_skip.pop(runner(), None)

    def note_refusal(self) -> None:
        """Note that the caller's request was refused. Its case has no verdict, so need wait for nothing."""
        self._may_skip[runner()] = None

    def skips(self) -> bool:
        """Return whether the caller's sleep is skipped. A reply gives one skip, so no loop can spin."""
        caller = runner()
        if caller not in self._may_skip:
            return False
        reply = self._may_skip.pop(caller)
        if reply is not None and not _has_failed(reply):
            return False
        self.has_skipped = True
        return True


def _may_have_failed(entry: Entry) -> bool:
    response = entry.response
    return response is not None and (response.status, response.ending) != (200, "complete")


@off_loop
def _has_failed(entry: Entry) -> bool:
    return entry.call.failure is not None
