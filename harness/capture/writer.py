"""Writes what a live call brought back, and pays for it."""

from harness.capture.clock import real_time
from harness.capture.context import CaseContext
from harness.capture.ledger import Entry
from harness.capture.problem import Problem
from harness.capture.record import Claim, Claims
from harness.errors import HarnessError
from harness.models import Call, Response
from harness.settings import SHARED
from harness.store.credentials import PLACEHOLDER
from harness.store.format import Take
from harness.store.handed import is_grant
from harness.store.stand_ins import lasting_claims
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
            if call.provider is None and not entry.is_download:
                fields["credentials"] = entry.store.cassettes.signers.credentials_of(entry.asked.raw)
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
        entry.store.cassettes.signers.note_exchange(take)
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
    cassettes = entry.store.cassettes
    is_fresh = any(cassettes.stages.values())

    def with_this(old: list[Take]) -> list[Take]:
        """There is one for each set of credentials. A fresh rebuild replaces one that kept no shapes."""
        kept = [each for each in old if each.token and (each.stand_ins or not is_fresh)]
        if any(not entry.other_credentials(each) for each in kept):
            return kept
        return [*kept, take.model_copy(update={"sample": 0, "n": len(kept)})]

    found = cassettes.store(SHARED).change(entry.key, entry.request, with_this)
    context.ledger.used.add((SHARED, found.name))
    shared = next((each for each in found.recording.takes if not entry.other_credentials(each)), take)
    has_claims = bool(shared.stand_ins)
    return is_grant(entry.request) or _said(shared, has_claims) == _said(take, has_claims)


def _said(take: Take, with_claims: bool) -> tuple[object, ...]:
    """Return what an exchange says besides its tokens."""
    content, claims = take.content, []
    for stand_in in take.stand_ins:
        content = content.replace(stand_in.text.encode(), PLACEHOLDER.encode())
        claims += [lasting_claims(stand_in.text)] if with_claims else []
    return take.status, take.ending, content, claims
