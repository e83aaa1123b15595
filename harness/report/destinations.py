"""Keep each run's receipt and send it on. Nothing that fails here changes the verdict."""

import os
import sys
from pathlib import Path

from harness.errors import HarnessError
from harness.gate.receipt import Receipt
from harness.store.cassettes import Cassettes


def publish(receipt: Receipt, cassettes: Cassettes) -> None:
    """File the receipt, and report to GitHub's job summary and to Sentry where they are set up."""
    try:
        receipt.keep(cassettes.project)
        summary = os.environ.get("GITHUB_STEP_SUMMARY")
        if summary and receipt.command in ("check", "pytest", "rebuild"):
            from harness.report import markdown

            with Path(summary).open("a", encoding="utf-8") as file:
                file.write(markdown.render(receipt) + "\n")
    except (HarnessError, OSError) as error:
        print(f"The run's result file or summary was not kept. {error}", file=sys.stderr)
    if dsn := os.environ.get("HARNESS_SENTRY_DSN"):
        from harness.report import sentry

        sentry.send(receipt, dsn, cassettes.scrubber.text)
