"""Decides whether a request is sent, and by which worker: a model call is paid for once."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from harness.capture import timeouts
from harness.capture.budget import Budget
from harness.capture.context import CaseContext
from harness.capture.effects import Effects
from harness.capture.ledger import Entry
from harness.capture.problem import Problem, Refusal
from harness.capture.replay import serve, token_exchange
from harness.capture.restarts import Restarts
from harness.capture.stand_ins_in_use import StandInsInUse
from harness.models import Call, Response
from harness.providers.prices import estimate
from harness.settings import SHARED, Settings
from harness.store import ask_again
from harness.store.cassettes import Cassettes
from harness.store.cookies import without_cookies
from harness.store.credentials import PLACEHOLDER, note_variables
from harness.store.folder import Found, is_loose
from harness.store.format import Step, Take
from harness.store.key import Keying, private_key
from harness.store.lookup import recordings_for, siblings_of, unowned
from harness.store.takes import timestamp

_UNMASKED = Keying(Settings())
_SIGNED = re.compile(rb'[sS]ignature"')
_UNKNOWN_TO_THE_PROVIDER = (400, 403, 404, 410, 422)
_BAD_SIGNATURE = re.compile("signature|thinking", re.IGNORECASE)


@dataclass
class Claim:
    """The right to send a request. Whoever holds it pays; the others wait, and then find the take."""

    name: str
    lock: contextlib.ExitStack
    signer: str
    private: bool = False  # a model call that may not go into the recording which other cases share
    is_variants: bool = False  # nor into the one which its case's variants share
    old: Take | None = None  # the take that it replaces
    step: Step | None = None  # its place, if it proves to be an effect


class Claims:
    """Gives a case a good recorded reply or else, under a lock and within the budget, a claim."""

    def __init__(
        self, cassettes: Cassettes, *, run: str, started: float, limit: float, command: int | None = None
    ) -> None:
        """`command` is the process that asked for this run. Nothing is sent once it is gone."""
        self._cassettes, self._run, self._limit, self._command = cassettes, run, limit, command
        self.started = timestamp(started)
        self.restarts = Restarts(cassettes.project, run)
        self._stand_ins = StandInsInUse()
        self._shared_turns: list[Entry] = []  # the model replies that imports and wide fixtures have reused

    @cached_property
    def budget(self) -> Budget:
        cassettes = self._cassettes
        return Budget(cassettes.locks, self._run, self._limit, cassettes.project.settings.max_unpriced)

    def _receipt(self, claim: Claim) -> Path:
        """The file that tells a case with the very same request where the reply is."""
        return self._cassettes.locks.file(f"{claim.name}.paid")

    def is_abandoned(self) -> bool:
        """Return whether the command was killed."""
        if self._command is None or self._command == os.getppid():
            return False
        import psutil

        try:
            return bool(psutil.Process(self._command).status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True

    def try_claim(self, context: CaseContext, entry: Entry) -> Response | Claim | None:
        """Return a recorded response or a claim. None means wait, and try again."""
        asked, sent = entry.asked, self._cassettes.signers.sent_in(entry.asked.raw)
        if not entry.is_download:
            note_variables(self._cassettes.name_roots[0], sent.variables)
        if asked.traffic == "effect" and not entry.is_download:
            name = private_key(asked.key, context.effects.name)
        else:
            exact = f"{entry.store.suite} {sent.signer}"
            name = private_key(_UNMASKED.key(entry.as_sent), exact) if asked.masked else asked.key
        name = f"{name}-{entry.sample}-{entry.n}"
        if (lock := self._cassettes.locks.try_hold(name)) is None:
            return None
        claim, answer = Claim(name, lock, sent.signer), None
        try:
            return (answer := self._recorded(context, entry, claim) or self._claim(context, entry, claim))
        finally:
            if answer is not claim:
                lock.close()

    def _recorded(self, context: CaseContext, entry: Entry, claim: Claim) -> Response | None:
        if entry.is_download:
            recordings = unowned(entry.store, entry.asked)
        elif exchange := token_exchange(entry, self._cassettes.store(SHARED)):
            # It is made afresh, unless it builds on a recorded reply, such as a login form's.
            if self._stand_ins.givers_for(entry) and not entry.other_credentials(exchange[1]):
                return self._serve(context, entry, *exchange)
            entry.is_token = True
            return None
        else:
            recordings = self._own(context, entry, claim)
        is_stale = False
        for found in recordings:
            if take := found.recording.take(entry.sample, entry.n):
                if take.token:
                    entry.is_token = True
                elif ask_again.is_due(take, self.started):
                    claim.old = take
                    old = replace(entry)
                    old.answer(found.name, found.key, take, take.response())
                    context.ledger.replaced.append(old)
                elif not entry.is_download and timeouts.misfit(entry.asked.raw, take):
                    claim.private = claim.is_variants = True  # other cases may still fit it
                    continue
                elif self._is_outdated(context, entry, take):
                    claim.is_variants = entry.asked.masked
                elif entry.other_credentials(take):
                    is_stale = True
                    break
                elif (fitting := context.mapping.choose(entry, found, take)) and self._still_holds(
                    context.effects, entry, fitting
                ):
                    return self._serve(context, entry, found, fitting)
                else:
                    is_stale = entry.is_effect(take)
                    break
                return None
        for found in self._borrowed(context, entry, claim):
            take = found.recording.take(entry.sample, entry.n)
            if (
                take
                and not (take.ask_again or take.token or timeouts.misfit(entry.asked.raw, take))
                and self._still_holds(context.effects, entry, take)
                and not self._is_outdated(context, entry, take)
                and not context.mapping.misfit(entry, found, take)
                and not entry.other_credentials(take)
            ):
                take = take.model_copy(update={"masked": context.mapping.masked_in(found, take, entry.asked)})
                return self._serve(context, entry, self.keep(context, entry, claim, take), take)
        context.effects.ran_again |= is_stale
        return None

    def _own(self, context: CaseContext, entry: Entry, claim: Claim) -> Iterator[Found]:
        """Yield what replay would serve, but no model call that another case made with other credentials."""
        for found in recordings_for(entry.store, entry.asked, context.names):
            recording = found.recording
            is_anothers = found.key == entry.key and recording.case not in (None, context.names.case)
            claim.private |= recording.private and found.key == private_key(entry.key, context.names.case)
            claim.is_variants |= entry.asked.masked and recording.case == context.names.effects
            if is_anothers and recording.signer != claim.signer:
                claim.private = True
            else:
                yield found

    def _borrowed(self, context: CaseContext, entry: Entry, claim: Claim) -> Iterator[Found]:
        """Yield what has been paid for elsewhere: by another variant, a stage, or a case in this run."""
        asked, store, owner = entry.asked, entry.store, context.names
        if asked.traffic != "model" and len(self.restarts.marks(context.effects)) > 1:
            return  # what it borrowed the last time did not fit
        staged = recordings_for(store.waiting, asked, owner) if store.waiting else ()
        for found in chain(siblings_of(store, asked, owner), staged):
            if is_loose(found.name) or found.key != asked.key or found.recording.signer == claim.signer:
                yield found
        if asked.masked and asked.traffic != "effect" and self._receipt(claim).exists():
            paid = store.find(self._receipt(claim).read_text(encoding="utf-8"))
            yield from [paid] if paid else []

    def _is_outdated(self, context: CaseContext, entry: Entry, take: Take) -> bool:
        """Return whether a model's reply may be one of those for which the case has started again."""
        if entry.is_download or entry.is_effect(take):
            return False
        if take.recorded_at < self.started and self.restarts.is_forgotten(entry.key):
            return True
        if not self.restarts.asks_models_again(context.effects):
            return False
        return bool(entry.asked.values or _says_a_secret(take) or _SIGNED.search(take.content))

    def _still_holds(self, effects: Effects, entry: Entry, take: Take) -> bool:
        """Return whether a take may answer. An effect's may not once the service's state was made anew."""
        if entry.is_download or not entry.is_effect(take):
            return True
        if not effects.is_shared and effects.wrote_at:
            return False
        # Once a fixture has started again it does so in every pass, or two could restart each other for ever.
        is_restarted = effects.is_shared and self.restarts.marks(effects) and not effects.is_still_there
        if is_restarted or effects.must_clean_up:
            return False
        made_anew = (each.wrote_at for each in effects.with_earlier())
        return take.recorded_at >= max(*made_anew, *self.restarts.marks(effects), "")

    def _claim(self, context: CaseContext, entry: Entry, claim: Claim) -> Claim | None:
        ledger, request, raw = context.ledger, entry.request, entry.asked.raw
        if ledger.problems:
            # The app now runs on a false premise, and what it asks next is not worth paying for.
            raise Refusal(ledger.problems[0])
        if self.is_abandoned():
            raise Refusal(Problem(kind="crash", message="The harness command was stopped."))
        if not (context.by_metric or entry.is_download or entry.is_token or entry.is_knock):
            self._require_no_stale_value(context, entry)
        is_effect = entry.asked.traffic == "effect" and not (entry.is_download or entry.is_token)
        # A model call may be signed with a key that a replayed reply issued.
        is_signed = any(PLACEHOLDER in value for value in (raw.url, *raw.headers.values()))
        givers = self._stand_ins.givers_for(entry)
        if (is_effect or is_signed or givers) and not entry.is_knock:
            self.require_no_replayed_state(context, givers or ())
        if givers == []:
            raise Refusal(self.restarts.ask_models_again(context.effects))
        guess = estimate(request.method, request.url, request.body)
        if not self.budget.try_reserve(claim.name, guess, may_cost=request.method == "POST"):
            return None
        if is_effect:
            claim.step = context.effects.begin(request.method)
        return claim

    def _require_no_stale_value(self, context: CaseContext, entry: Entry) -> None:
        """What the app asks now may be its answer to a value from another run, and must not be recorded."""
        if (stale := context.mapping.stale.get(entry.sample)) is None:
            return
        earlier, value = stale
        assert earlier.take
        # A fresh rebuild would not replace another variant's reply from this run, nor a shared fixture's.
        is_lasting = earlier.take.recorded_at >= self.started or context.effects.is_shared
        if is_lasting and not earlier.is_effect(earlier.take):
            raise Refusal(self.restarts.ask_models_again(context.effects))
        suite, request = entry.store.suite, entry.request
        discard = f"harness rebuild {suite} --discard; " if suite in self._cassettes.stages else ""
        message = (
            f"A recorded reply says {value[:80]}, which is masked and has another value in this run. It is "
            f"too short or has two meanings, so replay left it, and {request.method} {request.url} was not "
            "sent after it. If the app acts on that value, make it the same on every run, or a longer id. "
            f"Then ask afresh:  {discard}harness rebuild {suite} --fresh"
        )
        raise Refusal(Problem(kind="unstable", message=message))

    def require_good_signatures(self, context: CaseContext, call: Call) -> None:
        """Raise `Refusal`, and have the case started again, if the provider rejects replayed thinking.

        A signature may cover the thought and all before it, in which this run has other paths and ids.
        """
        if call.provider and call.status == 400 and _BAD_SIGNATURE.search(call.error or ""):
            takes = (e.take for e in context.ledger.entries if e.take and not (e.live or e.is_effect(e.take)))
            if any(_SIGNED.search(take.content) for take in takes):
                raise Refusal(self.restarts.ask_models_again(context.effects))

    def require_remembered_turns(self, context: CaseContext, call: Call) -> None:
        """Raise `Refusal`, and have the case started again, if the provider rejects a replayed turn's id."""
        if not call.previous_id or call.status not in _UNKNOWN_TO_THE_PROVIDER:
            return
        earlier = [*self._shared_turns, *context.ledger.answered()]
        turns = {entry.call.id: entry for entry in earlier if entry.call.id}
        forgotten, previous = [], turns.pop(call.previous_id, None)
        while previous and previous.take and previous.take.recorded_at < self.started:
            forgotten.append(previous.key)
            previous = turns.pop(previous.call.previous_id or "", None)
        if forgotten:
            raise Refusal(self.restarts.forget(forgotten))

    def require_no_replayed_state(self, context: CaseContext, givers: Sequence[Effects] = ()) -> None:
        """Raise `Refusal`, and have the case started again, if the app holds state from a recording.

        `givers` handed out the stand-ins that it is about to send, and start again too.
        """
        involved = context.effects.with_earlier()
        if givers or any(each.replayed_state for each in involved):
            stale = (each for each in involved if each.replayed_state or each.wrote_at)
            raise Refusal(self.restarts.ask(dict.fromkeys([*stale, *givers])))

    def keep(self, context: CaseContext, entry: Entry, claim: Claim, take: Take) -> Found:
        """Write a take into the recording that this case will look for."""
        asked, owner, store = entry.asked, context.names, entry.store
        is_effect = entry.is_effect(take) or take.token
        case = None if entry.is_download else owner.effects if is_effect or claim.is_variants else owner.case
        private = case is not None and (is_effect or claim.private or asked.is_private)
        key = private_key(asked.key, case) if case is not None and (private or asked.masked) else asked.key
        same = (
            each for each in context.ledger.entries if (each.key, each.sample) == (asked.key, take.sample)
        )
        own = {earlier.n for earlier in same if earlier.live} if take.n else set()
        if take.n and not private:
            take = take.model_copy(update={"asked_again_by": case})
        found = store.change(
            key,
            asked.request,
            lambda old: ask_again.with_take(old, take, own, self.started),
            case=case,
            private=private,
            signer="" if is_effect else claim.signer,
        )
        if asked.masked and not is_effect:
            self._receipt(claim).write_text(key, encoding="utf-8")
        return found

    def _serve(self, context: CaseContext, entry: Entry, found: Found, take: Take) -> Response:
        response = serve(context, entry, found, take)
        context.mapping.note_stale(entry, found, take)
        if entry.is_download or not entry.is_effect(take):
            self._stand_ins.note(take, [])
            if context.effects.is_shared and not entry.is_download:
                self._shared_turns.append(entry)
            return without_cookies(response)  # the client would send them to the provider
        self._stand_ins.note_effect(entry, take, context.effects)
        return response


def _says_a_secret(take: Take) -> bool:
    return any(each.text.encode() in take.content for each in take.stand_ins)
