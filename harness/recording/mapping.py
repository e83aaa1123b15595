"""Applying one case's rewrites to its requests, its replies and its outputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from secrets import token_hex
from typing import Any

from harness.models import Request, Response
from harness.recording.fitting import TakeChooser
from harness.recording.ledger import Entry
from harness.rewrite.added import AddedRewrites
from harness.rewrite.ids.bindings import Bindings
from harness.rewrite.ids.quotes import Quotes, ReplyIds
from harness.rewrite.paths import Paths, ReplyPaths, names_temp
from harness.rewrite.protocol import Rewrite, RewriteFactory
from harness.rewrite.secrets.known import ReplySecrets
from harness.rewrite.substitution import edit_request, edit_response, edit_text, together
from harness.settings import SHARED
from harness.store.cassettes import KeyedRequest, Store
from harness.store.format import Masked, Take
from harness.store.lookup import Owner, recordings_for, siblings_of, unowned
from harness.wire.cookies import cookies_in, with_lasting_cookies


class ScopeRewrites:
    """Puts requests, live replies and outputs into the recordings' terms, and recorded replies back.

    The order is paths, ids, secrets, and then the added `rewrites`, whose result is scrubbed once more.
    """

    def __init__(self, store: Store, rewrites: Sequence[RewriteFactory] = ()) -> None:
        self._store, self._scrubber = store, store.cassettes.scrubber
        self.paths, self.bindings = Paths(store.cassettes.folders), Bindings()
        self._added: AddedRewrites | None = None
        if rewrites:
            self._added = AddedRewrites(self._scrubber, rewrites)
        self.case_data: Any = None  # the case's input and label, which may hold what a reply hands out
        self._origin = ""  # names this run of the case in the takes that it records
        self._takes = takes = TakeChooser(store, self.bindings)
        self.choose, self.misfit, self.masked_in = takes.choose, takes.misfit, takes.masked_in
        self.bind, self.note_stale, self.stale = takes.bind, takes.note_stale, takes.stale

    def identify(self, raw: Request, owner: Owner) -> KeyedRequest:
        """Scrub and key a request: in the first of its forms that is recorded, or else wholly rewritten."""
        portable = self.paths.portable(raw)
        if portable is not raw or self.bindings.back.pairs or self._added:
            forms = self._forms(raw, portable, self._store.identify)
            if self._added:  # a recording may be from before they were added
                forms = chain(self._forms(raw, portable, self._identify_with_added), forms)
            first = next(forms)
            if first.is_mapped:
                return self._recorded_form(first, forms, owner)
        else:
            first = self._store.identify(raw)
        alias = self._store.alias(first, raw)
        if alias:
            return self._recorded_form(first, [alias], owner)
        return first

    def _forms(
        self, raw: Request, portable: Request, identify: Callable[[Request], KeyedRequest]
    ) -> Iterator[KeyedRequest]:
        """Yield a request's forms, the most rewritten first.

        A recording may hold as plain text what is a path or an id here.
        """
        back = self.bindings.back
        for request in [raw] if portable is raw else [portable, raw]:
            with_present_ids = identify(request)
            forms = [with_present_ids]
            if back.pairs:
                with_recorded_ids = edit_request(request, back.find)
                if with_recorded_ids is not request:
                    forms.insert(0, identify(with_recorded_ids))
            for form in forms:
                rewritten = form.raw
                form.is_mapped, form.raw, form.present = rewritten is not raw, raw, with_present_ids.values
                form.masked |= request is not raw and names_temp(form.request)
                yield form
                alias = self._store.alias(form, rewritten)
                if alias:
                    yield alias

    def _identify_with_added(self, request: Request) -> KeyedRequest:
        assert self._added
        asked = self._store.identify(request)
        rewritten = self._added.stored_request(asked.request, request.headers.get("content-type", ""))
        if rewritten is asked.request:
            return asked
        # As under a mask, two cases whose requests are equal only now have not asked the same question.
        return replace(self._store.identify(rewritten), masked=True, is_private=True, traffic=asked.traffic)

    def _recorded_form(
        self, first: KeyedRequest, others: Iterable[KeyedRequest], owner: Owner
    ) -> KeyedRequest:
        """Return the first form that has a recording, or else `first`."""
        store = self._store
        for form in chain([first], others):
            recordings = chain(recordings_for(store, form, owner), siblings_of(store, form, owner))
            if form.traffic != "model":
                recordings = chain(recordings, unowned(store.cassettes.store(SHARED), form))
            if any(recordings):
                return form
        return first

    def portable(self, entry: Entry, response: Response) -> tuple[Response, dict[str, Any]]:
        """Return a live response in the recordings' terms, and the fields that its take needs for that."""
        paths, ids = ReplyPaths(self.paths), self._ids_in(entry, response)
        rewrites: list[Rewrite] = [paths, ids] if ids.back.pairs else [paths]
        response = edit_response(response, together([each.to_stored for each in rewrites]), ids.back.numbers)
        fields: dict[str, Any] = {}
        if self._added:
            response, fields = self._added.stored_reply(entry.as_sent, response, entry.key)
        if paths.names:
            fields["paths"] = paths.names
        if entry.asked.values:
            self._origin = self._origin or token_hex(3)
            fields["masked"] = Masked(origin=self._origin, values=entry.asked.values)
        return response, fields

    def present(self, entry: Entry, take: Take) -> Response:
        """Return a take's response with this run's values. Its secrets are left for `for_the_app`."""
        response = take.response()
        rewrites: list[Rewrite] = []
        numbers = None
        if self.bindings.has_any:
            ids = self._ids_in(entry, response, take.says)
            if ids.forward.pairs:
                rewrites.append(ids)
                numbers = ids.numbers_to_present()
        if take.paths:
            rewrites.append(ReplyPaths(self.paths, take.paths))
        if self._added:
            rewrites.append(self._added)
        if not rewrites:
            return response
        return edit_response(response, together([each.to_present for each in rewrites]), numbers)

    def _ids_in(self, entry: Entry, response: Response, answer: list[str] | None = None) -> ReplyIds:
        return ReplyIds(self.bindings, Quotes(entry.request, response, answer), self._takes.stands_unmasked)

    def for_the_app(self, entry: Entry, take: Take, response: Response) -> Response:
        """Return a recorded response with its cookies still good, and each secret that this run knows."""
        has_cookies = "set-cookie" in response.headers
        if (take.stand_ins or has_cookies) and (take.token or entry.is_effect(take)):
            self._store.cassettes.signers.note_given(entry.request, entry.key, take, is_live=False)
        if take.stand_ins:
            response = self._with_known_secrets(entry, take, response)
        if has_cookies:
            self._scrubber.issued_cookies.update(cookies_in(response))
            response = with_lasting_cookies(response, take.recorded_at)
        return response

    def _with_known_secrets(self, entry: Entry, take: Take, response: Response) -> Response:
        secrets = self._scrubber.secrets
        secrets.add_recorded(take.stand_ins)
        if self.case_data is not None and entry.is_effect(take):
            secrets.recognise(str(self.case_data), take.stand_ins)
        rewrite = ReplySecrets(secrets, take.stand_ins)
        if not rewrite.real:
            return response
        return edit_response(response, rewrite.to_present)

    def shown(self, text: str) -> str:
        """Return an output's text as a baseline holds it. The caller scrubs it."""
        back = self.bindings.back
        text = self.paths.shown(text)
        if back.pairs:
            text = edit_text(text, back.find)
        if self._added:
            text = self._added.stored_text(text)
        return text

    def shown_number(self, value: Any) -> Any:
        """Return an output's number as a baseline holds it, and any other value as it is."""
        if type(value) is int:
            recorded = self.bindings.back.pairs.get(str(value), "")
            if recorded.isdecimal():
                return int(recorded)
        return value
