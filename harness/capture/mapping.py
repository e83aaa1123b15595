"""Maps one case's traffic both ways: between this run's paths and ids, and those that recordings hold."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from secrets import token_hex
from typing import Any

from harness.capture.bindings import Bindings, Pair, Swap, spellings, with_words
from harness.capture.ledger import Entry
from harness.capture.quotes import Quotes, holds, said, stands_unmasked
from harness.models import Request, Response
from harness.providers.strings import Span
from harness.settings import SHARED
from harness.store.cassettes import Asked, Store
from harness.store.cookies import cookies_in, with_lasting_cookies
from harness.store.folder import Found, is_loose
from harness.store.format import Masked, Take
from harness.store.lookup import Owner, recordings_for, siblings_of, unowned
from harness.store.paths import Paths, names_temp
from harness.store.spellings import Finder
from harness.store.substitution import edit_request, edit_response, edit_text, longest
from harness.store.volatile import is_short_id

_Place = tuple[str, int, int]  # a take's file, sample and number
_MOST_REQUESTS = 64  # in which a value's other meaning is sought


class CaseMapping:
    """Requests, live replies and outputs go into the recordings' terms, and recorded replies out of them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.paths, self.bindings = Paths(store.cassettes.folders), Bindings()
        self.case_data: Any = None  # the case's input and label, which may hold what a reply hands out
        self._origin = ""
        self._served: dict[_Place, int] = {}  # which of the same requests got the take
        self._read: dict[str, dict[str, list[str]]] = {}  # what today's masks match in a file's request
        self._requests: deque[Request] = deque(maxlen=_MOST_REQUESTS)
        self.stale: dict[int, tuple[Entry, str]] = {}  # by sample: a reply with a value that is no longer so

    def identify(self, raw: Request, owner: Owner) -> Asked:
        """Scrub and key a request, in the recordings' terms."""
        portable = self.paths.portable(raw)
        if portable is raw and not self.bindings.back.pairs:
            first = self._store.identify(raw)
        else:
            forms = self._forms(raw, portable)
            first = next(forms)
            if first.is_mapped:
                return next((each for each in chain([first], forms) if self._is_recorded(each, owner)), first)
        earlier = self._as_keyed_earlier(first, raw)
        if earlier and not self._is_recorded(first, owner) and self._is_recorded(earlier, owner):
            return earlier
        return first

    def _as_keyed_earlier(self, asked: Asked, request: Request) -> Asked | None:
        return self._store.cassettes.as_keyed_earlier(asked, request, self._store.suite)

    def _is_recorded(self, asked: Asked, owner: Owner) -> bool:
        store = self._store
        shared = unowned(store.cassettes.store(SHARED), asked) if asked.traffic != "model" else ()
        return any(chain(recordings_for(store, asked, owner), siblings_of(store, asked, owner), shared))

    def _forms(self, raw: Request, portable: Request) -> Iterator[Asked]:
        """The mapped form first. A recording may also hold as plain text what is a path or an id here."""
        back = self.bindings.back
        for request in [raw] if portable is raw else [portable, raw]:
            asked = self._store.identify(request)
            recorded = edit_request(request, back.find) if back.pairs else request
            for each in [asked] if recorded is request else [self._store.identify(recorded), asked]:
                mapped = each.raw
                each.is_mapped, each.raw, each.present = mapped is not raw, raw, asked.values
                each.masked |= request is not raw and names_temp(each.request)
                yield each
                yield from filter(None, [self._as_keyed_earlier(each, mapped)])

    def masked_in(self, found: Found, take: Take, asked: Asked) -> Masked | None:
        """Return what the masks matched when a take was recorded, if that is known."""
        known = take.masked
        if not asked.values or take.token or (known and known.values.keys() >= asked.values.keys()):
            return known
        rules = found.name.partition("-")[2]
        # Under masks, a file's request is only its first take's. With none added since, it serves as it did.
        is_older = rules and (rules == self._store.keying.rules or (take.sample, take.n) != (0, 0))
        if is_loose(found.name) or (is_older and not known):
            return None
        if found.name not in self._read:
            self._read[found.name] = self._store.identify(found.request()).values
        values = self._read[found.name] | (known.values if known else {})
        return Masked(origin=known.origin if known else rules and found.name, values=values)

    def misfit(self, entry: Entry, found: Found, take: Take) -> str | None:
        """Return an id that stands in a request where the take's had another thing's, if there is one."""
        masked = self.masked_in(found, take, entry.asked) if entry.asked.values else None
        return self.bindings.misfit(_pairs(masked, entry.asked), masked.origin) if masked else None

    def choose(self, entry: Entry, found: Found, take: Take) -> Take | None:
        """Return the take that fits: its own, or that of a like request which came in another order.

        Ids must fit. Credentials do where any take's can.
        """
        if not entry.asked.values and (take.credentials is None or len(found.recording.takes) == 1):
            return take
        fitting = None
        for each in (take, *(other for other in found.recording.takes if other.sample == take.sample)):
            got_by = self._served.get((found.name, each.sample, each.n))
            if got_by == entry.n or (got_by is None and not self.misfit(entry, found, each)):
                if not entry.other_credentials(each):
                    return each
                fitting = fitting or each
        return fitting

    def bind(self, entry: Entry, found: Found, take: Take) -> None:
        """Note that a take answers a request."""
        if self._store.keying.has_masks or self.bindings.has_any:
            self._requests.append(entry.asked.raw)
        if entry.asked.values or (take.credentials is not None and not take.token):
            self._served[found.name, take.sample, take.n] = entry.n
        if entry.asked.values and (masked := self.masked_in(found, take, entry.asked)):
            self.bindings.bind(_pairs(masked, entry.asked), masked.origin)

    def for_the_app(self, entry: Entry, take: Take, response: Response) -> Response:
        """Return a recorded response with its cookies still good, and each secret that this run knows."""
        cassettes, has_cookies = self._store.cassettes, "set-cookie" in response.headers
        if (take.stand_ins or has_cookies) and (take.token or entry.is_effect(take)):
            cassettes.signers.note_given(entry.request, entry.key, take, is_live=False)
        if take.stand_ins:
            response = self._with_known_secrets(entry, take, response)
        if has_cookies:
            cassettes.scrubber.issued_cookies.update(cookies_in(response))
            response = with_lasting_cookies(response, take.recorded_at)
        return response

    def _with_known_secrets(self, entry: Entry, take: Take, response: Response) -> Response:
        secrets = self._store.cassettes.scrubber.secrets
        secrets.add_recorded(take.stand_ins)
        if self.case_data is not None and entry.is_effect(take):
            secrets.recognise(str(self.case_data), take.stand_ins)
        finder, real = Finder(), {}
        for stand_in in take.stand_ins:
            if (secret := secrets.behind(stand_in.text)) and not secret.is_word:
                finder.add(stand_in.text)
                real[stand_in.text] = secret.value
        return (
            edit_response(response, lambda text: finder.spans(text, real.__getitem__), {})
            if real
            else response
        )

    def present(self, entry: Entry, take: Take) -> Response:
        """Return a take's response with this run's paths and ids."""
        response = take.response()
        if not (take.paths or self.bindings.has_any):
            return response
        quotes = Quotes(entry.request, response)

        def is_clear(old: str, new: str) -> bool:
            # Where the reply names today for a reason of its own, the two could not be told apart again.
            if is_short_id(old):
                if not quotes.says(old) or quotes.says(new):
                    return False
            elif new.encode() in take.content or new in str(take.says):
                return False
            elif not (old.encode() in take.content or quotes.says(old)):
                return True  # at most in a stream's thoughts
            return not stands_unmasked(self._store, list(self._requests), old)

        swap = self.bindings.forward(is_clear)
        if not (take.paths or swap.pairs):
            return response
        short = {old: new for old, new in swap.pairs.items() if is_short_id(old)}
        in_labels = Swap(pair for pair in swap.pairs.items() if pair[0] not in short) if short else swap
        numbers = {old: new for old, new in short.items() if new[0] != "0" and quotes.is_only_argument(old)}
        self.bindings.note_given(numbers.items())

        def find(text: str) -> list[Span]:
            if spans := (in_labels if short and quotes.is_label(text) else swap).find(text):
                given = {spelled for _, _, spelled in spans}
                self.bindings.note_given(
                    pair for pair in swap.pairs.items() if given.intersection(spellings(pair[1]))
                )
            folders = self.paths.to_folders(text, may_be_unquoted=take.paths == "plain") if take.paths else []
            return longest([*spans, *folders])

        return edit_response(response, find, swap.numbers | numbers)

    def note_stale(self, entry: Entry, found: Found, take: Take) -> None:
        """Note a reply, just served, that still says a value which its request no longer has."""
        if entry.asked.values and entry.response and (masked := self.masked_in(found, take, entry.asked)):
            changed = {old: new for old, new in with_words(_pairs(masked, entry.asked)) if old and old != new}
            texts, given = said(entry.call), self.bindings.back.pairs  # counted ids may overlap
            if value := next((old for old in changed if old not in given and holds(texts, old)), ""):
                self.stale.setdefault(entry.sample, (entry, value))

    def portable(self, entry: Entry, response: Response) -> tuple[Response, dict[str, Any]]:
        """Return a live response in the recordings' terms, and the fields that its take needs for that."""
        asked, back, fields = entry.asked, self.bindings.back, dict[str, Any]()

        def find(text: str) -> list[Span]:
            if spans := self.paths.to_markers(text, in_reply=True):
                fields["paths"] = "plain" if self._store.cassettes.folders.are_plain else "odd"
            return longest([*spans, *back.find(text)])

        if asked.values:
            self._origin = self._origin or token_hex(3)
            fields["masked"] = Masked(origin=self._origin, values=asked.values)
        return edit_response(response, find, back.numbers), fields

    def shown(self, text: str) -> str:
        """Return an output's text as a baseline holds it."""
        back = self.bindings.back
        text = self.paths.shown(text)
        return edit_text(text, back.find) if back.pairs else text

    def shown_number(self, value: Any) -> Any:
        """Do the same for a number."""
        recorded = self.bindings.back.pairs.get(str(value), "") if type(value) is int else ""
        return int(recorded) if recorded.isdecimal() else value


def _pairs(masked: Masked, asked: Asked) -> Iterator[Pair]:
    for pattern, present in (asked.present or asked.values).items():
        if len(recorded := masked.values.get(pattern, ())) == len(present):
            yield from zip(recorded, present, strict=True)
