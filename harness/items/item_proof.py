"""An item's part in the proof: what it tells the second run, and the note that waits for that run."""

import functools

from harness.errors import HarnessError
from harness.gate.job import Job
from harness.gate.manifest import Manifest
from harness.items.running import RunningItem
from harness.proof.first_run import varied_in
from harness.proof.loaded_code import LoadedCode
from harness.proof.races import find_race
from harness.proof.unproved import Unproved, note_name
from harness.recording.problem import Problem
from harness.recording.recorder import Recorder
from harness.suites.results.outcome import Outcome, outcome_of
from harness.suites.results.result import CaseResult
from harness.suites.results.sent import sent_in


class ItemProof:
    """The steps that `Items` takes for the proof, as an item ends."""

    def __init__(self, recorder: Recorder, job: Job) -> None:
        self._job, self._restarts = job, recorder.restarts
        self._unproved = Unproved(recorder.cassettes, job)
        self._has_notes = functools.cache(self._unproved.has_notes)
        self._root = recorder.cassettes.project.root
        self._code = LoadedCode(self._root)

    def note_collected(self, manifest: Manifest) -> None:
        """Note the code that the run has loaded, but for the files of unmarked tests."""
        ours = {suite.source for suite in manifest.suites}
        ours.update(test.partition("::")[0] for test in manifest.tests)
        self._code = LoadedCode(
            self._root, {self._root / file for file in manifest.files if file not in ours}
        )

    def describe(self, running: RunningItem) -> None:
        """Put into an item's result what a proof compares, and what explains a difference."""
        scope, result = running.scope, running.result
        may_have_raced = self._job.is_proved or running.has_changed or scope.ledger.problems
        race = find_race(scope.ledger) if may_have_raced else None
        if race:
            result.race = race.words
            result.warnings += [race.words] if race.is_of_threads else []
        if self._job.is_proved:
            result.outcome, result.has_skipped_sleep = self._outcome(running), scope.waits.has_skipped
            result.sent, result.varied = {scope.effects.name: sent_in(scope.ledger)}, varied_in(scope)

    def await_it(self, result: CaseResult, *, has_raised: bool) -> list[Problem]:
        """Keep what a live case came to, and return what stands in the way of proving it."""
        if result.outcome is None or result.problems:
            return []
        try:
            problem = self._unproved.after_live_run(result.outcome, self._restarts, has_raised=has_raised)
        except HarnessError as error:
            problem = Problem(kind="storage", message=str(error))
        return [problem.model_copy(update={"case": result.place[1]})] if problem else []

    def hold_to_its_note(self, running: RunningItem) -> None:
        """Take the verdict from an unproved case in `accept`, and from a marked test in any replay."""
        scope = running.scope
        if self._job.mode == "proof" or self._job.plan or not self._has_notes(scope.store.suite):
            return
        scope.ledger.used.add((scope.store.folders[0].path.name, note_name(scope.effects.name)))
        is_relied_on = running.result.test is not None or self._job.is_proved
        outcome = self._outcome(running) if is_relied_on else None
        try:
            if outcome and (problem := self._unproved.objection(outcome)):
                scope.ledger.note(problem)
        except HarnessError as error:
            scope.ledger.note(Problem(kind="damaged", message=str(error)))

    def _outcome(self, running: RunningItem) -> Outcome | None:
        """Return how an item ended, unless it was skipped or never got as far as a row."""
        result = running.result
        if result.test and result.test.outcome != "skipped":
            return outcome_of(running.scope, result.test.outcome, running.live_set_up, self._code.digest)
        if result.row:
            return outcome_of(running.scope, result.row, running.live_set_up, self._code.digest)
        return None
