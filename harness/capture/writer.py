"""Writes what a live call brought back, and pays for it."""

from harness.capture.clock import real_time
from harness.capture.context import CaseContext
from harness.capture.ledger import Entry
from harness.capture.problem import Problem
from harness.capture.record import Claim, Claims
from harness.errors import HarnessError
from harness.models import Call, Response
from harness.settings import SHARED
from harness.store.format import Take
from harness.store.takes import make_take


def finish(
    context: CaseContext, claims: Claims, entry: Entry, claim: Claim, response: Response | None
) -> None:
    """Write the response, if there is one, pay for it, and give up the claim."""
    call, unkept = None, None
    try:
        if response is None:
            context.ledger.withdraw(entry)  # its retry is the first take
        else:
            scrubber = entry.store.cassettes.scrubber
            scrubber.read_environment()
            take, call = make_take(entry.request, response, scrubber, at=real_time())
            take.sample, take.n = entry.sample, entry.n
            if entry.to_own_server and _is_the_app(context, claim, call):
                take = Take(sample=take.sample, n=take.n, recorded_at=take.recorded_at, own_server=True)
                call = None
            _save(context, claims, entry, claim, take, call)
    except (HarnessError, OSError) as error:
        unkept = str(error)
        raise
    finally:
        try:
            claims.budget.settle(claim.lock.lock_file, call, unkept=unkept)
        except HarnessError as failure:
            context.ledger.note(Problem(kind="storage", message=str(failure)))
        finally:
            claim.lock.release()


def _is_the_app(context: CaseContext, claim: Claim, call: Call) -> bool:
    """Tell the app's own server from a model that the run started: it calls out, or is no model."""
    meanwhile = context.ledger.entries[claim.calls_before :]
    return call.provider is None or any(not other.to_own_server for other in meanwhile)


def _save(
    context: CaseContext, claims: Claims, entry: Entry, claim: Claim, take: Take, call: Call | None
) -> None:
    ledger, method = context.ledger, entry.request.method
    if call is None or take.token:
        ledger.withdraw(entry)
        if call is not None and _is_kept_for_all(context, entry, take):
            return
    # Until the case ends we cannot know that a failure was made good, so a killed run asks again.
    take.ask_again = call is not None and call.failure is not None
    # Only its reply has shown that it is no model call.
    unforeseen = call is not None and entry.asked.traffic == "doubtful" and call.provider is None
    step = context.effects.begin(method) if unforeseen else claim.step
    if step and not take.token:
        context.effects.end(step, entry.key, method, take)
    found = claims.keep(context, entry, claim, take)
    ledger.used.add((found.folder.path.name, found.name))
    if call is not None and not take.token:
        entry.live = True
        entry.answer(found.name, found.key, take, take.response())
    if unforeseen:
        claims.require_no_replayed_state(context)


def _is_kept_for_all(context: CaseContext, entry: Entry, take: Take) -> bool:
    """Keep a token exchange apart: apps cache tokens, so which case asks is an accident.

    Return False if the case needs a copy of its own too, since its reply says more than the token.
    """
    shared, first = entry.store.cassettes.store(SHARED), take.model_copy(update={"sample": 0, "n": 0})
    name = shared.change(entry.key, entry.request, lambda old: [t for t in old if t.token] or [first])
    context.ledger.used.add((SHARED, name))
    found = shared.find(entry.key)
    is_grant = b"grant_type" in entry.request.body or b"Action=Assume" in entry.request.body
    return is_grant or (found is not None and found.recording.takes[0].digest() == take.digest())
