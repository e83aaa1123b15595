"""An item's part in the proof: what it tells the second run, and the note that waits for that run."""

import functools

from harness.capture.first_run import varied_in
from harness.capture.problem import Problem
from harness.capture.races import find_race
from harness.capture.recorder import Recorder
from harness.capture.sent import sent_in
from harness.errors import HarnessError
from harness.gate.job import Job
from harness.gate.manifest import Manifest
from harness.gate.unproved import Unproved, note_name
from harness.plugin.running import RunningItem
from harness.suites.loaded_code import LoadedCode
from harness.suites.outcome import Outcome, outcome_of
from harness.suites.result import CaseResult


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
        context, result = running.context, running.result
        may_have_raced = self._job.is_proved or running.has_changed or context.ledger.problems
        race = find_race(context.ledger) if may_have_raced else None
        if race:
            result.race = race.words
            result.warnings += [race.words] if race.is_of_threads else []
        if self._job.is_proved:
            result.outcome, result.has_skipped_sleep = self._outcome(running), context.waits.has_skipped
            result.sent, result.varied = {context.effects.name: sent_in(context.ledger)}, varied_in(context)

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
        context = running.context
        if self._job.mode == "proof" or self._job.plan or not self._has_notes(context.store.suite):
            return
        context.ledger.used.add((context.store.folders[0].path.name, note_name(context.effects.name)))
        is_relied_on = running.result.test is not None or self._job.is_proved
        outcome = self._outcome(running) if is_relied_on else None
        try:
            if outcome and (problem := self._unproved.objection(outcome)):
                context.ledger.note(problem)
        except HarnessError as error:
            context.ledger.note(Problem(kind="damaged", message=str(error)))

    def _outcome(self, running: RunningItem) -> Outcome | None:
        """Return how an item ended, unless it was skipped or never got as far as a row."""
        result = running.result
        if result.test and result.test.outcome != "skipped":
            return outcome_of(running.context, result.test.outcome, running.live_set_up, self._code.digest)
        if result.row:
            return outcome_of(running.context, result.row, running.live_set_up, self._code.digest)
        return None
