"""Tries a waiting stage before a report advises accepting it."""

from harness.baselines.staging import read_stage
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.jobs.driver import drive
from harness.store.cassettes import Cassettes


def try_waiting_stages(cassettes: Cassettes, job: Job, receipt: Receipt, workers: str | None) -> None:
    """Mark as outdated each stage on which a replay still misses.

    A case ends at its first miss, so only a replay on the stage shows whether a later prompt was edited too.
    """
    if job.merge:  # its cases ran elsewhere
        return
    for name in dict.fromkeys(suite.card.suite for suite in receipt.suites if suite.staged and suite.misses):
        stage = read_stage(cassettes.project, name)
        if stage is None:
            continue
        on_stage = Job.new(only=name, keyword=job.keyword, shard=job.shard, stages={name: stage.fresh})
        if not any(suite.misses for suite in drive(receipt.command, cassettes, on_stage, workers).suites):
            continue
        for suite in receipt.suites:
            if suite.card.suite == name:
                suite.staged, suite.stage_is_outdated = False, True
