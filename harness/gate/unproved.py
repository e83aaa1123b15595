"""Remembers each case that no replay has matched since it ran live, so that none becomes a baseline.

A note lies with the recordings that it is about. So it outlasts a crash, goes to another machine with them,
and is dropped with a stage.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from harness.capture.effects import Effects
from harness.capture.problem import Problem
from harness.errors import DamagedFile
from harness.files import remove_with_empty_folders, write_whole
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.store.cassettes import Cassettes
from harness.store.format import Stored
from harness.suites.outcome import Outcome

FOLDER = "unproved"
_NOT_AS_LIVE = "On the same recordings, its replay does not give what it gave when it ran live."


class Note(Stored):
    """A case's last live run, and how its proof stands."""

    harness_unproved: Literal[1]
    # waiting: for its proof. proved: in a stage, where it outranks a note of the gate's folder.
    state: Literal["waiting", "failed", "proved"]
    run: str
    live: Outcome
    replayed: Outcome | None = None  # what the failed proof gave


class Unproved:
    """The notes of a project, as one job sees them: through its stages."""

    def __init__(self, cassettes: Cassettes, job: Job) -> None:
        self._project, self._job = cassettes.project, job

    def effects_to_send_again(self) -> Iterator[Effects]:
        """Yield the effects that the job must not replay, since a proof of theirs has failed."""
        for note in self._asked_for():
            if note.state == "failed":
                yield Effects(note.live.effects)
                yield from (Effects(name, is_shared=True) for name in note.live.live_set_up)

    def _asked_for(self) -> list[Note]:
        """Return the notes of the suites that the job runs, in whole or in part."""
        project, job = self._project, self._job
        paths = [*project.cassettes.glob(f"*/{FOLDER}/[!.]*")]
        paths += [path for suite in job.stages for path in project.stage(suite).glob(f"{FOLDER}/[!.]*")]
        notes = {path.name: self._parsed(path) for path in paths}.values()
        variants_suite = (job.only or "").partition(".")[0]
        return [note for note in notes if job.covers(note.live.suite) or note.live.suite == variants_suite]

    def after_live_run(self, outcome: Outcome, *, has_raised: bool) -> Problem | None:
        """Keep a case's outcome for its proof. Return a problem if this run cannot stand for a live one."""
        note = self._read(outcome.suite, outcome.effects)
        if note is None or note.state == "proved":
            # What raised is about to be mended, and will then come out otherwise whatever its replay does.
            is_to_keep = outcome.sent_any and not has_raised
        elif note.state == "failed":
            if _repeats_failed_replay(note, outcome):
                return self._needs_fresh_replies(outcome)
            is_to_keep = True
        else:
            # Where an earlier command left it, the code may have changed, and only effects can be sent again.
            is_outdated = note.run != self._job.id and not note.live.has_effects
            is_to_keep = outcome.sent_any or is_outdated or outcome.recordings != note.live.recordings
        if is_to_keep:
            self._write(Note(harness_unproved=1, state="waiting", run=self._job.id, live=outcome))
        return None

    def has_note(self, suite: str, effects: str) -> bool:
        """Return whether there is a note on a case."""
        return self._read(suite, effects) is not None

    def objection(self, outcome: Outcome) -> Problem | None:
        """Return why a replay with this outcome may not be relied on, if a note stands against it."""
        note = self._read(outcome.suite, outcome.effects)
        if note and note.state == "failed":
            return self._problem(
                "Its proof failed, so its replay may not be what the app does live.", outcome
            )
        if note and note.state == "waiting" and _differs(note.live, outcome):
            return self._problem(_NOT_AS_LIVE, outcome)
        return None

    def after_proof(self, first: Receipt, second: Receipt) -> None:
        """Clear the cases that the second run has matched, and hold the others to another live run."""
        replayed = {each.outcome.effects: each.outcome for each in second.results if each.outcome}
        problems = {suite.name: suite.problems for suite in first.suites}
        troubled = first.places_with_problems()
        failed = []
        for result in first.results:
            if result.outcome is None:
                continue
            outcome, (suite, case) = result.outcome, result.place
            note = self._read(outcome.suite, outcome.effects)
            if note is None or note.state != "waiting":
                note = Note(harness_unproved=1, state="waiting", run=self._job.id, live=outcome)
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
        self._clear_deleted_cases(first)

    def _clear_deleted_cases(self, receipt: Receipt) -> None:
        """Only a run that skipped nothing shows that a case is gone."""
        job, items = self._job, [result for result in receipt.results if result.suite or result.test]
        ran = {result.outcome.effects for result in items if result.outcome}
        if job.keyword or job.asking or receipt.manifest.skipped_files or len(ran) < len(items):
            return
        for note in self._asked_for():
            if note.live.effects not in ran and job.covers(note.live.suite):
                self._clear(note)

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
            "On its recorded model replies it still scores as in the proof that failed, and not as it did "
            f"live. If you have mended that, ask the model again:  {discard}harness rebuild {suite} --fresh"
        )
        return Problem(kind="unstable", message=message)

    def _folders(self, suite: str) -> list[Path]:
        """Return where a suite's notes are, as its recordings are. The first takes the writes."""
        project, stages = self._project, self._job.stages
        if suite not in stages:
            return [project.folder(suite)]
        return [project.stage(suite)] if stages[suite] else [project.stage(suite), project.folder(suite)]

    def _read(self, suite: str, effects: str) -> Note | None:
        for folder in self._folders(suite):
            if _file(folder, effects).exists():
                return self._parsed(_file(folder, effects))
        return None

    def _parsed(self, path: Path) -> Note:
        try:
            return Note.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            raise DamagedFile(
                f"{self._project.shown(path)} is damaged. It notes a proof that has not passed. "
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


def _file(folder: Path, effects: str) -> Path:
    return folder / FOLDER / hashlib.sha256(effects.encode(errors="replace")).hexdigest()[:16]


def _differs(live: Outcome, replayed: Outcome) -> bool:
    return live.recordings == replayed.recordings and live.whole != replayed.whole


def _repeats_failed_replay(note: Note, outcome: Outcome) -> bool:
    """Return whether the live model may have been the difference, which reusing its replies cannot show."""
    if note.replayed is None or outcome.asked_model or not note.live.asked_model:
        return False
    return outcome.whole == note.replayed.whole and outcome.scores != note.live.scores
