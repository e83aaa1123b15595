"""Finding the recordings that nothing uses."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.gate.staging import staged_suites
from harness.settings import SHARED
from harness.store.cassettes import Cassettes, Folder
from harness.store.downloads import is_download


def unused(cassettes: Cassettes, job: Job, receipt: Receipt) -> Iterator[Path]:
    """After a clean replay. Where a test did not run, nobody knows what it uses, and nothing goes."""
    staged = staged_suites(cassettes.project)
    ran = {suite.card.suite for suite in receipt.suites} | {test.suite for test in receipt.tests}
    unseen = bool(receipt.skipped_files or job.only)
    for path in sorted(cassettes.project.cassettes.glob("*/")):
        suite = unquote(path.name)
        if suite == SHARED:
            spared = unseen or bool(receipt.spared or staged)
        else:
            spared = suite in receipt.spared or suite in staged or (unseen and suite not in ran)
        if spared or (suite.startswith("_") and suite != SHARED):
            continue
        folder, used = Folder(path, cassettes), set(receipt.used.get(suite, ()))
        for name in folder.names():
            if name not in used and (recording := folder.read(name)):
                # A warm cache hides the use of these, and a fresh machine needs them.
                cached = recording.takes[0].token or is_download(
                    recording.request.method, recording.request.url
                )
                if not cached:
                    yield folder.file(name)
