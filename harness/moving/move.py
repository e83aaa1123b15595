"""The command's side of a move: fill a draft, sweep it, hand it over, and try the result."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import HarnessError, UsageError
from harness.explain.masks import setting
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.jobs.driver import drive
from harness.moving.draft import Draft, Moved, Orders, Outcome
from harness.report import display
from harness.report.written import note_warnings, sweep_warnings
from harness.rewrite.secrets.channel import Hearing
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.upkeep.sweep import Sweep

_SPOILS_THE_DRAFT = ("crash", "damaged", "storage")
_NOT_RUN = "A second run of pytest did not come to it. If its id varies from run to run, give it a fixed one."


@dataclass
class MoveResult:
    """What a move did, and how its tests then fared under our marker."""

    outcome: Outcome
    trial: Receipt
    warnings: list[str]


def move(project: Project, orders: Orders, paths: Sequence[str]) -> MoveResult:
    """Give each of the tests its own recordings. `paths` go to pytest. The write lock must be held."""
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        draft = Draft(Path(folder))
        draft.begin(project, orders)
        cassettes = Cassettes(draft.seen_as(project))
        _fill(draft, cassettes, paths)
        _require_no_hidden_header(project, draft.outcome())
        # A secret that a late test sends may be in an early one's reply.
        swept = Sweep(cassettes, draft.begun_at).run()
        warnings = [*sweep_warnings(cassettes, swept), *note_warnings(cassettes.project, swept)]
        draft.hand_over(project)
        trial = _run(Cassettes(project), Job.new(draft=folder), paths)
        outcome = draft.outcome()
        for test in orders.tests:
            outcome.tests.setdefault(test, Moved(error=_NOT_RUN))
        return MoveResult(outcome, trial, [draft.as_in_project(each) for each in warnings])


def from_root(root: Path, paths: Sequence[str]) -> list[str]:
    """Return the paths, which may be test ids, as pytest needs them when it starts in the root."""
    parts = (given.partition("::") for given in paths)
    return [f".{os.sep}{os.path.relpath(path, root)}{colons}{names}" for path, colons, names in parts]


def _fill(draft: Draft, cassettes: Cassettes, paths: Sequence[str]) -> None:
    hearing = Hearing(cassettes.scrubber.secrets)
    try:
        job = Job.new(draft=str(draft.folder), fills_draft=True, secrets_to=hearing.address)
        receipt = _run(cassettes, job, paths)
    finally:
        hearing.close(0)
    for problem in receipt.problems:
        if problem.kind in _SPOILS_THE_DRAFT:
            raise HarnessError(f"Nothing was moved. {draft.as_in_project(problem.message)}")


def _require_no_hidden_header(project: Project, outcome: Outcome) -> None:
    """Only the user knows whether a filtered header is private, or tells two requests apart."""
    ignored = project.settings.ignore_headers
    hidden = sorted(outcome.hidden_headers - {name.lower() for name in ignored})
    if hidden:
        raise UsageError(
            f"Nothing was moved. Your filters keep {display.listed(hidden)} out of your cassettes, and our "
            "recordings would hold and compare each. To leave them out, put this under [tool.harness] in "
            f"pyproject.toml, and import again:\n  {setting('ignore_headers', [*ignored, *hidden])}\n"
            "`harness record` does store such a header, so cover a private value with `redact` too."
        )


def _run(cassettes: Cassettes, job: Job, paths: Sequence[str]) -> Receipt:
    # In one process, since each worker would set up the wide fixtures again.
    options = ["--continue-on-collection-errors", *from_root(cassettes.project.root, paths)]
    return drive("import", cassettes, job, "0", options=options, needs_baselines=False)
