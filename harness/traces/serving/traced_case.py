"""One run of a case through its trace: which step fits each request, and storing that step's reply."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from harness.errors import HarnessError
from harness.host.clock import real_time
from harness.intercept.tools import wire
from harness.providers.messages import digest
from harness.providers.routes import find_endpoint
from harness.recording.ledger import Entry
from harness.recording.problem import Problem, Refusal
from harness.recording.restarts import Restarts
from harness.recording.scope import Scope, ScopeResult
from harness.recording.serving import Miss
from harness.recording.source import Wait
from harness.recording.sources import writer
from harness.rewrite.secrets.credentials import note_variables
from harness.store.format import Take
from harness.store.key import private_key
from harness.store.lookup import recordings_for, siblings_of
from harness.traces.asked import STREAM_FIELDS
from harness.traces.kept import Use, uses_file
from harness.traces.model import TracedCall, TracedTool
from harness.traces.replies import CannotWrite, reply_to
from harness.traces.serving import misses
from harness.traces.serving.comparison import Comparison, Step, as_json
from harness.traces.serving.guesses import GUESSED, UNANNOTATED, advice, settle, witness_of
from harness.traces.serving.library import Library
from harness.traces.serving.model_calls import ModelRequest
from harness.traces.serving.tool_calls import ToolRequest

_Request = ModelRequest | ToolRequest

# Google and Bedrock stream at another address.
_STREAM_IN_URL = re.compile(r"(?<=:)stream|(-with-response)?-stream$|[?&]\$?alt=sse")


class TracedCase:
    """Follows one scope. It holds no reference to that, so it goes when the scope does."""

    def __init__(self, library: Library, path: Path, restarts: Restarts | None) -> None:
        self._library, self._path, self._restarts = library, path, restarts
        # By sample, the steps that it has had, as `Take.trace` names them.
        self._had: dict[int, set[str]] = defaultdict(set)
        self.last_effect = 0  # where the last traced tool that the app got stands among its effects

    def store_reply(self, scope: Scope, entry: Entry) -> Take | None:
        """Store the traced reply to a request, unless it needs none. Offline, raise `Miss` if none fits."""
        if self._has_own_recording(scope, entry):
            return None
        request = _read(entry)
        if request is None:
            return None
        if isinstance(request, ToolRequest) and self._restarts and self._restarts.marks(scope.effects):
            return None  # the case has started again, with its effects live
        obstacle = None
        for comparison in self._comparisons(request, entry.sample):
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

    def _has_own_recording(self, scope: Scope, entry: Entry) -> bool:
        names = scope.owner.case, scope.owner.effects
        recordings = recordings_for(entry.store, entry.asked, scope.owner)
        found = next((each for each in recordings if each.recording.case in names), None)
        if found is None:
            return False
        own = found.recording
        if UNANNOTATED in own.lost and all(take.trace for take in own.takes):
            request = _read(entry)
            if isinstance(request, ToolRequest) and request.is_annotated:
                found.folder.file(found.name).unlink()
                return False
        take = own.take(entry.sample, entry.n)
        if take is None:
            return not (own.private and own.takes[0].trace)
        self._had[entry.sample].add(take.trace or "")
        return True

    def _comparisons(self, request: _Request, sample: int) -> Iterator[Comparison]:
        """Yield a request beside each step of its kind that the case has not had."""
        trace = self._library.trace(self._path)
        if isinstance(request, ToolRequest):
            for tool in trace.tools:
                if tool.name == request.name and self._name(tool) not in self._had[sample]:
                    yield request.beside(tool)
        else:
            for call in trace.calls:
                if call.operation == request.operation and self._name(call) not in self._had[sample]:
                    yield request.beside(call)

    def _name(self, step: Step) -> str:
        return self._library.trace(self._path).name_of(step)

    def _store_step(
        self, scope: Scope, entry: Entry, request: _Request, comparison: Comparison
    ) -> Take | None:
        """Store the reply of a step that is the same as the request, or raise `CannotWrite`."""
        step, lost = comparison.step, sorted(set(comparison.lost))
        if isinstance(step, TracedTool) and GUESSED.intersection(lost):
            witness = witness_of(self._library.trace(self._path), step)
            # Only the first sample's requests are set against the trace.
            if witness is None or (entry.sample and self._name(witness) not in self._had[0]):
                raise CannotWrite(f"is uncertain, and no traced request can bear it out. {advice(lost)}")
        take = self._take_for(scope, entry, request, step)
        use = Use(
            step=step.id,
            asked_by=scope.owner.effects,
            api=digest([request.api]),
            request=_request_digest(entry),
            reply=take.digest(),
            lost=lost,
        )
        has_had_its_turn = _is_recorded(scope, entry) and use in self._library.uses(self._path)
        if not self._library.claim(self._path, use):
            shown = entry.store.cassettes.project.shown(uses_file(self._path))
            raise CannotWrite(misses.spent(None if self._restarts else shown))
        self._had[entry.sample].add(self._name(step))
        if has_had_its_turn:  # the recording is its successor, as from a fresh rebuild
            return None
        _keep(scope, entry, take, lost)
        return take

    def _take_for(self, scope: Scope, entry: Entry, request: _Request, step: Step) -> Take:
        at = min(max(step.started or 0.0, 0.0), real_time())
        place = None
        if isinstance(step, TracedTool):
            assert isinstance(request, ToolRequest)
            response, place = request.reply(step), scope.effects.next_step()
            if place.sent == self.last_effect:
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
        trace, compared = self._library.trace(self._path), list(self._comparisons(request, entry.sample))
        is_tool = isinstance(request, ToolRequest)
        doubt = None if is_tool else self._settle_guesses(scope)
        if self._restarts is None:
            if isinstance(request, ToolRequest) and all(tool.name != request.name for tool in trace.tools):
                raise Miss(entry, misses.no_such_tool(request.name, trace))
            raise Miss(entry, ".\n".join(filter(None, [misses.why_not(compared, obstacle), doubt])))
        if doubt:  # the model is not to be asked about a result that the tool may never have given
            raise Refusal(self._restarts.ask([scope.effects]))
        answered = {use.step for use in self._library.uses(self._path)}
        unused = [each for each in compared if each.step.id not in answered]
        if not entry.by_metric and (unused or obstacle or (is_tool and not compared)):
            _warn(scope, misses.went_live(entry.request, unused, obstacle))

    def _settle_guesses(self, scope: Scope) -> str | None:
        return settle(scope, self._library.trace(self._path), self._had[0])

    def close(self, scope: Scope, _: ScopeResult) -> None:
        """Take the verdict from a case that has ended on a tool's result which nothing has borne out."""
        try:
            doubt = self._settle_guesses(scope)
        except HarnessError as error:
            scope.ledger.note(Problem(kind="damaged", message=str(error)))
            return
        if doubt is None or scope.ledger.problems:
            return
        if self._restarts:
            scope.ledger.note(self._restarts.ask([scope.effects]))
        else:
            scope.ledger.note(Problem(kind="miss", message=f"{doubt}."))


