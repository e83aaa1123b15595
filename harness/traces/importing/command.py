"""`harness import TRACES --suite NAME`, from its arguments to what it prints."""

import keyword
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.errors import UsageError
from harness.report import display
from harness.report.terminal import joined
from harness.store.cassettes import Cassettes
from harness.traces.importing import report
from harness.traces.importing.case_file import CaseFile
from harness.traces.importing.choosing import Choice
from harness.traces.importing.run import TraceImport
from harness.traces.importing.suite_source import find_suite, suite_for
from harness.traces.kept import traces_folder


def import_traces(
    cassettes: Cassettes,
    files: Sequence[Path],
    suite: str,
    cases: Path | None,
    choice: Choice,
    *,
    dry_run: bool,
) -> str:
    """Add the chosen traces to a suite, and return what to tell the user."""
    project = cassettes.project
    if not suite.isidentifier() or keyword.iskeyword(suite):
        raise UsageError(f"--suite {suite}: give the name of the suite's function.")
    declared = find_suite(project, suite)
    reads = project.root / declared.cases if declared and declared.cases else None
    path = cases.absolute() if cases else reads or project.root / "fixtures" / f"{suite}.jsonl"
    case_file = CaseFile(path, project.shown(path), declared.input if declared else None)
    result = TraceImport(cassettes, suite, case_file).run(files, choice, dry_run=dry_run)
    if not result.usable:
        raise UsageError(
            "\n".join([*report.what_it_saw(result), "No trace can be a case, so nothing was written."])
        )

    folder = project.shown(traces_folder(project, suite))
    blocks: list[Iterable[str]] = [
        report.what_it_saw(result),
        report.what_it_wrote(result, case_file.shown, folder, dry_run=dry_run),
    ]
    if dry_run or not (result.added or result.already_there):
        return joined(blocks)
    if declared is None:
        text = suite_for(suite, case_file.shown, result.an_input, list(result.tools))
        blocks.append(report.suite_to_write(suite, text))
    elif reads is None or reads.resolve() != path.resolve():
        now = declared.cases or "no file that it names in plain text"
        source = project.shown(declared.source)
        blocks.append([f"The suite in {source} reads {now}. See that it reads {case_file.shown}."])
    command = display.command("record", suite, "--offline")
    blocks.append([f"Run the app on production's replies, with no key:  {command}"])
    return joined(blocks)
