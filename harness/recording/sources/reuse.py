"""Finds a take that a recording run can serve, so that it pays only for what is missing or outdated."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from harness.models import Response
from harness.recording.ledger import Entry
from harness.recording.scope import Scope
from harness.recording.serving import offer
from harness.recording.sources import timeouts
from harness.recording.sources.claims import Claim, Claims
from harness.recording.sources.replay import token_exchange
from harness.recording.sources.writer import keep
from harness.store import ask_again
from harness.store.folder import RecordingFile
from harness.store.format import Take
from harness.store.key import private_key
from harness.store.lookup import recordings_for, siblings_of
from harness.wire.cookies import without_cookies


class Reuse:
    """Searches a case's own recordings first, and then what was paid for elsewhere."""

    def __init__(self, claims: Claims) -> None:
        self._claims, self._replayed = claims, claims.replayed

    def recorded(self, scope: Scope, entry: Entry, claim: Claim) -> Response | None:
        """Return a response that need not be paid for, or else note on the claim where a live one goes."""
        if exchange := token_exchange(entry):
            # It is made afresh, unless it builds on a recorded reply, such as a login form's.
            if self._replayed.stand_ins.givers_for(entry) and not entry.other_credentials(exchange[1]):
                return self._serve(scope, entry, *exchange)
            claim.is_token = True
            return None
        is_stale = False
        for found in self._own(scope, entry, claim):
            if take := found.recording.take(entry.sample, entry.n):
                if take.token:
                    claim.is_token = True
                elif ask_again.is_due(take, self._claims.started):
                    claim.old = take
                    old = replace(entry)
                    old.set_answer(found.name, found.key, take, take.response())
                    old.compact()
                    scope.ledger.replaced.append(old)
                elif timeouts.misfit(entry.asked.raw, take):
                    claim.private = claim.is_variants = True  # other cases may still fit it
                    continue
                elif self._replayed.is_outdated(scope, entry, take):
                    claim.is_variants = entry.asked.masked
                elif entry.other_credentials(take):
                    is_stale = True
                    break
                elif (fitting := scope.mapping.choose(entry, found, take)) and self._replayed.still_holds(
                    scope.effects, entry, fitting
                ):
                    return self._serve(scope, entry, found, fitting)
                else:
                    is_stale = entry.is_effect(take)
                    break
                return None
        for found in self._borrowed(scope, entry, claim):
            take = found.recording.take(entry.sample, entry.n)
            if (
                take
                and not (take.ask_again or take.token or timeouts.misfit(entry.asked.raw, take))
                and self._replayed.still_holds(scope.effects, entry, take)
                and not self._replayed.is_outdated(scope, entry, take)
                and not scope.mapping.misfit(entry, found, take)
                and not entry.other_credentials(take)
            ):
                take = take.model_copy(update={"masked": scope.mapping.masked_in(found, take, entry.asked)})
                return self._serve(scope, entry, keep(scope, self._claims, entry, claim, take), take)
        scope.effects.ran_again |= is_stale
        return None

    def _own(self, scope: Scope, entry: Entry, claim: Claim) -> Iterator[RecordingFile]:
        """Yield what replay would serve, but no model call that another case made with other credentials."""
        for found in recordings_for(entry.store, entry.asked, scope.owner):
            recording = found.recording
            is_anothers = found.key == entry.key and recording.case not in (None, scope.owner.case)
            claim.private |= recording.private and found.key == private_key(entry.key, scope.owner.case)
            claim.is_variants |= entry.asked.masked and recording.case == scope.owner.effects
            if is_anothers and recording.signer != claim.signer:
                claim.private = True
            else:
                yield found

    def _borrowed(self, scope: Scope, entry: Entry, claim: Claim) -> Iterator[RecordingFile]:
        """Yield what has been paid for elsewhere: by another variant, a stage, or a case in this run."""
        asked, store, owner = entry.asked, entry.store, scope.owner
        if asked.traffic != "model" and len(self._claims.restarts.marks(scope.effects)) > 1:
            return  # what it borrowed the last time did not fit
        staged = recordings_for(store.waiting, asked, owner) if store.waiting else ()
        for found in chain(siblings_of(store, asked, owner), staged):
            if found.serves_any_case or found.key != asked.key or found.recording.signer == claim.signer:
                yield found
        if asked.masked and asked.traffic != "effect" and self._claims.paid_note(claim).exists():
            paid = store.find(self._claims.paid_note(claim).read_text(encoding="utf-8"))
            yield from [paid] if paid else []

    def _serve(self, scope: Scope, entry: Entry, found: RecordingFile, take: Take) -> Response:
        response = offer(scope, entry, found, take)
        if not take.token:
            scope.mapping.note_stale(entry, found, take)
        self._replayed.note(scope, entry, take)
        if entry.is_effect(take):
            return response
        return without_cookies(response)  # the client would send them to the provider
