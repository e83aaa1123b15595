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


def run_command(project: Project, name: str, command: Sequence[str], *, record: bool) -> int:
    """Run a program to its end, and return its exit code, or ours if anything was refused."""
    ledger = TellingLedger(name, most_kept=project.settings.max_calls)
    run = StandaloneRun(project, name, record=record, ledger=ledger, is_command=True)
    ledger.on_problem = lambda problem: tell(run.explained([problem]))
    program = Program(command)
    with run.open():
        code = program.run()
        run.has_failed = code != 0
    if not run.problems:
        return code
    tell(run.explained(run.problems[len(ledger.problems) :]))  # those that only its end has shown
    words = [f"The program exited with {code}."]
    if ledger.missed:
        words.append(f"Not recorded: {display.count(ledger.missed, 'request')}.")
    if run.needs_recording:
        again = display.command("run", name, "--record", "--", *command)
        words.append(f"Record what is missing:  {run.scope.shown(again)}")
    tell(" ".join(words))
    return HarnessError.exit_code
