"""Remembers each case that no replay has matched since it ran live, so that none becomes a baseline.

A note lies with the recordings that it is about. So it outlasts a crash, goes to another machine with them,
and is dropped with a stage.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from harness.errors import DamagedFile
from harness.files import remove_with_empty_folders, write_whole
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.recording.effects import Effects
from harness.recording.problem import Problem
from harness.recording.restarts import Restarts
from harness.store.cassettes import Cassettes
from harness.store.format import Stored
from harness.suites.results.outcome import Outcome

FOLDER = "unproved"
NOT_PROVED = "No replay has matched the run that recorded these service calls."
_DID_NOT_MATCH = "Its replay did not match the recording run."
_NOT_AS_LIVE = "On the same recordings, its replay does not give what it gave when it ran live."


class Note(Stored):
    """A case's last live run, and how its proof stands."""

    harness_unproved: Literal[1]
    # waiting: for its proof. proved: in a stage, where it outranks a note of the gate's folder.
    state: Literal["waiting", "failed", "proved"]
    run: str
    live: Outcome
    replayed: Outcome | None = None  # what the failed proof gave
    offline: bool = False  # that run sent nothing, so another such run may clear the note

    @property
    def has_other_result(self) -> bool:
        """Whether its proof failed on the case's result, and not only on a request that varies."""
        return self.state == "failed" and (self.replayed is None or self.replayed.whole != self.live.whole)


