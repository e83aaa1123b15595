"""Finds one request that several threads or tasks sent, and that got different replies.

Replay hands those out in the order in which the requests arrive, and that order is chance.
"""

import threading
from collections import defaultdict
from typing import NamedTuple

from harness.recording.ledger import Entry, Ledger


class Race(NamedTuple):
    """A race in words, with its fix."""

    words: str
    is_of_threads: bool  # tasks at least come in one order in every replay


def find_race(ledger: Ledger) -> Race | None:
    """Return a case's first race, if it has one."""
    if not any(entry.n for entry in ledger.entries):
        return None
    by_request: dict[tuple[str, int], list[Entry]] = defaultdict(list)
    for entry in ledger.answered():
        if not (entry.by_child or entry.call.failure):
            by_request[entry.key, entry.sample].append(entry)
    for entries in by_request.values():
        senders = {entry.sender for entry in entries}
        if len(senders) > 1 and len({_answer(entry) for entry in entries}) > 1:
            is_of_threads = any(isinstance(sender, threading.Thread) for sender in senders)
            request = entries[0].request
            words = (
                f"Several {'threads' if is_of_threads else 'tasks'} race: they send the same request "
                f"({request.method} {request.url}) and get different replies, and in replay any of them may "
                "get any reply. Sort the replies before the app uses them, or make each request its own, "
                "as with a seed."
            )
            return Race(words, is_of_threads)
    return None


def _answer(entry: Entry) -> str:
    """Return what the app acts on. Every model reply has an id of its own."""
    call = entry.call
    if call.provider is None:
        return entry.digest
    return repr([call.text, [(each.name, each.arguments) for each in call.tool_calls]])
