"""One run of a block or a command: a session with a single scope, from its start to its outcome."""

import contextlib
import hashlib
import os
import re
import sys
import threading
from collections.abc import Iterator
from functools import cached_property, partial

from harness.baselines.journal import finish_interrupted, writing
from harness.errors import UsageError
from harness.explain.misses import Explainer
from harness.recording.effects import Effects
from harness.recording.ledger import Ledger
from harness.recording.problem import Problem
from harness.recording.restarts import OUTDATED
from harness.recording.scope import Notes
from harness.recording.traffic.own_servers import RUN_VARIABLE
from harness.report import display
from harness.session import RunIdentity, Session
from harness.settings import Project
from harness.standalone.left_running import LeftRunning
from harness.standalone.suite_calls import OWNER, CopySuiteCalls, ReplaySuiteCalls
from harness.standalone.suite_masks import masks_of
from harness.upkeep.last_sweep import LastSweep
from harness.upkeep.sweep import Swept

_NAME = re.compile(r"[^\W_][\w.-]{0,99}")
_OUT_OF_STEP = (
    "Its service calls came in another order than when they were recorded, or after other writes, so their "
    "replies may not hold. If several blocks or programs share this name, give each its own."
)
_START_AGAIN = (
    "A new service call was stopped, since it follows a write that was only replayed. Record once more: "
    "all the service calls will then run for real, and model calls that stay the same are reused."
)
_OUTAGE_REPLAYED = (
    "A call went unanswered when it was recorded, and so failed now. Record again to get its reply."
)
_REPEATED = (
    "A request was sent more often than it was recorded, and got its last reply again. "
    "Record again to give each its own reply."
)
_ASK_AGAIN = f"{OUTDATED} Record once more, and the model is asked again."


def check_name(name: object) -> None:
    """Raise `UsageError` unless the name can be that of a folder in `cassettes/`."""
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise UsageError(
            f"{name!r} cannot name recordings. Give a suite's name, or up to 100 letters, digits, "
            "`_`, `-` and `.` that start with a letter or a digit."
        )


def tell(text: str) -> None:
    """Print on stderr, since stdout is the program's own."""
    if text and sys.stderr:
        with contextlib.suppress(OSError):  # its reader has gone
            print(f"harness: {display.visible(text)}", file=sys.stderr, flush=True)


