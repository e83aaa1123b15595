"""Makes a case's row and evidence from its samples, with secrets and private text taken out."""

import math
import os
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.data import map_strings, writable
from harness.errors import LAYER_OF
from harness.history import History
from harness.models import Finding
from harness.recording.scope import Scope
from harness.rewrite.secrets.credentials import PLACEHOLDER
from harness.rewrite.secrets.private import without_digests
from harness.suites.call_notes import FULL, cleaner, note_call, note_calls, note_whole_calls
from harness.suites.case import Case
from harness.suites.origins.parts import note_parts
from harness.suites.outputs.plain import as_text, digest, key_orders, plain, steady
from harness.suites.results.evidence import Evidence, Piece
from harness.suites.results.scorecard import Row, Stage
from harness.suites.results.usage import judge_usage_of, usage_of
from harness.suites.runner import Sample
from harness.suites.suite import Suite

LARGEST_OUTPUT = 4000  # characters that a baseline holds; past that, a digest
_LARGEST_SHOWN = 200_000
_LONGEST_NOTE = 2000  # characters; a receipt holds one for each case and metric
_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


class ResultBuilder:
    """Builds the parts of one `CaseResult`."""

    def __init__(self, suite: Suite, samples: Sequence[Sample], scope: Scope) -> None:
        self._suite, self._samples, self._ledger = suite, samples, scope.ledger
        self._scrubber, self._mapping = scope.store.cassettes.scrubber, scope.mapping
        self._signers = scope.store.cassettes.signers
        self._broken = next((s for s in samples if s.diagnosis.cause), None)
        outputs = [map_strings(sample.output, self._portable, self._portable_number) for sample in samples]
        self.output = outputs if suite.samples > 1 else next(iter(outputs), None)

    def hide_as_in(self, before: Row) -> None:
        """Hide in the output what earlier releases did, if it is then the same as in a baseline's row."""
        if as_text(self.output) == as_text(before.output) or not self._scrubber.has_secrets:
            return

        def hide(text: str) -> str:
            return without_digests(self._scrubber.earlier_text(self._mapping.shown(text)))

        outputs = [map_strings(sample.output, hide, self._portable_number) for sample in self._samples]
        output = outputs if self._suite.samples > 1 else next(iter(outputs), None)
        if as_text(output) == as_text(before.output) or digest(output) == before.output_digest:
            self.output = output

    def _portable(self, text: str) -> str:
        return without_digests(self._scrubber.text(self._mapping.shown(text)))

    def _portable_number(self, value: Any) -> Any:
        value = self._mapping.shown_number(value)
        return self._portable(marker) if isinstance(marker := self._scrubber.number(value), str) else value

    def _clean(self, text: str, limit: int = FULL) -> str:
        return cleaner(self._scrubber)(text, limit)

    def row(self, case: Case, case_digest: str) -> Row:
        """Return what a baseline holds of the case."""
        samples, entries = self._samples, self._ledger.answered()
        total = usage_of(entries)
        row = Row(
            id=case.id,
            case=case_digest,
            tags=list(case.tags),
            status="scored",
            findings=sorted({finding.name for sample in samples for finding in sample.findings}),
            stages=self._stages(),
            calls=len(entries),
            effects=sum(entry.is_effect(entry.take) for entry in entries if entry.take),
            repeats=self._ledger.repeats,
            input_tokens=total.input_tokens,
            output_tokens=total.output_tokens,
            uncounted=total.uncounted,
            peak_prompt_tokens=max((sample.peak_prompt_tokens for sample in samples), default=0),
            cost=total.cost if total.cost or not total.unpriced else None,
            unpriced=total.unpriced,
            seconds=total.seconds,
            recordings=total.recordings,
            judge=judge_usage_of(entries),
        )
        note_parts(row, case, self._data)
        return self._with_outcome(row)

    def bare_row(self, case: Case, case_digest: str) -> Row:
        """Return a row with only the status, the output and the scores, by which a trial is judged."""
        return self._with_outcome(Row(id=case.id, case=case_digest, status="scored"))

    def _with_outcome(self, row: Row) -> Row:
        text = as_text(self.output)
        if len(text) > LARGEST_OUTPUT:
            row.output_digest = digest(self.output)
        else:
            row.output = self.output
        if PLACEHOLDER in text:
            row.output_credentials = self._signers.in_output(as_text([each.output for each in self._samples]))
        if orders := list(key_orders([sample.output for sample in self._samples])):
            row.key_order = digest(map_strings(orders, self._portable))
        if any(sample.output_extras for sample in self._samples):
            extras = [self._data(sample.output_extras) for sample in self._samples]
            row.output_extras = digest([sorted(each, key=as_text) for each in extras])
        self._set_status(row)
        return row

    def _set_status(self, row: Row) -> None:
        samples, names = self._samples, [metric.name for metric in self._suite.metrics]
        row.scores = dict.fromkeys(names)
        misses = [miss for sample in samples for miss in sample.misses]
        if len(self._ledger.problems) > len(misses):
            row.status = "no_verdict"
            # The output still counts when only a judge missed; `failed` tells of that.
            if len(samples) == self._suite.samples and all(sample.finished for sample in samples):
                row.failed = names
            else:
                row.output, row.output_digest, row.key_order, row.output_extras = None, None, "", ""
            return
        waiting = {miss.metric for miss in misses}.union(*(sample.after_misses for sample in samples))
        row.pending = [name for name in names if name in waiting]
        if self._broken:
            # One lost sample loses the case: a mean over the survivors would flatter it.
            row.status, row.cause = "unscored", self._broken.diagnosis.cause
            row.raised = type(self._broken.app.error).__name__ if self._broken.app.error else None
        else:
            judged = [name for name in names if name not in row.pending]
            row.failed = [name for name in judged if any(name in sample.failed for sample in samples)]
            for name in judged:
                scores = [score for sample in samples if (score := sample.scores[name]) is not None]
                if scores and name not in row.failed:
                    row.scores[name] = steady(math.fsum(score / len(scores) for score in scores))
                    if columns := list(zip(*(score.counts for score in scores), strict=False)):
                        row.counts[name] = [steady(math.fsum(column) / len(column)) for column in columns]
            if names and row.failed == names:
                row.status, row.cause = "unscored", "metric_error"
        row.layer = LAYER_OF[row.cause] if row.cause else None
        if row.pending:  # until the whole suite is known to have changed
            row.status = "no_verdict"

    def _stages(self) -> list[Stage]:
        kept: dict[str, int] = defaultdict(int)
        dropped: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for notes in (sample.notes for sample in self._samples):
            for name, items in notes.kept.items():
                kept[name] += len(items)
                for item, reason in sorted(notes.dropped[name].items()):
                    dropped[name][reason].append(item)
        return [Stage(name=name, kept=kept[name], dropped=self._data(dropped[name])) for name in kept]

    def _data(self, value: Any) -> Any:
        return map_strings(plain(value), self._portable, self._portable_number)

    def evidence(self, case: Case, row: Row, *, full: bool, whole: bool = False) -> Evidence:
        """Return what a receipt holds besides.

        Without `full`, long texts are cut and inputs left out. `whole` adds each call's request.
        """
        ledger, entries = self._ledger, self._ledger.answered()
        evidence = Evidence(
            replaced=[note_call(entry, self._clean, full=True) for entry in ledger.replaced],
            samples=self._suite.samples,
        )
        if self._samples and (counted := set.intersection(*(sample.counted for sample in self._samples))):
            evidence.counted = sorted(counted)
        if whole:  # with paths and ids as recordings have them, so that the baseline's calls compare
            history: History[Piece] = History()
            evidence.calls = note_whole_calls(
                entries, lambda text, limit: self._clean(self._mapping.shown(text), limit), history
            )
            evidence.pieces = history.held()
        else:
            evidence.calls = note_calls(entries, self._clean, full=full)
        places = {id(entry): place for place, entry in enumerate(entries)}

        def place_of(sample: Sample, call: int | None) -> int | None:
            return None if call is None else places[id(sample.app.entries[call])]

        for sample in self._samples:
            for finding in sample.findings:
                words, place = self._clean(finding.evidence), place_of(sample, finding.call)
                evidence.findings.append(Finding(name=finding.name, evidence=words, call=place))
        evidence.metric_notes = dict(self._metric_notes())
        if broken := self._broken:
            diagnosis, error = broken.diagnosis, broken.app.error
            evidence.reason = self._clean(diagnosis.reason or "")
            evidence.failed_text = None if diagnosis.text is None else self._clean(diagnosis.text)
            evidence.failed_call = place_of(broken, diagnosis.call)
            evidence.traceback = self._traceback(error) if error else None
        elif row.cause:
            evidence.reason = "; ".join(f"{name}: {note}" for name, note in evidence.metric_notes.items())
        if full:
            evidence.input, evidence.expected = self._data(case.input), self._data(case.expected)
            evidence.place = self._suite.places.get(case.id, "")
            for sample in self._samples:
                for stage, items in self._data(sample.notes.kept).items():
                    evidence.kept[stage] = list(dict.fromkeys([*evidence.kept.get(stage, ()), *items]))
            evidence.output = self.shown_output(row)
        return evidence

    def shown_output(self, row: Row) -> Any:
        """Return the output, cut if need be, where the row holds only its digest."""
        if not row.output_digest:
            return None
        text = as_text(self.output)
        return self.output if len(text) <= _LARGEST_SHOWN else text[:_LARGEST_SHOWN] + "…"

    def _metric_notes(self) -> Iterator[tuple[str, str]]:
        """Yield why each metric failed or else its reasons, with each sample's on a line of its own."""
        for name in (metric.name for metric in self._suite.metrics):
            failures = [sample.failed[name] for sample in self._samples if name in sample.failed]
            notes = failures or [sample.reasons[name] for sample in self._samples if name in sample.reasons]
            if notes:
                yield name, self._clean("\n".join(dict.fromkeys(notes)), _LONGEST_NOTE)

    def _traceback(self, error: BaseException) -> str:
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(_PACKAGE)]
        return writable(self._portable("".join(shown.format())))[-FULL:]
