"""Choosing the take whose masked values and credentials fit a request."""

from collections import deque
from collections.abc import Iterator

from harness.models import Request
from harness.recording.ledger import Entry
from harness.rewrite.ids.bindings import Bindings, Pair, spellings, with_words
from harness.rewrite.ids.quotes import holds, said
from harness.store.cassettes import KeyedRequest, Store
from harness.store.folder import RecordingFile
from harness.store.format import Masked, Take
from harness.store.nearest import without_headers

_Place = tuple[str, int, int]  # a take's file, sample and number
_MOST_REQUESTS = 64  # in which a value's other meaning is sought


class TakeChooser:
    """Chooses takes for one case, and binds the masked values of those that it has been served."""

    def __init__(self, store: Store, bindings: Bindings) -> None:
        self._store, self._bindings = store, bindings
        self._served: dict[_Place, int] = {}  # which of the same requests got the take
        self._values_in_file: dict[str, dict[str, list[str]]] = {}  # what today's masks match in its request
        self._requests: deque[Request] = deque(maxlen=_MOST_REQUESTS)
        self.stale: dict[int, tuple[Entry, str]] = {}  # by sample: a reply with a value that is no longer so

    def choose(self, entry: Entry, found: RecordingFile, take: Take) -> Take | None:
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

    def misfit(self, entry: Entry, found: RecordingFile, take: Take) -> str | None:
        """Return an id that stands in a request where the take's had another thing's, if there is one."""
        masked = entry.asked.values and self.masked_in(found, take, entry.asked)
        if not masked:
            return None
        return self._bindings.misfit(_pairs(masked, entry.asked), masked.origin)

    def masked_in(self, found: RecordingFile, take: Take, asked: KeyedRequest) -> Masked | None:
        """Return what the masks matched when a take was recorded, if that is known."""
        known = take.masked
        if not asked.values or take.token or (known and known.values.keys() >= asked.values.keys()):
            return known
        rules = found.name.partition("-")[2]
        # Under masks, a file's request is only its first take's. With none added since, it serves as it did.
        is_older = rules and (rules == self._store.keying.rules or (take.sample, take.n) != (0, 0))
        if found.serves_any_case or (is_older and not known):
            return None
        if found.name not in self._values_in_file:
            self._values_in_file[found.name] = self._store.identify(found.request()).values
        values = self._values_in_file[found.name]
        if known:
            return Masked(origin=known.origin, values=values | known.values)
        return Masked(origin=rules and found.name, values=values)

    def bind(self, entry: Entry, found: RecordingFile, take: Take) -> None:
        """Note that a take answers a request."""
        asked = entry.asked
        if self._store.keying.has_masks or self._bindings.has_any:
            self._requests.append(asked.raw)
        if asked.values or (take.credentials is not None and not take.token):
            self._served[found.name, take.sample, take.n] = entry.n
        masked = asked.values and self.masked_in(found, take, asked)
        if masked:
            self._bindings.bind(_pairs(masked, asked), masked.origin)

    def note_stale(self, entry: Entry, found: RecordingFile, take: Take) -> None:
        """Note a reply, just served, that still says a value which its request no longer has."""
        masked = entry.asked.values and entry.response and self.masked_in(found, take, entry.asked)
        if not masked:
            return
        texts, given = said(entry.call), self._bindings.back.pairs  # counted ids may overlap
        for old, new in with_words(_pairs(masked, entry.asked)):
            if old and old != new and old not in given and holds(texts, old):
                self.stale.setdefault(entry.sample, (entry, old))
                return

    def stands_unmasked(self, value: str) -> bool:
        """Return whether this run's requests hold a recorded value, which so has a meaning of its own."""
        for request in list(self._requests):
            may_hold_it = any(
                each in request.url or each.encode() in request.body for each in spellings(value)
            )
            if may_hold_it and holds(without_headers(self._store.leaves(request)).values(), value):
                return True
        return False


def _pairs(masked: Masked, asked: KeyedRequest) -> Iterator[Pair]:
    """Yield each value that a mask matched in a take's request, with the one in its place now."""
    for pattern, present in (asked.present or asked.values).items():
        recorded = masked.values.get(pattern, ())
        if len(recorded) == len(present):
            yield from zip(recorded, present, strict=True)
