"""The source of a run that records: it reuses a good take, and has the hook send all else."""

from functools import partial
from typing import NoReturn

from harness.capture import writer
from harness.capture.claims import Claim, Claims
from harness.capture.context import CaseContext
from harness.capture.knocks import StartupProbes
from harness.capture.ledger import Entry
from harness.capture.live import TOO_LARGE, LiveCall
from harness.capture.problem import Problem, Refusal
from harness.capture.refuser import Refuser
from harness.capture.reuse import Reuse
from harness.capture.serving import refuse_overrun
from harness.models import Response
from harness.store import ask_again
from harness.store.cookies import cookies_in
from harness.store.credentials import note_variables
from harness.store.format import Take


class Record:
    """A `Source` that answers every request, and writes each live reply before the app sees its end."""

    def __init__(self, claims: Claims, refuser: Refuser, probes: StartupProbes) -> None:
        self._claims, self._refuser, self._probes = claims, refuser, probes
        self._cassettes = claims.cassettes
        self._reuse = Reuse(claims)

    def answer(self, context: CaseContext, entry: Entry) -> Response | LiveCall:
        """Return a recorded response that still holds, or else a call for the hook to send."""
        cassettes = self._cassettes
        most_calls = cassettes.project.settings.max_calls
        if context.ledger.calls > most_calls:
            message = f"Stopped at {most_calls:,} calls in one case. If that is no loop, raise --max-calls."
            raise Refusal(Problem(kind="limit", message=message))
        is_probe = self._probes.is_one(context, entry)
        sent = cassettes.signers.sent_in(entry.asked.raw)
        note_variables(cassettes.name_roots[0], sent.variables)
        claim = self._claims.hold_for(context, entry, sent.signer)
        with claim.released_unless_permitted():
            response = self._reuse.recorded(context, entry, claim)
            if response is not None:
                assert entry.take is not None
                response.on_overrun = partial(mark_overrun, entry, entry.take, response)
                return response
            self._permit(context, entry, claim, is_probe=is_probe)
        self._probes.sent(context, entry)
        return LiveCall(
            partial(self._refuser.attempt, context, writer.finish, context, self._claims, entry, claim),
            partial(self._refuse_unkept, context, entry),
            request=entry.asked.raw,
            drain=claim.old is not None and claim.old.ending == "abandoned",
            on_head=self._note_cookies,
        )

    def _permit(self, context: CaseContext, entry: Entry, claim: Claim, *, is_probe: bool) -> None:
        """Raise unless the request may be sent now."""
        claims = self._claims
        claims.require_a_sound_run(context)
        is_effect = entry.asked.traffic == "effect" and not claim.is_token
        if not (context.by_metric or claim.is_token or is_probe):
            claims.replayed.require_no_stale_value(context, entry)
        claims.replayed.require_real_state(context, entry, is_effect=is_effect, is_probe=is_probe)
        claims.reserve(claim, entry)
        if is_effect:
            claim.step = context.effects.begin(entry.request.method)

    def _note_cookies(self, head: Response) -> None:
        """The client may send them back while the body is still coming."""
        self._cassettes.scrubber.issued_cookies.update(cookies_in(head))

    def _refuse_unkept(self, context: CaseContext, entry: Entry, words: str) -> NoReturn:
        message = f"The reply to {entry.request.url} {words}."
        if words == TOO_LARGE and entry.asked.traffic == "effect":
            message += " Fetch it beforehand, or use `passthrough`."
        self._refuser.refuse(context, Problem(kind="limit", message=message))


def mark_overrun(entry: Entry, take: Take, response: Response) -> NoReturn:
    """Refuse an app that wants more of a reply than was recorded, and have the next run fetch it whole."""
    ask_again.mark(entry.store, entry.found_by, entry.request, take, True)
    refuse_overrun(entry, response, ". It is marked, so recording once more fetches it whole")
