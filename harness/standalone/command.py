"""`harness run`: any program, replayed or recorded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.errors import HarnessError
from harness.recording.ledger import Ledger
from harness.recording.problem import Problem
from harness.report import display
from harness.settings import Project
from harness.standalone.program import Program
from harness.standalone.run import StandaloneRun, tell

_MOST_REMEMBERED = 10_000  # different requests, and different refusals


@dataclass(eq=False)
class TellingLedger(Ledger):
    """A ledger that tells of each problem at once, and stays small however long a server runs."""

    on_problem: Callable[[Problem], None] = lambda _: None
    missed: int = 0

    def note(self, problem: Problem, identity: str | None = None) -> int:
        """Enter a problem, and tell of it unless it is a retry."""
        # Its request may be large, and is needed only to tell of it.
        tries = super().note(problem.model_copy(update={"request": None}), identity)
        with self._lock:
            if problem.kind == "miss" and identity:
                self.missed += 1
            if len(self._refusals) > _MOST_REMEMBERED:
                self._refusals.clear()
            if problem.request and identity:
                # How often it was asked matters only for a request that has takes.
                self._asked.pop((identity.partition(" ")[0], 0), None)
        if tries == 1:
            self.on_problem(problem)
        return tries


class _Teller:
    """Tells of each problem. An edit that many requests in a row have is shown once."""

    def __init__(self, run: StandaloneRun) -> None:
        self._run = run
        self._last_told = ""
        self._repeats = 0

    def tell_of(self, problem: Problem) -> None:
        text = self._run.explained([problem])
        if text != self._last_told or not problem.request:
            self._last_told, self._repeats = text, 0
            tell(text)
            return
        self._repeats += 1
        if self._repeats == 1:
            tell("More requests have no recording, for the same reason.")


def run_command(project: Project, name: str, command: Sequence[str], *, record: bool) -> int:
    """Run a program to its end, and return its exit code, or ours if anything was refused."""
    ledger = TellingLedger(name, most_kept=project.settings.max_calls)
    run = StandaloneRun(project, name, record=record, ledger=ledger, is_command=True)
    ledger.on_problem = _Teller(run).tell_of
    program = Program(command)
    with run.open():
        code = program.run()
        run.has_failed = code != 0
    if not run.problems:
        return code
    tell(run.explained(run.problems[len(ledger.problems) :]))  # those that only its end has shown
    outcome = f"The program exited with {code}."
    if ledger.missed:
        outcome += f" {display.count(ledger.missed, 'request')} had no recording."
    tell(outcome)
    if run.needs_recording:
        again = display.command("run", name, "--record", "--", *command)
        tell(f"Record what is missing:  {run.scope.shown(again)}")
    return HarnessError.exit_code
