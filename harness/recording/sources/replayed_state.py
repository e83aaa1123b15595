"""Keeps a live call from building on what a recording gave the app, which the real service may not know."""

import re
from collections.abc import Sequence

from harness.models import Call
from harness.recording.effects import Effects
from harness.recording.ledger import Entry
from harness.recording.problem import Problem, Refusal
from harness.recording.restarts import Restarts
from harness.recording.scope import Scope
from harness.recording.sources.stand_ins_in_use import StandInsInUse
from harness.rewrite.secrets.credentials import PLACEHOLDER
from harness.store.cassettes import Cassettes
from harness.store.format import Take

_SIGNED = re.compile(rb'[sS]ignature"')
_UNKNOWN_TO_THE_PROVIDER = (400, 403, 404, 410, 422)
_BAD_SIGNATURE = re.compile("signature|thinking", re.IGNORECASE)


class ReplayedState:
    """What a recording run has served from earlier runs. Most refusals here have the case started again."""

    def __init__(self, cassettes: Cassettes, restarts: Restarts, started: str) -> None:
        self._cassettes, self.restarts, self.started = cassettes, restarts, started
        self.stand_ins = StandInsInUse()
        self._shared_turns: list[Entry] = []  # the model replies that imports and wide fixtures have reused

    def note(self, scope: Scope, entry: Entry, take: Take) -> None:
        """Note a take that is being served."""
        if entry.is_effect(take):
            self.stand_ins.note_effect(entry, take, scope.effects)
            return
        self.stand_ins.note(take, [])
        if scope.effects.is_shared:
            self._shared_turns.append(entry)

    def is_outdated(self, scope: Scope, entry: Entry, take: Take) -> bool:
        """Return whether a model's reply may be one of those for which the case has started again."""
        if entry.is_effect(take):
            return False
        if take.recorded_at < self.started and self.restarts.is_forgotten(entry.key):
            return True
        if not self.restarts.asks_models_again(scope.effects):
            return False
        return bool(entry.asked.values or _says_a_secret(take) or _SIGNED.search(take.content))

    def still_holds(self, effects: Effects, entry: Entry, take: Take) -> bool:
        """Return whether a take may answer. An effect's may not once the service's state was made anew."""
        if not entry.is_effect(take):
            return True
        if not effects.is_shared and effects.wrote_at:
            return False
        # Once a fixture has started again it does so in every pass, or two could restart each other for ever.
        is_restarted = effects.is_shared and self.restarts.marks(effects) and not effects.is_still_there
        if is_restarted or effects.must_clean_up:
            return False
        made_anew = (each.wrote_at for each in effects.with_earlier())
        return take.recorded_at >= max(*made_anew, *self.restarts.marks(effects), "")

    def require_real_state(
        self, scope: Scope, entry: Entry, *, is_effect: bool, is_probe: bool = False
    ) -> None:
        """Raise `Refusal` if a request that is about to be sent rests on a replayed write or secret."""
        raw = entry.asked.raw
        # A model call may be signed with a key that a replayed reply issued.
        is_signed = any(PLACEHOLDER in value for value in (raw.url, *raw.headers.values()))
        givers = self.stand_ins.givers_for(entry)
        if (is_effect or is_signed or givers) and not is_probe:
            self.require_no_replayed_state(scope, givers or ())
        if givers == []:
            raise Refusal(self.restarts.ask_models_again(scope.effects))

    def require_no_stale_value(self, scope: Scope, entry: Entry) -> None:
        """Raise `Refusal` if the app may be acting on a masked value from another run."""
        if (stale := scope.mapping.stale.get(entry.sample)) is None:
            return
        earlier, value = stale
        assert earlier.take
        # A fresh rebuild would not replace another variant's reply from this run, nor a shared fixture's.
        is_lasting = earlier.take.recorded_at >= self.started or scope.effects.is_shared
        if is_lasting and not earlier.is_effect(earlier.take):
            raise Refusal(self.restarts.ask_models_again(scope.effects))
        suite, request = entry.store.suite, entry.request
        discard = f"harness rebuild {suite} --discard; " if suite in self._cassettes.stages else ""
        message = (
            f"A recorded reply says {value[:80]}, which is masked and has another value in this run. It is "
            f"too short or has two meanings, so replay left it, and {request.method} {request.url} was not "
            "sent after it. If the app acts on that value, make it the same on every run, or a longer id. "
            f"Then ask afresh:  {discard}harness rebuild {suite} --fresh"
        )
        raise Refusal(Problem(kind="unstable", message=message))

    def require_good_signatures(self, scope: Scope, call: Call) -> None:
        """Raise `Refusal`, and have the case started again, if the provider rejects replayed thinking.

        A signature may cover the thought and all before it, in which this run has other paths and ids.
        """
        if call.provider and call.status == 400 and _BAD_SIGNATURE.search(call.error or ""):
            takes = (e.take for e in scope.ledger.entries if e.take and not (e.live or e.is_effect(e.take)))
            if any(_SIGNED.search(take.content) for take in takes):
                raise Refusal(self.restarts.ask_models_again(scope.effects))

    def require_remembered_turns(self, scope: Scope, call: Call) -> None:
        """Raise `Refusal`, and have the case started again, if the provider rejects a replayed turn's id."""
        if not call.previous_id or call.status not in _UNKNOWN_TO_THE_PROVIDER:
            return
        earlier = [*self._shared_turns, *scope.ledger.answered()]
        turns = {entry.call.id: entry for entry in earlier if entry.call.id}
        forgotten, previous = [], turns.pop(call.previous_id, None)
        while previous and previous.take and previous.take.recorded_at < self.started:
            forgotten.append(previous.key)
            previous = turns.pop(previous.call.previous_id or "", None)
        if forgotten:
            raise Refusal(self.restarts.forget(forgotten))

    def require_no_replayed_state(self, scope: Scope, givers: Sequence[Effects] = ()) -> None:
        """Raise `Refusal`, and have the case started again, if the app holds state from a recording.

        `givers` handed out the stand-ins that it is about to send, and start again too.
        """
        involved = scope.effects.with_earlier()
        if givers or any(each.replayed_state for each in involved):
            stale = (each for each in involved if each.replayed_state or each.wrote_at)
            raise Refusal(self.restarts.ask(dict.fromkeys([*stale, *givers])))


def _says_a_secret(take: Take) -> bool:
    return any(each.text.encode() in take.content for each in take.stand_ins)
