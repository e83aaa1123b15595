"""Writes what a live call brought back, and pays for it."""

from harness.host.clock import real_time
from harness.models import Call, Response
from harness.recording.ledger import Entry
from harness.recording.scope import Scope
from harness.recording.sources.claims import Claim, Claims
from harness.rewrite.secrets.credentials import PLACEHOLDER
from harness.rewrite.secrets.handed import is_grant
from harness.rewrite.secrets.known import write_note
from harness.rewrite.secrets.private import EXCHANGED_PREFIX
from harness.rewrite.secrets.shapes import HEX
from harness.rewrite.secrets.stand_ins import lasting_claims
from harness.settings import SHARED
from harness.store import ask_again
from harness.store.folder import RecordingFile
from harness.store.format import Take
from harness.store.key import private_key
from harness.store.takes import make_take


def finish(scope: Scope, claims: Claims, entry: Entry, claim: Claim, response: Response | None) -> None:
    """Write the response, if there is one, pay for it, and give up the claim."""
    with claims.settling(scope, claim):
        if response is None:
            scope.ledger.withdraw(entry)  # its retry is the first take
            return
        take, call = take_for(scope, entry, response, at=real_time())
        claim.call = call
        _save(scope, claims, entry, claim, take, call)


def take_for(scope: Scope, entry: Entry, response: Response, *, at: float) -> tuple[Take, Call]:
    """Return the take to store for the reply that an entry got at this time, and the decoded call."""
    scrubber, signers = entry.store.cassettes.scrubber, entry.store.cassettes.signers
    scrubber.read_environment()
    _note_own_ids(scope, entry)
    response, fields = scope.mapping.portable(entry, response)
    take, call = make_take(entry.request, response, scrubber, at=at, key=entry.key)
    if call.provider:
        fields["credentials"] = signers.in_prompt(entry.asked.raw) or None
    else:
        fields["credentials"] = signers.credentials_of(entry.asked.raw)
    return take.model_copy(update={"sample": entry.sample, "n": entry.n, **fields}), call


def keep(scope: Scope, claims: Claims, entry: Entry, claim: Claim, take: Take) -> RecordingFile:
    """Write a take into the recording that this case will look for."""
    asked, owner, store = entry.asked, scope.owner, entry.store
    is_effect = entry.is_effect(take) or take.token
    case = owner.effects if is_effect or claim.is_variants else owner.case
    private = is_effect or claim.private or asked.is_private
    key = private_key(asked.key, case) if private or asked.masked else asked.key
    same = (each for each in scope.ledger.entries if (each.key, each.sample) == (asked.key, take.sample))
    own = {earlier.n for earlier in same if earlier.live} if take.n else set()
    if take.n and not private:
        take = take.model_copy(update={"asked_again_by": case})
    found = store.change(
        key,
        asked.request,
        lambda old: ask_again.with_take(old, take, own, claims.started),
        case=case,
        private=private,
        signer="" if is_effect else claim.signer,
    )
    if asked.masked and not is_effect:
        claims.paid_note(claim).write_text(key, encoding="utf-8")
    return found


def _note_own_ids(scope: Scope, entry: Entry) -> None:
    """Note each hash or UUID that the case has by itself, and that another case's reply has had hidden."""
    cassettes, raw = entry.store.cassettes, entry.asked.raw
    secrets = cassettes.scrubber.secrets
    values = secrets.finder.values_in(f"{raw.url} {raw.body.decode(errors='replace')}")
    ids = [secrets[value] for value in values if secrets[value].origin == "reply" and HEX.fullmatch(value)]
    if not ids:
        return
    takes = (each.take for each in scope.ledger.answered() if each.take)
    given = {stand_in.text for take in takes for stand_in in take.stand_ins}
    for secret in ids:
        if secret.marker == secret.stand_in and secret.stand_in not in given:
            write_note(cassettes.project.cassettes, secret)


def _save(scope: Scope, claims: Claims, entry: Entry, claim: Claim, take: Take, call: Call) -> None:
    ledger, method = scope.ledger, entry.request.method
    claims.replayed.require_good_signatures(scope, call)
    claims.replayed.require_remembered_turns(scope, call)
    if call.provider is None and take.issued:
        entry.store.cassettes.signers.note_given(entry.request, entry.key, take, is_live=True)
    if take.token:
        ledger.withdraw(entry)
        if is_kept_for_all(scope, entry, take):
            return
    # Until the case ends we cannot know that a failure was made good, so a killed run asks again.
    take.ask_again = call.failure is not None
    # Only its reply has shown that it is no model call.
    unforeseen = entry.asked.traffic == "doubtful" and call.provider is None
    step = scope.effects.begin(method) if unforeseen else claim.step
    if step and not take.token:
        scope.effects.end(step, entry.key, method, take)
    found = keep(scope, claims, entry, claim, take)
    ledger.used.add((found.folder.path.name, found.name))
    if not take.token:
        entry.live = True
        scope.mapping.bind(entry, found, take)
        entry.set_answer(found.name, found.key, take, scope.mapping.present(entry, take))
        entry.compact()
    # A model call may name a file that a replayed write made, and that is long gone.
    if unforeseen or (call.provider and call.status in (400, 403, 404)):
        claims.replayed.require_no_replayed_state(scope)


def is_kept_for_all(scope: Scope, entry: Entry, take: Take) -> bool:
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
    scope.ledger.used.add((SHARED, found.name))
    shared = next((each for each in found.recording.takes if not entry.other_credentials(each)), take)
    has_claims = bool(shared.stand_ins)
    return is_grant(entry.request) or _said(shared, has_claims) == _said(take, has_claims)


def _said(take: Take, with_claims: bool) -> tuple[object, ...]:
    """Return what an exchange says besides its tokens."""
    content, claims = take.content, []
    for stand_in in take.stand_ins:
        marker = stand_in.marker if stand_in.marker and EXCHANGED_PREFIX in stand_in.marker else PLACEHOLDER
        content = content.replace(stand_in.text.encode(), marker.encode())
        claims += [lasting_claims(stand_in.text)] if with_claims else []
    return take.status, take.ending, content, claims
