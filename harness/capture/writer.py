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
from harness.store.scrub_reply import is_grant
from harness.store.takes import make_take


def finish(
    context: CaseContext, claims: Claims, entry: Entry, claim: Claim, response: Response | None
) -> None:
    """Write the response, if there is one, pay for it, and give up the claim."""
    ledger, call, unkept = context.ledger, None, None
    try:
        if response is None:
            ledger.withdraw(entry)  # its retry is the first take
        else:
            scrubber = entry.store.cassettes.scrubber
            scrubber.read_environment()
            response, fields = context.mapping.portable(entry, response)
            take, call = make_take(entry.request, response, scrubber, at=real_time())
            take = take.model_copy(update={"sample": entry.sample, "n": entry.n, **fields})
            _save(context, claims, entry, claim, take, call)
    except (HarnessError, OSError) as error:
        unkept = str(error)
        raise
    finally:
        try:
            claims.budget.settle(claim.name, call, unkept=unkept)
        except HarnessError as failure:
            ledger.note(Problem(kind="storage", message=str(failure)))
        finally:
            claim.lock.close()


def _save(context: CaseContext, claims: Claims, entry: Entry, claim: Claim, take: Take, call: Call) -> None:
    ledger, method = context.ledger, entry.request.method
    claims.require_good_signatures(context, call)
    claims.require_remembered_turns(context, call)
    if take.token:
        ledger.withdraw(entry)
        if _is_kept_for_all(context, entry, take):
            return
    # Until the case ends we cannot know that a failure was made good, so a killed run asks again.
    take.ask_again = call.failure is not None
    # Only its reply has shown that it is no model call.
    unforeseen = entry.asked.traffic == "doubtful" and call.provider is None
    step = context.effects.begin(method) if unforeseen else claim.step
    if step and not take.token:
        context.effects.end(step, entry.key, method, take)
    found = claims.keep(context, entry, claim, take)
    ledger.used.add((found.folder.path.name, found.name))
    if not take.token:
        entry.live = True
        context.mapping.bind(entry, found, take)
        entry.answer(found.name, found.key, take, context.mapping.present(entry, take))
    # A model call may name a file that a replayed write made, and that is long gone.
    if unforeseen or (call.provider and call.status in (400, 403, 404)):
        claims.require_no_replayed_state(context)


def _is_kept_for_all(context: CaseContext, entry: Entry, take: Take) -> bool:
    """Keep a token exchange apart: apps cache tokens, so which case asks is an accident.

    Return False if the case needs a copy of its own too, since its reply says more than the token.
    """
    shared, first = entry.store.cassettes.store(SHARED), take.model_copy(update={"sample": 0, "n": 0})
    found = shared.change(entry.key, entry.request, lambda old: [t for t in old if t.token] or [first])
    context.ledger.used.add((SHARED, found.name))
    return is_grant(entry.request) or found.recording.takes[0].digest() == take.digest()
