"""The source of a run that sends nothing: it answers each request from its recording."""

from itertools import chain

from harness.models import Response
from harness.recording.ledger import Entry
from harness.recording.problem import Problem
from harness.recording.scope import Scope
from harness.recording.serving import Miss, offer
from harness.recording.sources import timeouts
from harness.settings import SHARED
from harness.store import ask_again
from harness.store.folder import RecordingFile
from harness.store.format import Take
from harness.store.lookup import recordings_for, siblings_of, unowned

MOST_REPEATS = 50


class Replay:
    """A `Source` that reads the cassettes."""

    def answer(self, scope: Scope, entry: Entry) -> Response | None:
        """Return the recorded response, or None if the request has no recording.

        Raises `Miss` when it has one, and none of its takes will do.
        """
        recorded = _recorded_take(scope, entry)
        if recorded is None:
            return None
        found, take = recorded
        if words := entry.other_credentials(take):
            raise Miss(entry, words)
        return replay(scope, entry, found, take)


def _recorded_take(scope: Scope, entry: Entry) -> tuple[RecordingFile, Take] | None:
    asked, owner, seen, untimely = entry.asked, scope.owner, [], None
    for found in chain(recordings_for(entry.store, asked, owner), siblings_of(entry.store, asked, owner)):
        if take := found.recording.take(entry.sample, entry.n):
            if words := timeouts.misfit(asked.raw, take):
                untimely = words
                continue
            if (fitting := scope.mapping.choose(entry, found, take)) is None:
                raise _misfit(entry, scope.mapping.misfit(entry, found, take))
            # A token exchange outranks a failed try at it, and one with other credentials.
            gives_way = fitting.ask_again or (fitting.token and entry.other_credentials(fitting))
            return (gives_way and token_exchange(entry)) or (found, fitting)
        seen.append(found)
    if untimely:
        raise Miss(entry, untimely)
    return token_exchange(entry) or (_repeated(scope, entry, seen) if seen else None)


def token_exchange(entry: Entry) -> tuple[RecordingFile, Take] | None:
    """Return the recording of an entry that any case may need, since an app keeps its token between them."""
    if entry.asked.traffic == "model":
        return None
    found = next(unowned(entry.store.cassettes.store(SHARED), entry.asked), None)
    if found is None or not found.recording.takes[0].token:
        return None
    takes = found.recording.takes
    return found, next((take for take in takes if not entry.other_credentials(take)), takes[0])


def replay(scope: Scope, entry: Entry, found: RecordingFile, take: Take) -> Response:
    """Serve a take in a run that sends nothing."""
    response = offer(scope, entry, found, take)
    if take.ask_again and scope.effects.is_shared and not take.token and ask_again.lost_answer(entry.call):
        # No row stands for this call, so none could be left unscored.
        message = f"An import or a shared fixture got no answer ({entry.call.failure}). Run `harness record`."
        scope.ledger.note(Problem(kind="outage", message=message))
    return response


def _misfit(entry: Entry, value: str | None) -> Miss:
    words = (
        f"is recorded, but with other ids in its masked places: {value or 'one'} stands where the recording "
        "has another thing's id. Two ids have become one, or one has become two, or they have changed places"
    )
    return Miss(entry, words)


def _repeated(scope: Scope, entry: Entry, seen: list[RecordingFile]) -> tuple[RecordingFile, Take]:
    lasts = [(found, last) for found in seen if (last := found.recording.last(entry.sample))]
    if not lasts or lasts[0][1].n > entry.n:
        raise Miss(entry, f"is recorded, but not for sample {entry.sample + 1}, try {entry.n + 1}")
    found, last = lasts[0]
    if last.token:
        return found, last
    if entry.n - last.n > MOST_REPEATS:
        raise Miss(entry, f"was repeated over {MOST_REPEATS} times past its last recorded reply")
    scope.ledger.count_repeat(entry)
    return found, last
