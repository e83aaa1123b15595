"""The source of a run that records beside traces: it stores a traced reply under the real request."""

import hashlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path
from weakref import WeakKeyDictionary

from harness.host.clock import real_time
from harness.intercept.tools import wire
from harness.models import Response
from harness.providers.routes import find_endpoint
from harness.recording.ledger import Entry
from harness.recording.live import LiveCall
from harness.recording.scope import Scope, ScopeResult
from harness.recording.serving import Miss
from harness.recording.source import Source, SourceWrapper, Wait
from harness.recording.sources import writer
from harness.rewrite.secrets.credentials import note_variables
from harness.settings import Project
from harness.store.folder import RecordingFile
from harness.store.format import Step as Place
from harness.store.format import Take
from harness.store.key import private_key
from harness.store.lookup import recordings_for, siblings_of
from harness.traces.kept import Use, has_traces, uses_file
from harness.traces.model import TracedCall, TracedTool
from harness.traces.replies import CannotWrite, reply_to
from harness.traces.serving import misses
from harness.traces.serving.comparison import Comparison, as_json
from harness.traces.serving.library import Library
from harness.traces.serving.model_calls import STREAM_FIELDS, ModelRequest
from harness.traces.serving.tool_calls import UNTYPED, ToolRequest


def sources_for_traces(project: Project, *, offline: bool) -> list[SourceWrapper]:
    """Return the sources that a run which records puts round its own."""
    sources: list[SourceWrapper] = [NothingToSend] if offline else []
    if has_traces(project):
        sources.append(partial(FromTraces, offline=offline))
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


@dataclass
class _Progress:
    """How far one run of a case has come through its traces."""

    served: set[str] = field(default_factory=set)  # as `Take.trace` names each step
    last_effect: Place | None = None


@dataclass
class _Search:
    """One request on its way through the traces."""

    scope: Scope
    entry: Entry
    request: ModelRequest | ToolRequest
    route: str
    progress: _Progress
    obstacle: str | None = None  # why a step that is the same cannot answer

    @property
    def digest(self) -> str:
        """A digest of all that the request's body asks, but for whether the reply is streamed."""
        body = self.entry.store.keying.canonical(self.entry.request).get("json") or {}
        return _digest(as_json({name: body[name] for name in body if name not in STREAM_FIELDS}))


class FromTraces:
    """A `Source` that writes the recording which a case lacks, and leaves the answer to those beneath it.

    So the app gets just what a replay will give it.
    """

    def __init__(self, inner: Source, *, offline: bool) -> None:
        self._inner, self._offline = inner, offline
        self._library = cache(Library)  # by store
        self._progress: WeakKeyDictionary[Scope, _Progress] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Return the answer of the sources beneath, once a traced reply is stored for them to find."""
        store = entry.store
        is_fresh = store.cassettes.stages.get(store.suite, False)
        # Production's one reply is one sample.
        if is_fresh or entry.sample or not self._library(store).files:
            return self._inner.answer(scope, entry)
        with self._lock:
            search = self._search_for(scope, entry)
            if search is None:
                return self._inner.answer(scope, entry)
            take = self._store_reply(search)
            answer = self._inner.answer(scope, entry)
            if take and take.step and isinstance(answer, Response):
                search.progress.last_effect = take.step
            return answer

    def _search_for(self, scope: Scope, entry: Entry) -> _Search | None:
        """Return the search for a request, or None if it has its own recording, or no trace could hold it."""
        progress, store = self._progress.setdefault(scope, _Progress()), entry.store
        scrubber, raw = store.cassettes.scrubber, entry.asked.raw
        own = _own_recording(scope, entry)
        if own and not (own.recording.private and own.recording.takes[0].trace):
            return None
        take = own.recording.take(0, entry.n) if own else None
        if own and take and UNTYPED not in own.recording.lost:  # an annotation may have come since
            progress.served.add(take.trace or "")
            return None
        request: ModelRequest | ToolRequest
        if raw.url.startswith(wire.PYTHON):
            request, api = ToolRequest(raw, scrubber, store.keying), raw.url
        else:
            endpoint = find_endpoint(raw.method, raw.url, raw.body)
            if endpoint is None or entry.asked.traffic == "effect":
                return None
            request, api = ModelRequest(raw, endpoint, scrubber, store.keying), endpoint.route.path
        return _Search(scope, entry, request, _digest(f"{api} {scope.owner.case}"), progress)

    def _store_reply(self, search: _Search) -> Take | None:
        """Store the reply of the case's trace or, if nothing is recorded, of another. Or say why not."""
        scope, entry, request = search.scope, search.entry, search.request
        library = self._library(entry.store)
        own = library.own(scope.owner.case)
        if own:
            take = self._store_first_fit(search, own)
            if take:
                return take
        if _is_recorded(scope, entry):
            return None
        others = library.with_outline(request.outline) if isinstance(request, ModelRequest) else []
        for path in others:
            take = self._store_first_fit(search, path)
            if take:
                return take
        if own:
            self._say_why_not(search, own)
        return None

    def _say_why_not(self, search: _Search, own: Path) -> None:
        """Raise the miss or, in a run that sends, warn if production's reply may be going unused."""
        entry, compared = search.entry, list(self._comparisons(search, own))
        if self._offline:
            raise Miss(entry, misses.why_not(compared, search.obstacle))
        answered = {use.step for use in self._library(entry.store).uses(own)}
        unused = [each for each in compared if each.step.id not in answered]
        if unused:
            _warn(search.scope, misses.went_live(entry.request, unused, search.obstacle))

    def _comparisons(self, search: _Search, path: Path) -> Iterator[Comparison]:
        """Yield the request beside each step of its kind that this run of the case has not had."""
        trace, request = self._library(search.entry.store).trace(path), search.request
        served = search.progress.served
        if isinstance(request, ToolRequest):
            for tool in trace.tools:
                if tool.name == request.name and _name(trace.id, tool) not in served:
                    yield request.beside(tool)
        else:
            for call in trace.calls:
                if call.operation == request.operation and _name(trace.id, call) not in served:
                    yield request.beside(call)

    def _store_first_fit(self, search: _Search, path: Path) -> Take | None:
        library = self._library(search.entry.store)
        for comparison in self._comparisons(search, path):
            step = comparison.step
            if comparison.differences or (isinstance(step, TracedCall) and step.gap):
                continue
            name = _name(library.trace(path).id, step)
            try:
                take = _take_for(search, step, name)
            except CannotWrite as why:
                search.obstacle = search.obstacle or str(why)
                continue
            lost = sorted(set(comparison.lost))
            use = Use(step=step.id, route=search.route, request=search.digest, reply=take.digest(), lost=lost)
            if _is_recorded(search.scope, search.entry) and use in library.uses(path):
                search.progress.served.add(name)
                return None  # it has had its turn, and the recording is this one or its successor
            if library.claim(path, use):
                _keep(search, take, lost)
                return take
            project = search.entry.store.cassettes.project
            search.obstacle = search.obstacle or misses.spent(project.shown(uses_file(path)))
        return None


