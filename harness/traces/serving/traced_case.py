"""One run of a case through its trace: which step fits each request, and storing that step's reply."""

import hashlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from harness.host.clock import real_time
from harness.intercept.tools import wire
from harness.providers.routes import find_endpoint
from harness.recording.ledger import Entry
from harness.recording.problem import Refusal
from harness.recording.restarts import Restarts
from harness.recording.scope import Scope, ScopeResult
from harness.recording.serving import Miss
from harness.recording.source import Wait
from harness.recording.sources import writer
from harness.rewrite.secrets.credentials import note_variables
from harness.store.folder import RecordingFile
from harness.store.format import Take
from harness.store.key import private_key
from harness.store.lookup import recordings_for, siblings_of
from harness.traces.asked import STREAM_FIELDS
from harness.traces.kept import Use, uses_file
from harness.traces.model import TracedCall, TracedTool
from harness.traces.replies import CannotWrite, reply_to
from harness.traces.serving import misses
from harness.traces.serving.comparison import Comparison, Step, as_json
from harness.traces.serving.library import Library
from harness.traces.serving.model_calls import ModelRequest
from harness.traces.serving.tool_calls import FROM_PROMPT, UNTYPED, ToolRequest

_Request = ModelRequest | ToolRequest


class StoredReply(NamedTuple):
    """A take that was made from a step, and the recording that now has it."""

    take: Take
    found: RecordingFile


class TracedCase:
    """Follows one scope. It holds no reference to that, so it goes when the scope does."""

    def __init__(self, library: Library, path: Path, restarts: Restarts | None) -> None:
        self._library, self._path, self._restarts = library, path, restarts
        self._had: set[str] = set()  # the steps that it has had, as `Take.trace` names them
        self._last_effect = 0  # where the last traced tool stands among its effects
        self._unconfirmed: list[RecordingFile] = []  # tool results that the next request must bear out

    def store_reply(self, scope: Scope, entry: Entry) -> StoredReply | None:
        """Store the traced reply to a request, unless it needs none. Offline, raise `Miss` if none fits."""
        if self._has_own_recording(scope, entry):
            return None
        request = _read(entry)
        if request is None:
            return None
        obstacle = None
        for comparison in self._comparisons(request):
            step = comparison.step
            if comparison.differences or (isinstance(step, TracedCall) and step.gap):
                continue
            try:
                return self._store_step(scope, entry, request, comparison)
            except CannotWrite as why:
                obstacle = obstacle or str(why)
        if not _is_recorded(scope, entry):
            self._tell_why_not(scope, entry, request, obstacle)
        return None

    def note_served(self, stored: StoredReply) -> None:
        """Note that the app is getting a reply that `store_reply` has stored."""
        if stored.take.step is None:
            self._unconfirmed.clear()
            return
        self._last_effect = stored.take.step.sent
        if {UNTYPED, FROM_PROMPT} & set(stored.found.recording.lost):
            self._unconfirmed.append(stored.found)

    def _has_own_recording(self, scope: Scope, entry: Entry) -> bool:
        names = scope.owner.case, scope.owner.effects
        recordings = recordings_for(entry.store, entry.asked, scope.owner)
        own = next((found.recording for found in recordings if found.recording.case in names), None)
        if own is None:
            return False
        take = own.take(0, entry.n)
        if take is None:
            return not (own.private and own.takes[0].trace)
        if take.trace and UNTYPED in own.lost and _is_annotated(entry):
            return False
        self._had.add(take.trace or "")
        if take.trace and take.step is None:
            self._unconfirmed.clear()
        return True

    def _comparisons(self, request: _Request) -> Iterator[Comparison]:
        """Yield a request beside each step of its kind that the case has not had."""
        trace = self._library.trace(self._path)
        if isinstance(request, ToolRequest):
            for tool in trace.tools:
                if tool.name == request.name and self._name(tool) not in self._had:
                    yield request.beside(tool)
        else:
            for call in trace.calls:
                if call.operation == request.operation and self._name(call) not in self._had:
                    yield request.beside(call)

    def _name(self, step: Step) -> str:
        return f"{self._library.trace(self._path).id}/{step.id}"

    def _store_step(
        self, scope: Scope, entry: Entry, request: _Request, comparison: Comparison
    ) -> StoredReply | None:
        """Store the reply of a step that is the same as the request, or raise `CannotWrite`."""
        step, lost = comparison.step, sorted(set(comparison.lost))
        take = self._take_for(scope, entry, request, step)
        use = Use(
            step=step.id,
            asked_by=scope.owner.effects,
            api=_digest(request.api),
            request=_request_digest(entry, request.api),
            reply=take.digest(),
            lost=lost,
        )
        has_had_its_turn = _is_recorded(scope, entry) and use in self._library.uses(self._path)
        if not self._library.claim(self._path, use):
            raise CannotWrite(misses.spent(entry.store.cassettes.project.shown(uses_file(self._path))))
        self._had.add(self._name(step))
        if has_had_its_turn:  # the recording is its successor, as from a fresh rebuild
            return None
        return StoredReply(take, _keep(scope, entry, take, lost))

    def _take_for(self, scope: Scope, entry: Entry, request: _Request, step: Step) -> Take:
        # As old as it is, so that a case which starts again with its effects live does not get it once more.
        at = min(max(step.started or 0.0, 0.0), real_time())
        place = None
        if isinstance(step, TracedTool):
            assert isinstance(request, ToolRequest)
            response, place = request.reply(step), scope.effects.next_step()
            if place.sent == self._last_effect:
                raise Wait  # another thread's is on its way into the ledger, and this one comes after it
        elif step.answer:
            response = reply_to(entry.asked.raw, step.answer, call_id=self._name(step), at=at)
            response.seconds = step.seconds
        else:
            raise CannotWrite(misses.failed(step))
        take, _ = writer.take_for(scope, entry, response, at=at)
        return take.model_copy(update={"trace": self._name(step), "step": place})

    def _tell_why_not(self, scope: Scope, entry: Entry, request: _Request, obstacle: str | None) -> None:
        """Raise the miss or, in a run that sends, warn if production's reply may be going unused."""
        trace, compared = self._library.trace(self._path), list(self._comparisons(request))
        is_tool = isinstance(request, ToolRequest)
        doubts = set() if is_tool or entry.by_metric else self._drop_unconfirmed()
        if self._restarts is None:
            if isinstance(request, ToolRequest) and all(tool.name != request.name for tool in trace.tools):
                raise Miss(entry, misses.no_such_tool(request.name, trace))
            raise Miss(entry, misses.why_not(compared, obstacle) + misses.unconfirmed(doubts))
        if doubts:  # the model is not to be asked about a result that the tool may never have given
            raise Refusal(self._restarts.ask([scope.effects]))
        answered = {use.step for use in self._library.uses(self._path)}
        unused = [each for each in compared if each.step.id not in answered]
        if not entry.by_metric and (unused or obstacle or (is_tool and not compared)):
            _warn(scope, misses.went_live(entry.request, unused, obstacle))

    def _drop_unconfirmed(self) -> set[str]:
        """Delete the tool results that no request has borne out, and return what was lost of them."""
        lost = {name for found in self._unconfirmed for name in found.recording.lost}
        while self._unconfirmed:
            found = self._unconfirmed.pop()
            found.folder.file(found.name).unlink(missing_ok=True)
        return lost


