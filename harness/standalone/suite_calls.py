"""The sources that give a block or a command the model calls of a suite, whichever case made them."""

import operator
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from harness.models import Response
from harness.recording.ledger import Entry
from harness.recording.live import LiveCall
from harness.recording.mapping import ScopeRewrites
from harness.recording.scope import Scope
from harness.recording.serving import Miss, offer
from harness.recording.source import Source
from harness.recording.sources import timeouts
from harness.settings import SHARED, Settings
from harness.store import ask_again
from harness.store.cassettes import Store
from harness.store.folder import Folder, RecordingFile
from harness.store.format import Take
from harness.store.key import Keying, Values, private_key
from harness.store.lookup import Owner

OWNER = Owner.of("(run)")  # what blocks and commands have in place of a case's name
_NO_RULES = Keying(Settings())
_CALLS_REMEMBERED = 64  # those whose ids are still mapped, when a long run starts its mapping afresh
_CALLS_BEFORE_AFRESH = 4 * _CALLS_REMEMBERED


class Candidate(NamedTuple):
    """A take of a request that is the same as the present one, once both are masked."""

    found: RecordingFile
    take: Take


class _File(NamedTuple):
    """A recording, with what the rules have left out of its key."""

    folder: Folder
    name: str
    values: Values
    whole_key: str  # under no rules

    def likeness(self, values: Values, whole_key: str) -> tuple[bool, int]:
        """Return whether a request is the very same, and how many of its masked values are."""
        same = 0
        for mask, present in values.items():
            same += sum(map(operator.eq, self.values.get(mask, ()), present))
        return self.whole_key == whole_key, same


class _ModelCalls:
    """The recordings of some folders, by the key that their requests have under today's masks.

    One that is kept for a case has a name made from that case's, so only reading it tells what it answers.
    """

    def __init__(self, store: Store, folders: Sequence[Folder]) -> None:
        self._files: dict[str, list[_File]] = defaultdict(list)
        for folder in folders:
            for name in folder.names():
                asked = store.identify(folder.request(name))
                whole_key = _NO_RULES.key(asked.request) if asked.masked else ""
                self._files[asked.key].append(_File(folder, name, asked.values, whole_key))

    def candidates(self, entry: Entry) -> Iterator[Candidate]:
        """Yield the replies that may answer a request. That of a case with its very values comes first."""
        files = self._files.get(entry.key, [])
        if len(files) > 1:
            values, whole_key = entry.asked.present or entry.asked.values, _NO_RULES.key(entry.as_sent)
            files = sorted(files, key=lambda file: file.likeness(values, whole_key), reverse=True)
        for file in files:
            recording = file.folder.read(file.name)
            if recording is None:
                continue
            found = RecordingFile(file.name, recording, file.folder, entry.key)
            take = _take_for(entry, found)
            if take and _fits(entry, found, take):
                yield Candidate(found, take)


def _suite_folders(store: Store) -> list[Folder]:
    """Return the suite's folder and, if there is such a suite, the one with the calls of its imports."""
    suite = store.folders[-1]
    if not suite.names():
        return []
    return [suite, *store.cassettes.store(SHARED).folders]


def _take_for(entry: Entry, found: RecordingFile) -> Take | None:
    """Return the take for this try of the request, or else the last, from the first sample that sent it."""
    takes = found.recording.takes
    sample = min(take.sample for take in takes)
    last = found.recording.last(sample)
    if last and entry.n > last.n:
        return last
    if found.recording.case == OWNER.case:  # `Replay` has had its reasons to refuse it
        return None
    return found.recording.take(sample, entry.n)


def _fits(entry: Entry, found: RecordingFile, take: Take) -> bool:
    """Return whether a take is a model's reply that holds for a request."""
    if take.token or entry.is_effect(take):
        return False
    if timeouts.misfit(entry.asked.raw, take) or entry.other_credentials(take):
        return False
    # By a mapping of its own, since a server's earlier requests may be of other conversations.
    return not ScopeRewrites(entry.store).misfit(entry, found, take)


class ReplaySuiteCalls:
    """A `Source` for a model call that those beneath it cannot answer. It answers any number of times."""

    def __init__(self, beneath: Source, *, repeats_own: bool) -> None:
        """With `repeats_own`, so it does for the model calls that were recorded under the name itself."""
        self._beneath, self._repeats_own = beneath, repeats_own
        self._calls: _ModelCalls | None = None
        self._latest: deque[tuple[Entry, Candidate]] = deque(maxlen=_CALLS_REMEMBERED)
        self._served = 0

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Return the answer from beneath, or else the reply that one of the suite's cases got."""
        try:
            answer = self._beneath.answer(scope, entry)
        except Miss:
            answer = self._from_any_case(scope, entry)
            if answer is None:
                raise
        return answer or self._from_any_case(scope, entry)

    def _from_any_case(self, scope: Scope, entry: Entry) -> Response | None:
        if entry.asked.traffic == "effect":
            return None
        if self._calls is None:
            own = entry.store.folders[:1] if self._repeats_own else []
            self._calls = _ModelCalls(entry.store, [*own, *_suite_folders(entry.store)])
        candidate = next(self._calls.candidates(entry), None)
        if candidate is None:
            return None
        if entry.asked.values:
            self._forget_old_ids(scope)
            self._latest.append((replace(entry), candidate))
        return offer(scope, entry, *candidate)

    def _forget_old_ids(self, scope: Scope) -> None:
        """A server gets new ids without end, and each would be sought in every later request."""
        self._served += 1
        if self._served % _CALLS_BEFORE_AFRESH == 0:
            mapping = ScopeRewrites(scope.store, scope.rewrites)
            for entry, candidate in list(self._latest):
                mapping.bind(entry, *candidate)
            scope.mapping = mapping


class CopySuiteCalls:
    """A `Source` that copies a suite's reply to the run's own recordings, where those beneath it find it.

    So it is not paid for again, and it stays when the suite moves on and is pruned.
    """

    def __init__(self, beneath: Source) -> None:
        self._beneath = beneath
        self._calls: _ModelCalls | None = None

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Return the answer from beneath."""
        if entry.asked.traffic != "effect":
            self._copy(scope, entry)
        return self._beneath.answer(scope, entry)

    def _copy(self, scope: Scope, entry: Entry) -> None:
        store, key = entry.store, private_key(entry.key, OWNER.case)
        for own in (store.folders[0].find(key), store.folders[0].find(entry.key)):
            if own and own.recording.take(entry.sample, entry.n):
                return
        if self._calls is None:
            self._calls = _ModelCalls(store, _suite_folders(store))
        for found, take in self._calls.candidates(entry):
            if take.n == entry.n and not take.ask_again:
                masked = scope.mapping.masked_in(found, take, entry.asked)
                copy = take.model_copy(
                    update={"sample": entry.sample, "masked": masked, "asked_again_by": None}
                )
                with_copy = partial(ask_again.with_take, take=copy, own=(), run_started="")
                store.change(key, entry.request, with_copy, case=OWNER.case, private=True)
                return
