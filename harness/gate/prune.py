"""Finding the recordings that nothing uses."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from harness.gate.receipt import Receipt
from harness.gate.staging import staged_suites
from harness.settings import SHARED
from harness.store.cassettes import Cassettes, Folder
from harness.store.downloads import is_download


def is_clean(receipt: Receipt) -> bool:
    """Return whether a replay shows all that is used. A case that broke never reached its later calls."""
    broke = any(suite.comparison.lost or "outputs" in suite.comparison.differs for suite in receipt.suites)
    return not (broke or receipt.all_problems() or any(test.outcome == "failed" for test in receipt.tests))


def partly_run(receipt: Receipt) -> list[str]:
    """Return the folders of the suites and marked tests that did not run in full."""
    passed = {test.id for test in receipt.tests if test.outcome == "passed"}
    whole = {suite.name for suite in receipt.suites if suite.whole}
    folders = {folder for test, folder in receipt.manifest.tests.items() if test not in passed}
    folders |= {suite.name.partition(".")[0] for suite in receipt.manifest.suites if suite.name not in whole}
    folders |= {suite.card.suite for suite in receipt.suites if suite.skipped}
    return sorted(folders)


def unused(cassettes: Cassettes, receipt: Receipt, only: str | None = None) -> Iterator[Path]:
    """Yield the recordings that a clean replay did not use. Where a test did not run, nothing goes."""
    used = {recording for result in receipt.results for recording in result.used}
    partial = partly_run(receipt)
    staged = staged_suites(cassettes.project)
    ran = {suite.card.suite for suite in receipt.suites} | {test.suite for test in receipt.tests}
    unseen = bool(receipt.manifest.skipped_files or only)
    for path in sorted(cassettes.project.cassettes.glob("*/")):
        suite = unquote(path.name)
        if suite == SHARED:
            spared = unseen or bool(partial or staged)
        else:
            spared = suite in partial or suite in staged or (unseen and suite not in ran)
        if spared or (suite.startswith("_") and suite != SHARED):
            continue
        folder = Folder(path, cassettes)
        for name in folder.names():
            if (suite, name) not in used and (recording := folder.read(name)):
                # A warm cache hides the use of these, and a fresh machine needs them.
                cached = recording.takes[0].token or is_download(
                    recording.request.method, recording.request.url
                )
                if not cached:
                    yield folder.file(name)
