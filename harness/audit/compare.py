"""Sets the requests that a test sent against those that its cassette holds."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.audit.forms import Form, Mask, digest_of, masked
from harness.audit.observed import Difference, Kind
from harness.audit.vcrpy.files import name_of
from harness.audit.vcrpy.plays import Play
from harness.store.nearest import leaves_of, nearest
from harness.wire.headers import KEPT_HEADERS

if TYPE_CHECKING:
    from harness.audit.vcrpy.requests import Forms

_MOST_COMPARED = 200
_EMPTY_REPLY = {"status": {"code": 200, "message": "OK"}, "headers": {}, "body": {"string": b""}}


IsAccepted = Callable[[str, Form, str | None], bool]  # of a cassette, a request and its recording's digest


class Comparison:
    """One cassette's recorded requests, which any number of its plays can be set against."""

    def __init__(self, cassette: Any, root: Path, is_accepted: IsAccepted = lambda *_: False) -> None:
        self._cassette, self._root, self._is_accepted = cassette, root, is_accepted
        self._requests = list(cassette.requests)
        self._sent: list[Any] = []  # the requests of the plays at hand
        self._made_forms: Forms | None = None
        self._forget_recorded_forms()

    def _forget_recorded_forms(self) -> None:
        """Have each made when it is next asked for."""
        self._recorded = functools.cache(lambda index: self._forms.of(self._requests[index]))
        self._digest = functools.cache(lambda index, *masks: digest_of(masked(self._recorded(index), masks)))
        self._leaves = functools.cache(lambda index: _leaves(self._recorded(index)))
        # A cassette may be older than the project's serializer.
        self._stored_today = functools.cache(lambda index: self._as_stored(self._requests[index], index))

    @functools.cached_property
    def name(self) -> str:
        """The cassette's path from the project's root."""
        return name_of(self._cassette._path, self._root)

    @property
    def _forms(self) -> "Forms":
        if self._made_forms is None:
            from harness.audit.vcrpy.requests import Forms  # a run that sends the recorded bytes needs none

            self._made_forms = Forms([*self._sent, *self._requests])
        return self._made_forms

    def _turn_to(self, plays: Sequence[Play]) -> None:
        """Have the forms hide the credentials of these plays, which a recorded request may hold too."""
        self._sent = [play.raw for play in plays]
        if self._made_forms and self._made_forms.learn(self._sent):
            self._forget_recorded_forms()

    def first_to_hold(
        self, play: Play, indexes: Iterable[int], masks: Mapping[int, Sequence[Mask]]
    ) -> int | None:
        """Return the first of these interactions that has a play's request, but for what its masks cover."""
        self._turn_to([play])
        sent = self._forms.of(play.filtered)
        sent_digest = functools.cache(lambda *its_masks: digest_of(masked(sent, its_masks)))
        for index in indexes:
            its_masks = masks.get(index, ())
            if self._digest(index, *its_masks) == sent_digest(*its_masks):
                return index
        return None

    def differences(self, plays: Sequence[Play]) -> Iterator[Difference]:
        """Yield each request that is neither the recorded one nor accepted."""
        self._turn_to(plays)
        # Threads and tasks take the replies in any order, so each may stand for any of the others' requests.
        in_any_order = [play.index for play in plays if not play.is_in_turn and play.index is not None]
        unmatched = []
        for play in plays:
            if play.index is None:
                yield from self._refusal(play)
                continue
            candidates = [play.index] if play.is_in_turn else in_any_order
            forms = self._forms_if_unmatched(play, candidates)
            if forms:
                unmatched.append((play, candidates, *forms))
        for play, candidates, sent, as_stored in unmatched:
            yield from self._difference(play, candidates, sent, as_stored)

    def _forms_if_unmatched(self, play: Play, candidates: list[int]) -> tuple[Form, Form] | None:
        """Use up the interaction that a play stands for. With none, return its request as sent and as stored.

        The cheaper tests come first.
        """
        if _use_up(candidates, lambda index: _is_plainly_the_same(play.filtered, self._requests[index])):
            return None
        sent = self._forms.of(play.filtered)
        digest = digest_of(sent)
        if _use_up(candidates, lambda index: self._digest(index) == digest):
            return None
        if _use_up(candidates, lambda index: self._is_accepted(self.name, sent, self._digest(index))):
            return None
        as_stored = self._as_stored(play.filtered, play.index)
        digest = digest_of(as_stored)
        if _use_up(candidates, lambda index: self._digest(index) == digest):
            return None
        return sent, as_stored

    def _difference(
        self, play: Play, candidates: list[int], sent: Form, as_stored: Form
    ) -> Iterator[Difference]:
        index, digest = self._nearest(as_stored, candidates), digest_of(as_stored)
        candidates.remove(index)
        recorded = self._stored_today(index)
        if digest_of(recorded) == digest:
            return
        is_held = not {digest, digest_of(sent)}.isdisjoint(map(self._digest, range(len(self._requests))))
        kind: Kind = "crossed" if is_held else "edited"
        yield Difference(
            self.name, kind, index, sent, as_stored, recorded, self._digest(index), play.is_in_turn
        )

    def _refusal(self, play: Play) -> Iterator[Difference]:
        sent = self._forms.of(play.filtered)
        if self._is_accepted(self.name, sent, None):
            return
        as_stored, recorded = self._as_stored(play.filtered, 0), None
        if self._requests:
            recorded = self._stored_today(self._nearest(as_stored, range(len(self._requests))))
        yield Difference(self.name, "refused", None, sent, as_stored, recorded, None)

    def _nearest(self, form: Form, indexes: Sequence[int]) -> int:
        if len(indexes) == 1:
            return indexes[0]
        indexes = indexes[:_MOST_COMPARED]  # so that thousands of calls take no quadratic time
        known = list(map(self._leaves, indexes))
        [found] = nearest([_leaves(form)], known)
        return indexes[known.index(found or known[0])]

    def _as_stored(self, request: Any, index: int | None) -> Form:
        """Return the form that a request would have, if the project recorded it today and loaded it."""
        # A real reply costs far more to write and read, but a project's hook may need one.
        for reply in (_EMPTY_REPLY, *self._cassette.responses[index or 0 :][:1]):
            with contextlib.suppress(Exception):  # in the project's own code. The request then stays as it is
                [request] = _saved_and_loaded(self._cassette, request, reply)
                break
        return self._forms.of(request)


