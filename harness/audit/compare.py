"""Sets the requests that a test sent against those that its cassette holds."""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.audit.forms import Form, Forms, digest_of, is_plainly_the_same
from harness.audit.observed import Difference, Kind
from harness.audit.vcrpy.files import name_of
from harness.audit.vcrpy.plays import Play
from harness.store.nearest import leaves_of, nearest

_EMPTY_REPLY = {"status": {"code": 200, "message": "OK"}, "headers": {}, "body": {"string": b""}}


class Comparison:
    """One cassette's plays, and its recorded requests."""

    def __init__(self, plays: Sequence[Play], root: Path) -> None:
        self._plays, self._root = plays, root
        self._cassette = plays[0].cassette
        self._requests = list(self._cassette.requests)
        self._recorded = functools.cache(
            lambda index: self._forms.of(self._requests[index], is_recorded=True)
        )
        self._digest = functools.cache(lambda index: digest_of(self._recorded(index)))

    @functools.cached_property
    def name(self) -> str:
        return name_of(self._cassette._path, self._root)

    @functools.cached_property
    def _forms(self) -> Forms:
        return Forms([*(play.raw for play in self._plays), *self._requests])

    def differences(
        self, is_accepted: Callable[[str, Form, str | None], bool] = lambda *_: False
    ) -> Iterator[Difference]:
        """Yield each request that is not the recorded one.

        `is_accepted` is given the cassette's name, a request's form and the recorded request's digest.
        """
        # Threads and tasks take the replies in any order, so each may stand for any of the others' requests.
        in_any_order = [play.index for play in self._plays if not play.is_in_turn and play.index is not None]
        unmatched = []
        for play in self._plays:
            candidates = in_any_order
            if play.is_in_turn and play.index is not None:
                candidates = [play.index]
            outcome = self._match(play, candidates, is_accepted)
            if outcome:
                unmatched.append((play, candidates, *outcome))
        for play, candidates, sent, as_stored in unmatched:
            yield self._difference(play, candidates, sent, as_stored)

    def _match(
        self, play: Play, candidates: list[int], is_accepted: Callable[[str, Form, str | None], bool]
    ) -> tuple[Form, Form] | None:
        """Use up the candidate that a play stands for. If there is none, return the play's two forms.

        The cheaper tests come first, since the gate runs on every test.
        """
        if play.index is None:
            sent = self._forms.of(play.filtered)
            if is_accepted(self.name, sent, None):
                return None
            return sent, self._as_stored(play, sent)
        if _use_up(candidates, lambda index: is_plainly_the_same(play.filtered, self._requests[index])):
            return None
        sent = self._forms.of(play.filtered)
        sent_digest = digest_of(sent)
        if _use_up(candidates, lambda index: self._digest(index) == sent_digest):
            return None
        if _use_up(candidates, lambda index: is_accepted(self.name, sent, self._digest(index))):
            return None
        as_stored = self._as_stored(play, sent)
        stored_digest = digest_of(as_stored)
        if _use_up(candidates, lambda index: self._digest(index) == stored_digest):
            return None
        return sent, as_stored

    def _difference(self, play: Play, candidates: list[int], sent: Form, as_stored: Form) -> Difference:
        everything = range(len(self._requests))
        if play.index is None:
            recorded = self._recorded(self._nearest(as_stored, everything)) if everything else None
            return Difference(self.name, "refused", None, sent, as_stored, recorded)
        index = self._nearest(as_stored, candidates)
        candidates.remove(index)
        kind: Kind = "edited"
        if digest_of(as_stored) in map(self._digest, everything):
            kind = "crossed"
        return Difference(self.name, kind, index, sent, as_stored, self._recorded(index))

    def _nearest(self, form: Form, indexes: Sequence[int]) -> int:
        if len(indexes) == 1:
            return indexes[0]
        known = [_leaves(self._recorded(index)) for index in indexes]
        [found] = nearest([_leaves(form)], known)
        return indexes[known.index(found or known[0])]

    def _as_stored(self, play: Play, sent: Form) -> Form:
        """Return the form that a request would have, once the project had recorded and loaded it."""
        # A real reply costs far more to write and read, but a project's hook may need one.
        for reply in (_EMPTY_REPLY, *self._cassette.responses[play.index or 0 :][:1]):
            try:
                [request] = _saved_and_loaded(self._cassette, play.filtered, reply)
            except Exception:  # the project's own code. Without it, the request can only differ more
                continue
            return self._forms.of(request)
        return sent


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
