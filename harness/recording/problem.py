"""Whatever takes the verdict from a run."""

from typing import Literal

from harness.store.format import Stored, StoredRequest

SEE_SHARED = "An import, a shared fixture or a worker has a problem, which is told apart from the suites."

Kind = Literal[
    "usage",  # bad input; the only kind that exits 2
    "miss",
    "budget",
    "limit",
    "blocked",
    "damaged",
    "storage",
    "crash",
    "error",  # a fixture raised, or harness itself
    "outage",
    "unstable",
    "restart",  # `record` runs the case again, with its effects live
]


class Problem(Stored):
    """One reason why a run has no verdict."""

    kind: Kind
    message: str
    case: str | None = None
    cause: str | None = None  # for an outage, such as "auth"
    request: StoredRequest | None = None  # for a miss that no recording matches
    folder: str | None = None  # the suite whose recordings were searched
    metric: str | None = None  # for a miss: the metric whose request it was
    needed_by: list[str] = []  # for a miss of an import or a wide fixture: suites whose stage can hold it


class Refusal(Exception):
    """Carries a problem up to `Recorder.refuse`. Refusals with one `identity` are retries of each other."""

    def __init__(self, problem: Problem, identity: str | None = None) -> None:
        super().__init__(problem.message)
        self.problem, self.identity = problem, identity
