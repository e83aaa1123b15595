"""The sources of a run that records beside traces, or sends nothing."""

import threading
from functools import cache, partial
from weakref import WeakKeyDictionary

from harness.models import Response
from harness.recording.ledger import Entry
from harness.recording.live import LiveCall
from harness.recording.restarts import Restarts
from harness.recording.scope import Scope
from harness.recording.serving import Miss
from harness.recording.source import Source, SourceWrapper
from harness.settings import Project
from harness.traces.kept import has_traces
from harness.traces.serving.library import Library
from harness.traces.serving.traced_case import TracedCase


def sources_for_traces(project: Project, run: str, *, offline: bool) -> list[SourceWrapper]:
    """Return the sources that the recording run of this id puts round its own."""
    sources: list[SourceWrapper] = [NothingToSend] if offline else []
    if has_traces(project):
        sources.append(partial(FromTraces, restarts=None if offline else Restarts(project, run)))
    return sources


class NothingToSend:
    """A `Source` that makes a miss of what a replay lets pass, and a live run would send."""

    def __init__(self, inner: Source) -> None:
        self._inner = inner

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Return the replay's answer, unless it is an earlier reply once more, or a failure."""
        answer = self._inner.answer(scope, entry)
        if entry.repeat:
            raise Miss(entry, "is sent more often than it is recorded")
        if entry.take and entry.take.ask_again and not entry.take.token:
            raise Miss(entry, "is recorded only as a failure, and is due to be asked again")
        return answer


class FromTraces:
    """A `Source` that writes the recording which a case lacks, and leaves the answer to those beneath it.

    So the app gets just what a replay will give it.
    """

    def __init__(self, inner: Source, restarts: Restarts | None) -> None:
        """`restarts` is None in a run that sends nothing."""
        self._inner, self._restarts = inner, restarts
        self._library = cache(Library)  # by store
        self._cases: WeakKeyDictionary[Scope, TracedCase] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Return the answer of the sources beneath, once a traced reply is stored for them to find."""
        store = entry.store
        library = self._library(store)
        path, is_fresh = library.own(scope.owner.case), store.cassettes.stages.get(store.suite, False)
        # Production's one reply is one sample. Its tools' results are the world that all samples meet.
        if path is None or is_fresh or (entry.sample and entry.asked.traffic != "effect"):
            return self._inner.answer(scope, entry)
        with self._lock:
            case = self._cases.get(scope)
            if case is None:
                case = self._cases[scope] = TracedCase(library, path, self._restarts)
                scope.closing_steps = (case.close, *scope.closing_steps)
            take = case.store_reply(scope, entry)
            answer = self._inner.answer(scope, entry)
            if take and take.step and isinstance(answer, Response):
                case.last_effect = take.step.sent
            return answer
