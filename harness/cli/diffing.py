"""`harness diff`: comparing scorecards that were stored earlier."""

from pathlib import Path
from typing import Annotated

from harness.cli.options import AsJson, open_cassettes, say, say_json
from harness.cli.parser import Argument
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.report import display, json_output, terminal


def diff(
    root: Path,
    one: Annotated[str, Argument(metavar="A", help="A suite, a git revision, REV:SUITE or a receipt.")],
    other: Annotated[str, Argument(metavar="B", help="Likewise.")],
    as_json: AsJson = False,
) -> None:
    """Compare two stored scorecards. Runs nothing."""
    from harness.gate import stored

    suites, alone = stored.diff(open_cassettes(root).project, one, other)
    job = Job.new()
    receipt = Receipt(id=job.id, command="diff", version="", started=job.started, suites=suites)
    if as_json:
        say_json({"suites": json_output.check_json(receipt)["suites"], "only_in": alone})
    else:
        say(f"Before: {one}. After: {other}.\n\n{terminal.render(receipt, advice=False)}")
        say(
            "".join(
                f"\nOnly in {side}: {display.listed(names, 20)}" for side, names in alone.items() if names
            )
        )
