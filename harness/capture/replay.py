"""Answers a request from its recording, or refuses it as a miss."""

from itertools import chain

from harness.capture import timeouts
from harness.capture.context import CaseContext
from harness.capture.ledger import Entry
from harness.capture.own_servers import address_of
from harness.capture.problem import Problem, Refusal
from harness.models import Response
from harness.store import ask_again
from harness.store.cassettes import Store
from harness.store.folder import Found
from harness.store.format import StoredRequest, Take
from harness.store.lookup import recordings_for, siblings_of, unowned

MOST_REPEATS = 50


def recorded_take(context: CaseContext, entry: Entry, shared: Store) -> tuple[Found, Take] | None:
    """Return the take that answers an entry, or None if its request has no recording.

    Raises `Refusal` when it has one, and none of its takes will do.
    """
    recorded = _recorded_take(context, entry, shared)
    if recorded and (words := entry.other_credentials(recorded[1])):
        raise miss(entry, words)
    return recorded


def _recorded_take(context: CaseContext, entry: Entry, shared: Store) -> tuple[Found, Take] | None:
    asked, owner, seen, untimely = entry.asked, context.names, [], None
    if entry.is_download:
        return next(((found, found.recording.takes[0]) for found in unowned(shared, asked)), None)
    for found in chain(recordings_for(entry.store, asked, owner), siblings_of(entry.store, asked, owner)):
        if take := found.recording.take(entry.sample, entry.n):
            if words := timeouts.misfit(asked.raw, take):
                untimely = words
                continue
            if (fitting := context.mapping.choose(entry, found, take)) is None:
                raise _misfit(entry, context.mapping.misfit(entry, found, take))
            # A token exchange outranks a failed try at it, and one with other credentials.
            gives_way = fitting.ask_again or (fitting.token and entry.other_credentials(fitting))
            return (gives_way and token_exchange(entry, shared)) or (found, fitting)
        seen.append(found)
    if untimely:
        raise miss(entry, untimely)
    return token_exchange(entry, shared) or (_repeated(context, entry, seen) if seen else None)


def token_exchange(entry: Entry, shared: Store) -> tuple[Found, Take] | None:
    """Return the recording of an entry that any case may need, since an app keeps its token between them."""
    found = next(unowned(shared, entry.asked), None) if entry.asked.traffic != "model" else None
    if found is None or not found.recording.takes[0].token:
        return None
    takes = found.recording.takes
    return found, next((take for take in takes if not entry.other_credentials(take)), takes[0])


def replay(context: CaseContext, entry: Entry, found: Found, take: Take) -> Response:
    """Serve a take in a run that sends nothing."""
    response = serve(context, entry, found, take)
    if take.ask_again and context.effects.is_shared and entry.take and ask_again.lost_answer(entry.call):
        # No row stands for this call, so none could be left unscored.
        message = f"An import or a shared fixture got no answer ({entry.call.failure}). Run `harness record`."
        context.ledger.note(Problem(kind="outage", message=message))
    return response


def serve(context: CaseContext, entry: Entry, found: Found, take: Take) -> Response:
    """Enter a take in the ledger, and return its response or the fault that stands in for it."""
    context.mapping.bind(entry, found, take)
    response, ledger = context.mapping.present(entry, take), context.ledger
    ledger.used.add((found.folder.path.name, found.name))
    if take.token:
        ledger.withdraw(entry)
        return context.mapping.for_the_app(entry, take, response)
    if following := found.recording.take(entry.sample, entry.n + 1):
        # That another case asks twice says nothing of this one's next sleep.
        asker = following.asked_again_by or found.recording.case
        entry.is_asked_again = found.recording.private or asker in (None, context.names.case)
    uses_take = True
    if context.substitute and not entry.by_metric:
        recorded = response
        response, uses_take = context.substitute(entry, recorded)
        entry.is_fault = response is not recorded
    if not uses_take:
        ledger.release_take(entry)
    elif entry.is_effect(take) and not (entry.repeat or entry.is_download):
        effects, request = context.effects, entry.request
        effects.replayed(entry.key, request.method, take)
        if effects.is_shared:
            effects.replayed_at.setdefault(address_of(request.url)[0], f"{request.method} {request.url}")
            if take.status is None or take.status >= 500:
                effects.replayed_failures[request.url] = None
    entry.answer(found.name, found.key, take, response)
    return context.mapping.for_the_app(entry, take, response)


def miss(entry: Entry, words: str, *, explain: bool = False) -> Refusal:
    """Return the refusal of a request. With `explain`, it is later set against the nearest recording."""
    request = entry.request
    problem = Problem(
        kind="miss",
        message=f"{request.method} {request.url} {words}.",
        request=StoredRequest.of(request) if explain else None,
        folder=entry.store.suite,
    )
    return Refusal(problem, identity=f"{entry.key} {entry.sample}")


def _misfit(entry: Entry, value: str | None) -> Refusal:
    words = (
        f"is recorded, but with other ids in its masked places: {value or 'one'} stands where the recording "
        "has another thing's id. Two ids have become one, or one has become two, or they have changed places"
    )
    return miss(entry, words)


def _repeated(context: CaseContext, entry: Entry, seen: list[Found]) -> tuple[Found, Take]:
    lasts = [(found, last) for found in seen if (last := found.recording.last(entry.sample))]
    if not lasts or lasts[0][1].n > entry.n:
        raise miss(entry, f"is recorded, but not for sample {entry.sample + 1}, try {entry.n + 1}")
    found, last = lasts[0]
    if last.token:
        return found, last
    if entry.n - last.n > MOST_REPEATS:
        raise miss(entry, f"was repeated over {MOST_REPEATS} times past its last recorded reply")
    context.ledger.count_repeat(entry)
    return found, last