class Unproved:
    """The notes of a project, as one job sees them: through its stages."""

    def __init__(self, cassettes: Cassettes, job: Job) -> None:
        self._project, self._job = cassettes.project, job

    def effects_to_send_again(self) -> Iterator[Effects]:
        """Yield the effects that are known beforehand to need another live run, which saves a pass."""
        for note in self._asked_for():
            # Its case may be gone, so an import or a fixture waits until the case has asked for it.
            if note.has_other_result and not (note.live.live_set_up or note.offline):
                yield Effects(note.live.effects)

    def _asked_for(self) -> list[Note]:
        """Return the notes of the suites that the job runs, in whole or in part."""
        project, job = self._project, self._job
        paths = [*project.cassettes.glob(f"*/{FOLDER}/[!.]*")]
        paths += [path for suite in job.stages for path in project.stage(suite).glob(f"{FOLDER}/[!.]*")]
        notes = {path.name: self._parsed(path) for path in paths}.values()
        variants_suite = (job.only or "").partition(".")[0]
        return [note for note in notes if job.covers(note.live.suite) or note.live.suite == variants_suite]

    def after_live_run(self, outcome: Outcome, restarts: Restarts, *, has_raised: bool) -> Problem | None:
        """Keep a case's outcome for its proof. Return a problem if this run cannot stand for a live one."""
        note = self._open_note(outcome.suite, outcome.effects)
        if note is None or note.offline:  # no effect was live in an offline run, so none need be again
            lenders = (each for each in self._of_lenders(outcome) if not each.offline)
            lender = None if outcome.sent_effects else next(lenders, None)
            problem = _ask_for_effects(lender.live, outcome, restarts) if lender else None
        elif not outcome.sent_any and not note.has_other_result and outcome.whole == note.live.whole:
            self._wait_for_proof(note.live)
            return None
        elif note.state == "failed":
            problem = _ask_for_effects(note.live, outcome, restarts)
            if problem is None and _repeats_failed_replay(note, outcome):
                problem = self._needs_fresh_replies(outcome)
        elif outcome.sent_any or _was_rewritten(note.live, outcome):
            problem = None
        elif _differs(note.live, outcome) and not note.live.has_effects:
            return None  # the note stands, and fails the proof
        else:
            problem = _ask_for_effects(note.live, outcome, restarts)
        # What raised is about to be mended, perhaps outside its code, and only effects could be sent again.
        is_worth_a_note = outcome.sent_any and (outcome.has_effects or not has_raised)
        if problem is None and (note or is_worth_a_note):
            self._wait_for_proof(outcome)
        return problem

    def _wait_for_proof(self, live: Outcome) -> None:
        self._write(Note(harness_unproved=1, state="waiting", run=self._job.id, live=live))

    def _of_lenders(self, outcome: Outcome) -> Iterator[Note]:
        """Yield what earlier commands noted of the other variants and the stage, whose effects it may get."""
        notes = [self._open_note(outcome.suite, sibling) for sibling in outcome.siblings]
        if self._job.live and outcome.suite not in self._job.stages:
            stage = self._project.stage(outcome.suite)
            paths = [_file(stage, effects) for effects in (outcome.effects, *outcome.siblings)]
            notes += [self._parsed(path) for path in paths if path.exists()]
        for note in notes:
            if note and note.state != "proved" and note.run != self._job.id:
                yield note

    def has_notes(self, suite: str) -> bool:
        """Return whether there is a note on any of a suite's cases."""
        return any((folder / FOLDER).exists() for folder in self._folders(suite))

    def objection(self, outcome: Outcome) -> Problem | None:
        """Return why a replay with this outcome may not be relied on, if a note stands against it."""
        note = self._open_note(outcome.suite, outcome.effects)
        notes = [note] if note else list(self._of_lenders(outcome))
        if notes and all(each.offline for each in notes):
            fix = f"Mend the cause, and run:  harness record {outcome.suite} --offline"
            if self._job.offline:
                return None
            return Problem(kind="unstable", message=f"{_DID_NOT_MATCH} {fix}")
        if any(each.state == "failed" for each in notes):
            return self._problem(_DID_NOT_MATCH, outcome)
        if note and _differs(note.live, outcome):
            return self._problem(_NOT_AS_LIVE, outcome)
        if note and note.live.has_effects and note.live.whole != outcome.whole:
            return self._problem(NOT_PROVED, outcome)
        return None

    def after_proof(self, first: Receipt, second: Receipt) -> None:
        """Clear the cases that the second run has matched, and hold the others to another live run."""
        replayed = {each.outcome.effects: each.outcome for each in second.results if each.outcome}
        problems = {suite.name: suite.problems for suite in first.suites}
        troubled = first.places_with_problems()
        troubled |= {
            each.place for each in first.results if each.outcome and each.outcome.effects not in replayed
        }
        failed = []
        for result in first.results:
            if result.outcome is None:
                continue
            outcome, (suite, case) = result.outcome, result.place
            note = self._open_note(outcome.suite, outcome.effects)
            if note and self._job.offline and not note.offline:
                continue  # two replays say nothing of that live run
            if note is None or note.state != "waiting":
                note = Note(harness_unproved=1, state="waiting", run=self._job.id, live=outcome)
                note.offline = self._job.offline
            if (suite, case) not in troubled and _differs(note.live, outcome):  # this pass was a replay too
                problem = self._problem(_NOT_AS_LIVE, outcome).model_copy(update={"case": case})
                problems.get(suite, first.problems).append(problem)
            elif (suite, case) not in troubled:
                self._clear(note)
                continue
            note.state = "failed"
            note.replayed = replayed.get(outcome.effects) if note.run == self._job.id else None
            failed.append(note)
        for note in failed:  # a variant that borrowed these replies was never live itself
            for sibling in note.live.siblings:
                live = note.live.model_copy(update={"effects": sibling})
                self._write(note.model_copy(update={"live": live, "replayed": None}))
        for note in failed:
            self._write(note)

    def after_accept(self, receipt: Receipt) -> None:
        """Drop the notes of the cases that were accepted. A replay has matched each."""
        for result in receipt.results:
            if result.outcome:
                folder = self._project.folder(result.outcome.suite)
                self._remove(_file(folder, result.outcome.effects))

    def _problem(self, words: str, outcome: Outcome) -> Problem:
        command = "rebuild" if outcome.suite in self._job.stages else "record"
        fix = f"Run it live again, which reuses its model calls:  harness {command} {outcome.suite}"
        return Problem(kind="unstable", message=f"{words} {fix}")

    def _needs_fresh_replies(self, outcome: Outcome) -> Problem:
        suite = outcome.suite
        discard = f"harness rebuild {suite} --discard; " if suite in self._job.stages else ""
        message = (
            "On its recorded model replies it still scores as in the trial replay, and not as it did "
            f"live. Mend the code, or else ask the model again:  {discard}harness rebuild {suite} --fresh"
        )
        return Problem(kind="unstable", message=message)

    def _folders(self, suite: str) -> list[Path]:
        """Return where a suite's notes are, as its recordings are. The first takes the writes."""
        project, stages = self._project, self._job.stages
        if suite not in stages:
            return [project.folder(suite)]
        return [project.stage(suite)] if stages[suite] else [project.stage(suite), project.folder(suite)]

    def _open_note(self, suite: str, effects: str) -> Note | None:
        """Return the note on a case, unless a stage has proved it since."""
        for folder in self._folders(suite):
            if _file(folder, effects).exists():
                note = self._parsed(_file(folder, effects))
                return None if note.state == "proved" else note
        return None

    def _parsed(self, path: Path) -> Note:
        try:
            return Note.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            raise DamagedFile(
                f"{self._project.shown(path)} is damaged. It notes a case that no replay has matched. "
                "Restore it from git, or delete it and ask afresh with `harness rebuild SUITE --fresh`."
            ) from None

    def _write(self, note: Note) -> None:
        path = _file(self._folders(note.live.suite)[0], note.live.effects)
        write_whole(path, note.model_dump_json(indent=1, exclude_none=True) + "\n")

    def _clear(self, note: Note) -> None:
        own, *beneath = (_file(folder, note.live.effects) for folder in self._folders(note.live.suite))
        if any(path.exists() for path in beneath):
            self._write(note.model_copy(update={"state": "proved"}))
        else:
            self._remove(own)

    def _remove(self, path: Path) -> None:
        if path.exists():
            remove_with_empty_folders(path, self._project.cassettes)


