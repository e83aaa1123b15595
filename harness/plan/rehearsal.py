"""Rehearses a rebuild: a new request gets the reply to the old one most like it, and the app goes on.

So each later request is seen, with its model and its size, and nothing is sent.
"""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from harness.models import Call, Request, Response
from harness.plan.precedents import PastCall, Precedent, Precedents, as_stored, words_of
from harness.providers.decode import decode
from harness.providers.prices import forecast, price
from harness.providers.routes import find_endpoint
from harness.recording.ledger import Entry
from harness.recording.live import LiveCall
from harness.recording.problem import Refusal
from harness.recording.scope import Scope
from harness.recording.serving import NoRecording
from harness.recording.source import Source
from harness.recording.sources.replay import replay
from harness.suites.results.planned import Basis, PlannedCall
from harness.suites.results.result import CaseResult
from harness.suites.results.scorecard import Row, Usage
from harness.suites.results.usage import apps_part


class Rehearsal:
    """The `Source` of one case's plan, or one marked test's."""

    def __init__(
        self,
        inner: Source,
        scope: Scope,
        precedents: Precedents,
        variant: str | None,
        samples: int,
        *,
        fresh: bool,
    ) -> None:
        """With `fresh`, only what is in the stage is free."""
        self._inner = inner
        self._scope, self._precedents, self._variant = scope, precedents, variant
        self._samples, self._fresh = samples, fresh
        self._lock = threading.Lock()
        self._planned: list[tuple[int, PlannedCall]] = []  # each with its sample
        self._first_miss: Refusal | None = None
        self._refused: set[str] = set()
        self._judge_changed_first = False
        self._start_sample(0)

    def _start_sample(self, sample: int) -> None:
        self._sample = sample
        self._left: list[PastCall] | None = None  # the past calls that no request has been set against
        self._served: list[tuple[Entry, PastCall]] = []  # those not yet taken off `_left`
        self._changes: list[tuple[Call, Request]] = []  # each old call, and the request in its place
        self._first_new = ""  # the key of the first request that has no recording

    @cached_property
    def _past(self) -> Precedent:
        return self._precedents.of(self._variant, self._scope.owner.case)

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Replay a request, note whether a rebuild would send it, and stand in for what is missing."""
        try:
            answer, refusal = self._inner.answer(scope, entry), None
        except Refusal as raised:
            answer, refusal = None, raised
        take = entry.take
        if take and take.token:
            return answer
        with self._lock:
            if entry.sample != self._sample:
                self._start_sample(entry.sample)
            found = entry.store.named(entry.name) if take else None
            if found and take and not take.ask_again:
                self._note_recorded(entry, PastCall(found, take))
                return answer
            if entry.key not in self._refused and (old := self._note_new(entry)):
                if answer is None:
                    self._first_miss = self._first_miss or refusal or NoRecording(entry)
                return replay(scope, entry, old.found, old.take)
            self._refused.add(entry.key)  # so that a client's retries are not counted
        if refusal:
            raise refusal
        return answer

    def _note_recorded(self, entry: Entry, own: PastCall) -> None:
        self._served.append((entry, own))
        is_due = entry.repeat or (self._fresh and own.found.folder is not entry.store.folders[0])
        if (is_due or (self._first_new and not entry.is_effect(own.take))) and not own.call.failure:
            self._plan_request(entry, own.call, "seen" if is_due or self._past.is_borrowed else "follows")

    def _note_new(self, entry: Entry) -> PastCall | None:
        """Plan a request that has no reply, and return the past call whose reply the app can read instead."""
        request, old = as_stored(entry.request), self._claim_nearest(entry)
        if self._past.totals and entry.asked.traffic != "effect":
            if not self._changes:
                self._judge_changed_first = entry.metric is not None
            self._changes.append((Call(request, Response(None)), request))
            return None
        self._plan_request(entry, old.call if old else None, "seen" if old else "guess")
        self._first_new = self._first_new or entry.key
        if old is None:
            return None
        self._changes.append((old.call, request))
        return old if entry.asked.traffic != "effect" and _has_same_format(request, old.call) else None

    def _remaining(self) -> list[PastCall]:
        """It is worked out late, so that a case with nothing new reads no more than a replay does."""
        if self._left is None:
            self._left = self._past.of_sample(self._sample)
        served, self._served = self._served, []
        for entry, own in served:
            if same := [each for each in self._left if each.found.name == own.found.name]:
                self._left.remove(min(same, key=lambda each: each.take.n != own.take.n))
            elif not own.call.failure:  # a staged turn stands for an old one
                self._claim_nearest(entry)
        return self._left

    def _claim_nearest(self, entry: Entry) -> PastCall | None:
        request, by_judge = entry.request, entry.metric is not None
        left, words = self._remaining(), words_of(as_stored(request))
        operation = decode(request, Response(None)).operation

        def distance(old: PastCall) -> tuple[float, int, int]:
            shared = len(words & old.words)
            return (
                -shared / (len(words) + len(old.words) - shared + 1),
                len(old.call.request.body),
                old.take.n,
            )

        alike = [old for old in left if old.call.operation == operation and old.by_judge in (None, by_judge)]
        nearest = min(alike, key=distance, default=None)
        if nearest:
            left.remove(nearest)
        return nearest

    def _plan_request(self, entry: Entry, like: Call | None, basis: Basis) -> None:
        names, is_effect = self._scope.owner, entry.asked.traffic == "effect"
        owner = names.effects if is_effect else names.case if entry.asked.masked else ""
        name, by_judge = f"{entry.key} {entry.n} {owner}", entry.metric is not None
        self._plan(name, as_stored(entry.request), like, basis, is_effect=is_effect, by_judge=by_judge)

    def _plan(
        self,
        name: str,
        request: Request,
        like: Call | None,
        basis: Basis,
        *,
        is_effect: bool,
        by_judge: bool | None,
        grown: int = 0,
    ) -> None:
        is_borrowed = (
            self._left is not None and self._past.is_borrowed
        )  # `_left` is set at the first new request
        # Cases that borrow the same replies go on alike here, and will not with replies of their own.
        identity = f"{name} {self._first_new if is_borrowed else ''}"
        call = PlannedCall(identity=identity, basis=basis, is_borrowed=is_borrowed, is_effect=is_effect)
        call.by_judge = by_judge
        if not is_effect:
            call = call.model_copy(update=forecast(request, like, grown)._asdict())
        elif like or request.method != "POST":
            call.cost = price(like) if like else 0.0
        self._planned.append((self._sample, call))

    def finish(self, result: CaseResult) -> list[PlannedCall]:
        """Return the calls that a rebuild would send, with those that the case did not get to."""
        row, ledger = result.row, self._scope.ledger
        went_well = (row.status == "scored" and not row.failed) if row else False
        went_well |= result.test is not None and result.test.outcome == "passed"
        if self._changes or self._first_new:
            if self._past.totals:
                self._plan_totals(self._past.totals)
            elif ledger.problems or not went_well:
                self._plan_the_rest()
        unrun = range(self._sample + 1, self._samples) if ledger.problems and not self._past.totals else ()
        planned = self._planned + [
            (n, call) for n in unrun for of, call in self._planned if of == self._sample
        ]
        if self._first_miss:  # so that the edit is shown
            ledger.note(self._first_miss.problem, self._first_miss.identity)
        return [call.model_copy(update={"identity": f"{n} {call.identity}"}) for n, call in planned]

    def _plan_the_rest(self) -> None:
        for old in self._remaining():
            call, is_effect = old.call, old.call.provider is None
            name = f"{old.found.name} {old.take.n} {self._variant}"
            # An edit that was seen holds for the calls that began with the same message.
            before, request = next(self._changes_like(call), (call, call.request))
            grown = len(call.request.body) - len(before.request.body)
            self._plan(name, request, call, "unseen", is_effect=is_effect, by_judge=old.by_judge, grown=grown)

    def _changes_like(self, call: Call) -> Iterator[tuple[Call, Request]]:
        return (each for each in self._changes if call.messages and each[0].messages[:1] == call.messages[:1])

    def _plan_totals(self, row: Row) -> None:
        """Plan what the row used beyond the calls that were served, at the first new request's model."""
        served = [entry.call for entry in self._scope.ledger.answered() if entry.call.provider]
        by_judge: bool | None = None
        if row.judge is not None:
            by_judge = self._judge_changed_first
            if self._changes and not by_judge and row.judge.metrics:
                self._plan_judges_totals(row.judge)
                row = apps_part(row)
        calls = max(row.calls - row.effects - len(served), 1)
        tokens_in = row.input_tokens - sum(call.input_tokens or 0 for call in served)
        tokens_out = row.output_tokens - sum(call.output_tokens or 0 for call in served)
        for blank, request in self._changes[:1]:
            like = replace(blank, input_tokens=tokens_in // calls, output_tokens=max(tokens_out, 0) // calls)
            for number in range(calls):
                name = f"{self._scope.owner.effects} {number}"
                self._plan(
                    name,
                    request,
                    like if tokens_in > 0 else None,
                    "totals",
                    is_effect=False,
                    by_judge=by_judge,
                )

    def _plan_judges_totals(self, used: Usage) -> None:
        """Plan the judges' calls as they were, since the app's new model is not theirs."""
        for number in range(used.calls):
            call = PlannedCall(
                identity=f"{self._scope.owner.effects} judge {number}",
                basis="totals",
                is_borrowed=self._past.is_borrowed,
                by_judge=True,
                input_tokens=used.input_tokens // used.calls,
                output_tokens=used.output_tokens // used.calls,
                cost=None if used.unpriced else used.cost / used.calls,
            )
            self._planned.append((self._sample, call))


def _has_same_format(request: Request, old: Call) -> bool:
    now, then = (find_endpoint(each.method, each.url, each.body) for each in (request, old.request))
    if now is None or then is None or now.route.reader is not then.route.reader:
        return False
    return bool(now.request.get("stream")) == bool(then.request.get("stream"))
