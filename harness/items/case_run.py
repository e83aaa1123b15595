"""Runs one case for a job, and sets its row against the baseline's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.baselines.snapshot import SuiteSnapshots
from harness.gate.growth import with_growth
from harness.gate.job import Job
from harness.host import clock
from harness.items.running import RunningItem
from harness.report.cases.case_lines import item_failure
from harness.report.judges.words import pending_sentence
from harness.store.cassettes import Cassettes
from harness.suites.calling import Caller
from harness.suites.case import Case
from harness.suites.result_builder import ResultBuilder
from harness.suites.runner import run_case
from harness.suites.suite import Suite


@dataclass
class Work:
    """What one item runs: a case, in a variant, under a fault or none."""

    suite: Suite
    variant: str
    case: Case
    digest: str
    fault: str | None


class CaseRunner:
    """Runs the cases of one process."""

    def __init__(self, cassettes: Cassettes, job: Job, caller: Caller) -> None:
        self._cassettes, self._job, self._caller = cassettes, job, caller
        self._baselines: dict[str, SuiteSnapshots] = {}
        # Recording, proving, planning and damaging replies all need every call answered.
        self._may_be_pending = job.mode == "replay" and job.plan is None and job.faults is None

    def run(self, work: Work, fixtures: Mapping[str, Any], running: RunningItem) -> None:
        """Run a case in its open scope. Its result gets a row and evidence, and it fails on a change."""
        scope, result = running.scope, running.result
        snapshot = self._baseline(work).read(work.case.id)
        before = snapshot.row
        if before:
            running.recorded_with = before.recordings
        started, timer = clock.real_time(), clock.elapsed()
        scope.mapping.case_data = [work.case.input, work.case.expected]
        samples = run_case(
            work.suite,
            work.variant,
            work.case,
            fixtures,
            scope,
            self._caller,
            passes_over_judges=self._may_be_pending,
        )
        self._cassettes.scrubber.read_environment()
        builder = ResultBuilder(work.suite, samples, scope)
        if before:
            builder.hide_as_in(before)
        result.row = builder.row(work.case, work.digest)
        if self._job.is_proved and result.row.output_digest:
            result.large_output = builder.output
        if result.row.status != "no_verdict" or result.row.pending:
            effects = scope.effects
            result.row.write_order, result.row.out_of_step = effects.write_order, effects.out_of_step
        row = with_growth(before, result.row, work.suite.thresholds.context_ratio)
        before, changes = snapshot.compare(row)
        full = self._job.full or bool(changes) or row.status != "scored" or bool(row.findings)
        full |= self._job.faults is not None and bool(row.output_digest)  # a trial is set against it
        result.evidence = builder.evidence(work.case, row, full=full, whole=self._job.full)
        result.evidence.started, result.evidence.seconds = started, clock.elapsed() - timer
        running.has_changed = bool(changes)
        # A run that is proved shows no item, and a failed one could be run again by a plugin.
        if (changes or before is None) and not (self._job.live or self._job.is_proved):
            running.failure = item_failure(snapshot.has_baseline, before, row, result.evidence, changes)
            if row.pending and before and not before.has_output_of(row):
                running.pending_failure = f"{running.failure}\n{pending_sentence(row.pending)}"

    def _baseline(self, work: Work) -> SuiteSnapshots:
        if work.variant not in self._baselines:
            self._baselines[work.variant] = SuiteSnapshots(
                self._cassettes.project, work.variant, checks_replies=work.suite.reply is not None
            )
        return self._baselines[work.variant]