def note_name(effects: str) -> str:
    """Return the name of the file that holds a note on the case with these effects."""
    return hashlib.sha256(effects.encode(errors="replace")).hexdigest()[:16]


def _file(folder: Path, effects: str) -> Path:
    return folder / FOLDER / note_name(effects)


def _differs(live: Outcome, replayed: Outcome) -> bool:
    """Return whether the same code on the same recordings came to something else."""
    is_comparable = (live.code, live.recordings) == (replayed.code, replayed.recordings)
    return is_comparable and live.whole != replayed.whole


def _was_rewritten(live: Outcome, replayed: Outcome) -> bool:
    """Return whether its recordings have changed since it ran, as when a secret was swept from them."""
    return (live.code, live.calls) == (
        replayed.code,
        replayed.calls,
    ) and live.recordings != replayed.recordings


def _ask_for_effects(unproved: Outcome, outcome: Outcome, restarts: Restarts) -> Problem | None:
    """Have a case start again with the unproved effects live, unless this command has seen to that."""
    effects = [Effects(outcome.effects), *(Effects(name, is_shared=True) for name in unproved.live_set_up)]
    if not unproved.has_effects or all(map(restarts.marks, effects)):
        return None
    return restarts.ask(effects).model_copy(update={"message": NOT_PROVED})


def _repeats_failed_replay(note: Note, outcome: Outcome) -> bool:
    """Return whether the live model must have been the difference, which reusing its replies cannot show."""
    if note.replayed is None or outcome.asked_model or not note.live.asked_model:
        return False
    is_as_replayed = outcome.whole == note.replayed.whole and outcome.scores != note.live.scores
    return is_as_replayed and outcome.code == note.live.code