def why_not_compared(cassette: str, error: Exception) -> str:
    """Return the message for an error in a comparison. Its own words may quote a credential."""
    return (
        f"harness could not compare the requests of {cassette} ({type(error).__name__}). "
        "Look for one in it that a filter or an edit has left malformed."
    )


def _is_plainly_the_same(one: Any, other: Any) -> bool:
    """Return whether two of vcrpy's requests are alike to the byte, so that they need no form."""
    if (one.method, one.uri) != (other.method, other.uri) or one.body != other.body:
        return False
    if isinstance(one.body, dict):  # Python has True equal 1
        return False
    return all(one.headers.get(name) == other.headers.get(name) for name in KEPT_HEADERS)


def _use_up(candidates: list[int], fits: Callable[[int], bool]) -> bool:
    """Remove the first candidate that fits, and return whether there was one."""
    index = next(filter(fits, candidates), None)
    if index is not None:
        candidates.remove(index)
    return index is not None


def _leaves(form: Form) -> dict[str, str]:
    return leaves_of(form | {"json": form["body"]})


def _saved_and_loaded(cassette: Any, request: Any, reply: Any) -> list[Any]:
    """Return the requests of a copy of a cassette that has stored one interaction, in memory."""
    twin = copy.copy(cassette)
    twin._persister, twin.drop_unused_requests = _InMemory(), False
    twin.data, twin._old_interactions, twin._loaded_count = copy.deepcopy([(request, reply)]), [], 0
    twin._save(force=True)
    twin.data = []
    twin._load()
    return list(twin.requests)


class _InMemory:
    """A persister, as vcrpy has them, that touches no file."""

    def save_cassette(self, path: Any, cassette_dict: Any, serializer: Any) -> None:
        from vcr.serialize import serialize  # type: ignore[import-untyped]

        self._text = serialize(cassette_dict, serializer)

    def load_cassette(self, path: Any, serializer: Any) -> Any:
        from vcr.serialize import deserialize

        return deserialize(self._text, serializer)
