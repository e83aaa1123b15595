"""The source of a run that records: it reuses a good take, and has the hook send all else."""

from functools import partial
from typing import NoReturn

from harness.models import Response
from harness.recording.control.refuser import Refuser
from harness.recording.ledger import Entry
from harness.recording.live import TOO_LARGE, LiveCall
from harness.recording.problem import Problem, Refusal
from harness.recording.scope import Scope
from harness.recording.serving import refuse_overrun
from harness.recording.sources import writer
from harness.recording.sources.claims import Claim, Claims
from harness.recording.sources.reuse import Reuse
from harness.recording.unrecorded.startup_probes import StartupProbes
from harness.rewrite.secrets.credentials import note_variables
from harness.store import ask_again
from harness.store.format import Take
from harness.wire.cookies import cookies_in


class Record:
    """A `Source` that answers every request, and writes each live reply before the app sees its end."""

    def __init__(self, claims: Claims, refuser: Refuser, probes: StartupProbes) -> None:
        self._claims, self._refuser, self._probes = claims, refuser, probes
        self._cassettes = claims.cassettes
        self._reuse = Reuse(claims)

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall:
        """Return a recorded response that still holds, or else a call for the hook to send."""
        cassettes = self._cassettes
        most_calls = cassettes.project.settings.max_calls
        if scope.ledger.calls > most_calls:
            message = f"Stopped at {most_calls:,} calls in one case. If that is no loop, raise --max-calls."
            raise Refusal(Problem(kind="limit", message=message))
        is_probe = self._probes.is_one(scope, entry)
        sent = cassettes.signers.sent_in(entry.asked.raw)
        note_variables(cassettes.name_roots[0], sent.variables)
        claim = self._claims.hold_for(scope, entry, sent.signer)
        with claim.released_unless_permitted():
            response = self._reuse.recorded(scope, entry, claim)
            if response is not None:
                assert entry.take is not None
                response.on_overrun = partial(mark_overrun, entry, entry.take, response)
                return response
            self._permit(scope, entry, claim, is_probe=is_probe)
        self._probes.sent(scope, entry)
        return LiveCall(
            partial(self._refuser.attempt, scope, writer.finish, scope, self._claims, entry, claim),
            partial(self._refuse_unkept, scope, entry),
            request=entry.asked.raw,
            drain=claim.old is not None and claim.old.ending == "abandoned",
            on_head=self._note_cookies,
        )

    def _permit(self, scope: Scope, entry: Entry, claim: Claim, *, is_probe: bool) -> None:
        """Raise unless the request may be sent now."""
        claims = self._claims
        claims.require_a_sound_run(scope)
        is_effect = entry.asked.traffic == "effect" and not claim.is_token
        if not (scope.metric is not None or claim.is_token or is_probe):
            claims.replayed.require_no_stale_value(scope, entry)
        claims.replayed.require_real_state(scope, entry, is_effect=is_effect, is_probe=is_probe)
        claims.reserve(claim, entry)
        if is_effect:
            claim.step = scope.effects.begin(entry.request.method)

    def _note_cookies(self, head: Response) -> None:
        """The client may send them back while the body is still coming."""
        self._cassettes.scrubber.issued_cookies.update(cookies_in(head))

    def _refuse_unkept(self, scope: Scope, entry: Entry, words: str) -> NoReturn:
        message = f"The reply to {entry.request.url} {words}."
        if words == TOO_LARGE and entry.asked.traffic == "effect":
            message += " Fetch it beforehand, or use `passthrough`."
        self._refuser.refuse(scope, Problem(kind="limit", message=message))


def mark_overrun(entry: Entry, take: Take, response: Response) -> NoReturn:
    """Refuse an app that wants more of a reply than was recorded, and have the next run fetch it whole."""
    ask_again.mark(entry.store, entry.found_by, entry.request, take, True)
    refuse_overrun(entry, response, ". It is marked, so recording once more fetches it whole")
