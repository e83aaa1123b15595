"""Running the proof of a run that a command has just made."""

import tempfile
from pathlib import Path

from harness.cli.driver import drive
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.gate.varying import tell_what_varies
from harness.store.cassettes import Cassettes
from harness.suites.result import CaseResult


def run_again(cassettes: Cassettes, job: Job, first: Receipt) -> Receipt:
    """Replay the job as a proof and return its receipt. The requests that varied go into the first one."""
    together = CaseResult()
    for result in first.results:
        for owner, sent in result.sent.items():
            together.sent.setdefault(owner, []).extend(sent)
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        (path := Path(folder, "sent.json")).write_text(together.model_dump_json(), encoding="utf-8")
        proof = job.model_copy(update={"mode": "proof", "first_run": str(path)})
        gates = first.command == "accept"
        again = drive(first.command, cassettes, proof, "0", needs_baselines=gates)
    staged = Cassettes(cassettes.project, job.stages)
    staged.use_masks(again.manifest.masks)
    tell_what_varies(staged, first, again)
    return again
