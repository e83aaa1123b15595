"""Refuses a request: the problem is entered in the ledger first, so that the app cannot swallow it."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from harness.errors import DamagedFile, HarnessError
from harness.host.forks import Forks
from harness.host.off_loop import off_loop
from harness.recording.control.stopping import Stopper
from harness.recording.problem import Problem, Refusal
from harness.recording.scope import Scope
from harness.rewrite.secrets.scrub import Scrubber

T = TypeVar("T")


class Refuser:
    """The one way by which a problem of ours reaches the app."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self.forks, self.stopper = Forks(), Stopper()

    @off_loop
    def refuse(self, scope: Scope, problem: Problem, identity: str | None = None) -> NoReturn:
        """Enter the problem in the ledger, and only then raise."""
        if self.forks.is_fork():
            self.forks.tell_parent(problem.message)
            scope.halts = False  # a pool would lose its worker, and wait for ever
        self.stopper.stop(scope, problem.message, tries=scope.ledger.note(problem, identity))

    @off_loop
    def attempt(self, scope: Scope, step: Callable[..., T], *arguments: Any) -> T:
        """Run a step of ours on the app's behalf. Whatever stops it is refused."""
        identity = None
        try:
            return step(*arguments)
        except Refusal as refusal:
            problem, identity = refusal.problem, refusal.identity
        except DamagedFile as error:
            problem = Problem(kind="damaged", message=str(error))
        except (HarnessError, OSError) as error:
            problem = Problem(kind="storage", message=str(error))
        except Exception as error:
            message = f"harness itself failed on a call ({type(error).__name__}: {error}). Please report it."
            problem = Problem(kind="error", message=self._scrubber.text(message))
        return self.refuse(scope, problem, identity)