class StandaloneRun:
    """Replays or records all that is sent while it is open, under one name."""

    def __init__(
        self, project: Project, name: str, *, record: bool, ledger: Ledger, is_command: bool
    ) -> None:
        """A command is sealed, and may be a server that gets the same request any number of times."""
        check_name(name)
        finish_interrupted(project)
        self.name, self.problems = name, list[Problem]()
        self._is_command = is_command
        self.has_failed = False  # the block raised, or the program exited with an error
        source = CopySuiteCalls if record else partial(ReplaySuiteCalls, repeats_own=is_command)
        # The same each time, so that the next run finds the mark of one that has to start again.
        self._id = f"run-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        self.session = Session(
            project, record=record, seal=is_command, sources=[source], run=RunIdentity(self._id)
        )
        cassettes = self.session.cassettes
        cassettes.locks.has_workers = False
        cassettes.use_masks({name: masks_of(cassettes, name, warn=tell)})
        cassettes.store_for_runs(name)
        self.scope = self.session.new_scope(name, name, ledger, OWNER, Effects(name), halts=False)
        self.scope.notes = Notes()

    @contextlib.contextmanager
    def open(self) -> Iterator[None]:
        """Put the hooks in place. Afterwards they are out again, and `problems` holds all that went wrong."""
        session = self.session
        with self._recording() if session.is_recording else contextlib.nullcontext(), session:
            try:
                with session.placeholders.shown(), session.recorder.owning(self.scope), self._to_the_end():
                    self._tell_warnings()
                    yield
            finally:
                self._close()

    @contextlib.contextmanager
    def _to_the_end(self) -> Iterator[None]:
        """Wait for the threads that the code leaves busy, or their calls would go live."""
        recorder = self.session.recorder
        threads, left_running = set(threading.enumerate()), LeftRunning(recorder)
        try:
            yield
        except BaseException as error:
            self.has_failed = True
            if isinstance(error, KeyboardInterrupt):
                self.scope.discard_open_calls()
                threads = set(threading.enumerate())
            raise
        finally:
            recorder.threads.wait(self.scope, threads)
            recorder.warnings += left_running.warnings(self.scope)

    def _close(self) -> None:
        scope, session = self.scope, self.session
        if not session.is_recording and not scope.ledger.problems and scope.effects.out_of_step:
            scope.ledger.note(Problem(kind="miss", message=_OUT_OF_STEP))
        result = scope.close(raised=self.has_failed)
        self.problems = [*result.problems, *result.outages, *session.recorder.strays.ledger.problems]
        session.recorder.warnings += [*result.warnings, *sorted(session.cassettes.signers.warnings)]
        if result.effects_ran_again:
            session.recorder.warnings.append("Service calls that were recorded before ran again, for real.")
        takes = [entry.take for entry in scope.ledger.entries if entry.take]
        if not session.is_recording and any(take.ask_again for take in takes):
            session.recorder.warnings.append(_OUTAGE_REPLAYED)
        if scope.ledger.repeats and not self._is_command:
            session.recorder.warnings.append(_REPEATED)
        self._tell_warnings()

    def _tell_warnings(self) -> None:
        warnings = self.session.recorder.warnings
        for warning in dict.fromkeys(warnings):
            tell(self.scope.shown(warning))
        warnings.clear()

    @contextlib.contextmanager
    def _recording(self) -> Iterator[None]:
        """Hold the project's lock, and end with the sweep and the cost, however the run ends."""
        session, cassettes = self.session, self.session.cassettes
        with writing(session.project, may_wait=RUN_VARIABLE not in os.environ):
            self._clear_account()  # a killed run's
            sweep = LastSweep(cassettes)
            try:
                yield
            finally:
                swept = sweep.run()
                sweep.note_done()
                self._tell_what_was_written(swept)
                self._clear_account()
                has_sent = any(entry.live for entry in self.scope.ledger.entries)
                if has_sent and not (self.problems or self.has_failed):
                    session.claims.restarts.clear_all_but(self.scope.effects)

    def _clear_account(self) -> None:
        folder = self.session.project.scratch("locks")
        for path in [*folder.glob(f"{self._id}.account"), *folder.glob("*.paid")]:
            path.unlink()

    def _tell_what_was_written(self, swept: Swept) -> None:
        from harness.report.written import git_warnings, note_warnings, sweep_warnings

        project, spent = self.session.project, self.session.claims.budget.read()
        warnings = [*sweep_warnings(self.session.cassettes, swept), *note_warnings(project, swept)]
        for warning in [*warnings, *git_warnings(project)]:
            tell(warning)
        if not spent.calls:
            tell("Sent no calls.")
            return
        calls, cost = display.count(spent.calls, "call"), display.cost(spent.cost, spent.unpriced)
        folder = project.shown(self.scope.store.folders[0].path)
        tell(f"Sent {calls}, cost {cost}. The recordings are in {folder}/.")

    def explained(self, problems: list[Problem]) -> str:
        """Return problems as text, each miss with its difference from the nearest recording."""
        from harness.report import terminal

        missed = [(self.name, problem.request) for problem in problems if problem.request]
        misses = self._explainer.explain(missed, {}) if missed else []
        worded = [
            problem.model_copy(update={"message": _in_our_words(problem), "case": None})
            for problem in problems
        ]
        text = terminal.joined(terminal.problem_blocks(worded, misses))
        return self.session.cassettes.scrubber.printed(text)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.scope.store)

    @property
    def needs_recording(self) -> bool:
        """Whether a run that records would mend a problem."""
        return any(problem.kind in ("miss", "outage", "restart", "budget") for problem in self.problems)


def _in_our_words(problem: Problem) -> str:
    """`record` starts a case again by itself. A block or a program is the user's to run."""
    if problem.kind != "restart":
        return problem.message
    if problem.message == OUTDATED:
        return _ASK_AGAIN
    return _START_AGAIN
