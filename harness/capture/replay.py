"""Answers a request from its recording, or refuses it as a miss."""

from harness.capture.context import CaseContext
from harness.capture.ledger import Entry
from harness.capture.problem import Problem, Refusal
from harness.models import Response
from harness.store import ask_again
from harness.store.cassettes import Found, Store
from harness.store.format import StoredRequest, Take

MOST_REPEATS = 50


def replay(context: CaseContext, entry: Entry, found: Found | None, shared: Store) -> Response:
    """Return the response that was recorded for the entry. Raises `Refusal` when there is none."""
    # A token exchange is kept apart, and outranks a failed try at it.
    may_be_token = found is None or found.recording.takes[0].token or found.recording.takes[0].ask_again
    if may_be_token and (issued := shared.find(entry.key)) and (token := issued.recording.takes[0]).token:
        context.ledger.used.add((shared.suite, issued.name))
        return token.response()
    if found is None:
        raise miss(entry, "has no recording", explain=True)
    take = found.recording.take(entry.sample, entry.n) or _repeated(context, entry, found)
    response = serve(context, entry, found.name, take)
    if take.ask_again and context.store is shared and ask_again.lost_answer(entry.call):
        # No row stands for this call, so none could be left unscored.
        message = f"An import or a shared fixture got no answer ({entry.call.failure}). Run `harness record`."
        context.ledger.note(Problem(kind="outage", message=message))
    return response


def serve(context: CaseContext, entry: Entry, name: str, take: Take) -> Response:
    """Enter a take in the ledger, and return its response or the fault that stands in for it."""
    response = take.response()
    if context.substitute and not entry.by_metric:
        response, uses_take = context.substitute(entry, response)
        if not uses_take:
            context.ledger.release_take(entry)
    entry.name, entry.take, entry.response = name, take, response
    context.ledger.used.add((entry.store.suite, name))
    return response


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


def _repeated(context: CaseContext, entry: Entry, found: Found) -> Take:
    last = found.recording.last(entry.sample)
    if last is None or last.n > entry.n:
        raise miss(entry, f"is recorded, but not for sample {entry.sample + 1}, try {entry.n + 1}")
    if entry.n - last.n > MOST_REPEATS:
        raise miss(entry, f"was repeated over {MOST_REPEATS} times past its last recorded reply")
    context.ledger.count_repeat(entry)
    return last