def _read(entry: Entry) -> _Request | None:
    """Return a request in a trace's terms, or None if no trace could hold it."""
    raw, store = entry.asked.raw, entry.store
    if raw.url.startswith(wire.PYTHON):
        return ToolRequest(raw, store.cassettes.scrubber, store.keying)
    endpoint = find_endpoint(raw.method, raw.url, raw.body)
    if endpoint is None or entry.asked.traffic == "effect":
        return None
    return ModelRequest(raw, endpoint, store.cassettes.scrubber, store.keying)


def _is_annotated(entry: Entry) -> bool:
    request = _read(entry)
    return isinstance(request, ToolRequest) and request.has_return_type


def _keep(scope: Scope, entry: Entry, take: Take, lost: list[str]) -> RecordingFile:
    """Write a take as its case's own, since another trace may have another reply to the same request."""
    cassettes, case = entry.store.cassettes, scope.owner.effects if take.step else scope.owner.case
    note_variables(cassettes.name_roots[0], cassettes.signers.sent_in(entry.asked.raw).variables)

    def with_this(old: list[Take]) -> list[Take]:
        return [*(each for each in old if (each.sample, each.n) != (take.sample, take.n)), take]

    key = private_key(entry.key, case)
    found = entry.store.change(key, entry.request, with_this, case=case, private=True, lost=lost)
    if found.recording.lost != lost:
        found.recording.lost = lost
        found.folder.write(found.name, found.recording, entry.request)
    return found


def _is_recorded(scope: Scope, entry: Entry) -> bool:
    store, asked, owner = entry.store, entry.asked, scope.owner
    recordings = chain(recordings_for(store, asked, owner), siblings_of(store, asked, owner))
    return any(found.recording.take(entry.sample, entry.n) for found in recordings)


def _request_digest(entry: Entry, api: str) -> str:
    """Return a digest of all that a request's key covers, but for whether its reply is streamed."""
    form = entry.store.keying.canonical(entry.request)
    body = {name: value for name, value in form.get("json", {}).items() if name not in STREAM_FIELDS}
    return _digest(as_json([api, urlsplit(form["url"]).netloc, form["headers"], body]))


def _warn(scope: Scope, warning: str) -> None:
    def add(_: Scope, result: ScopeResult) -> None:
        if warning not in result.warnings:
            result.warnings.append(warning)

    scope.closing_steps = (*scope.closing_steps, add)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