def _take_for(search: _Search, step: TracedCall | TracedTool, name: str) -> Take:
    """Return the take that a step gives a request, or raise `CannotWrite`."""
    scope, entry = search.scope, search.entry
    # As old as it is, so that a case which starts again with its effects live does not get it once more.
    at = min(max(step.started or 0.0, 0.0), real_time())
    place = None
    if isinstance(step, TracedTool):
        assert isinstance(search.request, ToolRequest)
        response, place = search.request.reply(step), scope.effects.next_step()
        last = search.progress.last_effect
        if last and last.sent == place.sent:
            raise Wait  # another thread's is on its way into the ledger, and this one's place comes after it
    elif step.answer:
        response = reply_to(entry.asked.raw, step.answer, call_id=name, at=at)
        response.seconds = step.seconds
    else:
        raise CannotWrite(misses.failed(step))
    take, _ = writer.take_for(scope, entry, response, at=at)
    return take.model_copy(update={"trace": name, "step": place})


def _keep(search: _Search, take: Take, lost: list[str]) -> None:
    """Write a take as its case's own, since another trace may have another reply to the same request."""
    entry, owner, cassettes = search.entry, search.scope.owner, search.entry.store.cassettes
    case = owner.effects if take.step else owner.case
    note_variables(cassettes.name_roots[0], cassettes.signers.sent_in(entry.asked.raw).variables)

    def with_this(old: list[Take]) -> list[Take]:
        return [*(each for each in old if (each.sample, each.n) != (take.sample, take.n)), take]

    key = private_key(entry.key, case)
    found = entry.store.change(key, entry.request, with_this, case=case, private=True, lost=lost)
    if found.recording.lost != lost:
        found.folder.write(found.name, found.recording.model_copy(update={"lost": lost}), entry.request)
    search.progress.served.add(take.trace or "")


def _own_recording(scope: Scope, entry: Entry) -> RecordingFile | None:
    names = scope.owner.case, scope.owner.effects
    recordings = recordings_for(entry.store, entry.asked, scope.owner)
    return next((found for found in recordings if found.recording.case in names), None)


def _is_recorded(scope: Scope, entry: Entry) -> bool:
    store, asked, owner = entry.store, entry.asked, scope.owner
    recordings = chain(recordings_for(store, asked, owner), siblings_of(store, asked, owner))
    return any(found.recording.take(entry.sample, entry.n) for found in recordings)


def _warn(scope: Scope, warning: str) -> None:
    def add(_: Scope, result: ScopeResult) -> None:
        if warning not in result.warnings:
            result.warnings.append(warning)

    scope.closing_steps = (*scope.closing_steps, add)


def _name(trace: str, step: TracedCall | TracedTool) -> str:
    return f"{trace}/{step.id}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
