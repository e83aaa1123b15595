"""The commands for tests that use vcrpy: audit, and accept --vcr."""

import dataclasses
import sys
from argparse import ArgumentTypeError
from pathlib import Path
from typing import Annotated

from harness.audit.driver import Run, run_audit
from harness.audit.report import layout
from harness.audit.report.summary import Summary, summarise
from harness.cli.options import AsJson, Workers, file_path, say, say_json
from harness.cli.parser import Argument, Option
from harness.errors import UsageError
from harness.files import write_whole
from harness.report import display
from harness.settings import Project
from replay_harness_roots import VCR_BASELINE

_STDOUT = Path("-")


def _markdown_path(text: str) -> Path:
    if Path(text.partition("::")[0]).suffix in (".py", ".yaml", ".yml", ".json"):
        raise ArgumentTypeError(
            f"it would overwrite {text}. Name a .md file, and put any tests before --markdown"
        )
    return file_path(text)


def audit(
    root: Path,
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH", help="Tests, as for pytest. Default: all.")
    ] = None,
    workers: Workers = None,
    as_json: AsJson = False,
    markdown: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            convert=_markdown_path,
            alone=_STDOUT,
            help="Write Markdown. With no file, print it.",
        ),
    ] = None,
) -> None:
    """Run the tests that use vcrpy, offline and unchanged, and show those that send another request."""
    if as_json and markdown == _STDOUT:
        raise UsageError("--json prints nothing else, so give --markdown a file.")
    _, summary = _audited(Project.at(root), paths or [], workers)
    if markdown == _STDOUT:
        say(layout.as_markdown(summary).rstrip())
    elif as_json:
        say_json(dataclasses.asdict(summary))
    else:
        say(layout.for_terminal(summary))
    if markdown and markdown != _STDOUT:
        write_whole(markdown, layout.as_markdown(summary))
    sys.exit(summary.exit_code)


def accept_vcr(root: Path, reason: str, paths: list[str], workers: str | None) -> None:
    """Accept the requests that the tests at these paths send today, and so turn the gate on."""
    from harness.audit.accepting import files_for
    from harness.baselines import journal
    from harness.cli.committing import say_what_git_ignores

    project = Project.at(root)
    run, summary = _audited(project, paths, workers, finds_dates=True)
    if run.unfinished or not summary.tests:
        say(layout.for_terminal(summary))
        say("\nNot accepted: pytest did not run all the tests.")
        sys.exit(3)
    is_whole = not paths and Path.cwd() == root
    with journal.writing(project):
        files = files_for(project, run, reason, is_whole=is_whole)
        journal.commit(project, journal.Journal(files={project.shown(p): text for p, text in files.items()}))
    say(layout.newly_accepted(summary))
    say_what_git_ignores(project)
    if not files:
        say("\nThere is nothing to accept.")
        return
    say(f"\nAccepted. Commit {VCR_BASELINE}/, where {display.count(len(files), 'file')} changed.")
    if not summary.is_gated:
        say("pytest now fails a vcrpy test whose request is neither its cassette's nor an accepted one.")
    if not summary.is_gated and not is_whole:
        say("That holds for the project's other tests too. To accept theirs, give no path, in its root.")


def _audited(
    project: Project, paths: list[str], workers: str | None, *, finds_dates: bool = False
) -> tuple[Run, Summary]:
    run = run_audit(project.root, paths, workers, folder=Path.cwd(), finds_dates=finds_dates)
    summary = summarise(project, run, paths)
    if not (summary.tests or summary.not_audited):
        raise UsageError(
            f"pytest ran {display.count(len(run.tests), 'test')}, and none opened a vcrpy cassette. Run this "
            "where you run pytest, in the environment that has its plugins, or name the tests' paths."
        )
    return run, summary
