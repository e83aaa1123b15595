"""Running the proof of a run that a command has just made."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.jobs.driver import drive
from harness.proof.compare import prove, unmatched
from harness.proof.moved_date import carry_dates, clock_warning
from harness.proof.varying import tell_what_varies
from harness.report import display
from harness.store.cassettes import Cassettes
from harness.suites.results.result import CaseResult
from harness.upkeep.accept import excuse_conflicts


def run_proof(cassettes: Cassettes, job: Job, first: Receipt) -> Receipt:
    """Replay the job, add to the first receipt all that came out otherwise, and return the replay's."""
    together = CaseResult()
    for result in first.results:
        for owner, sent in result.sent.items():
            together.sent.setdefault(owner, []).extend(sent)
    staged = Cassettes(cassettes.project, job.stages)
    staged.use_masks(first.manifest.masks)
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        path = Path(folder, "sent.json")
        path.write_text(together.model_dump_json(), encoding="utf-8")
        proof = job.model_copy(update={"mode": "proof", "first_run": str(path)})
        second = _second_run(staged, first, functools.partial(_replay, first.command, cassettes, proof))
    tell_what_varies(staged, first, second)
    prove(first, second)
    return second


def _replay(command: str, cassettes: Cassettes, proof: Job, moves_date: bool) -> Receipt:
    job = proof.model_copy(update={"moves_date": moves_date})
    receipt = drive(command, cassettes, job, "0", needs_baselines=command == "accept")
    if command == "accept":
        excuse_conflicts(cassettes.project, receipt)
    return receipt


def _second_run(cassettes: Cassettes, first: Receipt, replay: Callable[[bool], Receipt]) -> Receipt:
    """Return the replay that the first run is held to. What only the moved date changed is a warning."""
    later = replay(True)
    unmatched_later = unmatched(first, later)
    if not unmatched_later:
        return later
    today = replay(False)
    carry_dates(cassettes, later, today)
    by_the_clock = unmatched_later - unmatched(first, today)
    if not by_the_clock:
        return today
    if not by_the_clock <= unmatched(first, replay(True)):  # today's matched by chance
        return later
    names = sorted(" ".join(filter(None, place)) or "an import or a shared fixture" for place in by_the_clock)
    first.warnings.append(clock_warning(display.listed(names)))
    return today
