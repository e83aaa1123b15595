"""What a command that writes recordings or baselines does with git, and says of it."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

from harness.baselines.files import baseline_names
from harness.baselines.journal import Journal, writing
from harness.cli.options import say
from harness.errors import UsageError
from harness.files import write_whole
from harness.gate.job import Job
from harness.gate.parents.baselines import SETTLE, baseline_name
from harness.gate.parents.compare import users_files_words
from harness.gate.parents.state import Merge
from harness.gate.receipt import Receipt
from harness.jobs.driver import drive
from harness.report import display
from harness.report.written import git_warnings
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.format import has_conflict
from harness.upkeep.settle import settle_cassettes


def say_what_git_ignores(project: Project) -> None:
    """Name each rule that keeps a file out of git which a clone needs."""
    for warning in git_warnings(project):
        say(f"\n{warning}")


@contextlib.contextmanager
def writing_in_merge(project: Project) -> Iterator[Merge]:
    """Hold the project's write lock, with any recordings that a merge left in conflict settled."""
    with writing(project):
        merge = Merge.of(project)
        _settle(merge)
        try:
            yield merge
        finally:
            if merge.sides:
                # `git merge --abort` refuses once a file that the merge brought differs from the index.
                changed = set(merge.changed_by_it("cassettes")) & set(merge.changed_since("cassettes"))
                changed -= Merge.of(project).unmerged.keys()
                merge.mark_resolved(list(filter(merge.is_our_cassette, changed)))


def _settle(merge: Merge) -> None:
    settled = settle_cassettes(merge)
    if settled.paths:
        say(f"Settled {display.count(len(settled.paths), 'conflicted file')} in cassettes/.", err=True)
    if settled.one_sided:
        say(
            f"Both sides recorded {display.count(len(settled.one_sided), 'file')}, and not alike: "
            f"{display.listed(settled.one_sided, 3, width=200)}. Where they differ HEAD's is kept, unless "
            f"you had checked out the other.{_to_take_the_other(merge)}",
            err=True,
        )
    if settled.lacking:
        raise UsageError(
            f"git has no version without conflict markers of {display.listed(settled.lacking, width=200)}. "
            "Remove each with `git rm`, and its request is recorded again."
        )


def _to_take_the_other(merge: Merge) -> str:
    other = merge.sides[-1]
    return f" To take that:  git checkout {other.ref} -- FILE" if other.commit else ""


def refuse_to_send_markers(command: str, cassettes: Cassettes, job: Job, merge: Merge) -> None:
    """Raise `UsageError` if a file of the user's that is still in conflict would go into a request."""
    if not merge.users_files:
        return
    replay = job.model_copy(update={"asking": {}})
    for problem in drive(command, cassettes, replay, "0", needs_baselines=False).all_problems():
        if problem.request and b"<<<<<<< " in problem.request.request().body:
            raise UsageError(
                f"Nothing was sent, since a request has git's conflict markers.\n{users_files_words(merge)}"
            )


def resolve_accepted(merge: Merge, receipt: Receipt, change: Journal) -> None:
    """Put in the index the baselines that an accept has written, so that git can commit or undo them."""
    if not merge.sides:
        return
    not_run = set(baseline_names(merge.project)) - {suite.name for suite in receipt.suites}
    paths = {path for path in merge.baselines if baseline_name(path) not in not_run}
    # New recordings stay out of it: an abort would delete them, and they were paid for.
    replaced = {target for _, target in change.moves} & set(merge.changed_since("cassettes"))
    merge.mark_resolved({*paths, *change.files, *replaced})
    if replaced:
        files = display.count(len(replaced), "recording")
        say(f"Fresh replies have replaced {files}. Aborting the merge would discard them.", err=True)


def resolve_accepted_vcr(root: Path) -> None:
    """Mark the files of `accept --vcr` as resolved, once it has written them anew."""
    merge = Merge.of(Project.at(root))
    if not merge.sides:
        return
    for path in merge.accepted_vcr:
        if has_conflict(merge.on_disk(path)):  # only the first reason, which no accept writes again
            write_whole(root / path, merge.staged_versions(path)[0])
    merge.mark_resolved({*merge.accepted_vcr, *merge.changed_since("baselines/_vcr")})


def last_step(project: Project) -> str:
    """Return what is left to do after an accept."""
    merge = Merge.of(project)
    steps: list[str] = []
    if merge.baselines:
        steps.append(f"Still in conflict: the baseline of {_names(merge.baselines)}. To settle it:  {SETTLE}")
    if merge.accepted_vcr:
        steps.append('baselines/_vcr/ is still in conflict:  harness accept --vcr --reason "..."')
    if merge.sides and not steps:
        steps.append("No file of harness is in conflict. Before you commit:  git add baselines cassettes")
    return "\n".join(steps) or "Commit baselines/ and cassettes/ with your change."


def _names(paths: Collection[str]) -> str:
    return display.listed(sorted(set(map(baseline_name, paths))))