def _read(entry: Entry) -> _Request | None:
    """Return a request in a trace's terms, or None if no trace could hold it."""
    raw, store = entry.asked.raw, entry.store
    if raw.url.startswith(wire.PYTHON):
        return ToolRequest(raw, store.cassettes.scrubber, store.keying)
    endpoint = find_endpoint(raw.method, raw.url, raw.body)
    if endpoint is None or entry.asked.traffic == "effect":
        return None
    return ModelRequest(raw, endpoint, store.cassettes.scrubber, store.keying)


def _keep(scope: Scope, entry: Entry, take: Take, lost: list[str]) -> None:
    """Write a take as its case's own, since another trace may have another reply to the same request."""
    cassettes, case = entry.store.cassettes, scope.owner.effects if take.step else scope.owner.case
    note_variables(cassettes.name_roots[0], cassettes.signers.sent_in(entry.asked.raw).variables)

    def with_this(old: list[Take]) -> list[Take]:
        return [*(each for each in old if (each.sample, each.n) != (take.sample, take.n)), take]

    key = private_key(entry.key, case)
    found = entry.store.change(key, entry.request, with_this, case=case, private=True, lost=lost)
    if found.recording.lost != lost:
        found.folder.write(found.name, found.recording.model_copy(update={"lost": lost}), entry.request)


def _is_recorded(scope: Scope, entry: Entry) -> bool:
    store, asked, owner = entry.store, entry.asked, scope.owner
    recordings = chain(recordings_for(store, asked, owner), siblings_of(store, asked, owner))
    return any(found.recording.take(entry.sample, entry.n) for found in recordings)


def _request_digest(entry: Entry) -> str:
    """Return a digest of all that a request's key covers, but for whether its reply is streamed."""
    form = entry.store.keying.canonical(entry.request)
    fields = form.get("json", {}).items()
    body = {name: value for name, value in fields if name not in STREAM_FIELDS and value != {}}
    return digest([_STREAM_IN_URL.sub("", form["url"].lower()), form["headers"], as_json(body)])


def _warn(scope: Scope, warning: str) -> None:
    def add(_: Scope, result: ScopeResult) -> None:
        if warning not in result.warnings:
            result.warnings.append(warning)

    scope.closing_steps = (*scope.closing_steps, add)
