"""Changing baselines and promoting stages, all or nothing.

The whole change is written to one file first. If we are killed after that, the next run finishes it.
"""

import contextlib
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from harness.baselines.files import JOURNAL
from harness.baselines.staging import discard
from harness.errors import DamagedFile, HarnessError, UsageError
from harness.files import remove_with_empty_folders, sweep_drafts, write_each, write_whole
from harness.settings import Project
from harness.store.format import Stored


class Journal(Stored):
    """All that one accept changes."""

    files: dict[str, str | None] = {}  # of baselines: the new text by path from the root; None removes it
    baselines: dict[str, str | None] = {}  # likewise by suite, as the first release left them
    moves: list[tuple[str | None, str]] = []  # from the project root; no source removes the target
    stages: list[str] = []


def _path(project: Project) -> Path:
    return project.baselines / JOURNAL


def commit(project: Project, journal: Journal) -> None:
    """Write the journal down, then carry it out."""
    write_whole(_path(project), journal.model_dump_json())
    _finish(project)


def finish_interrupted(project: Project) -> None:
    """Carry out the journal of an accept that was killed, if there is one."""
    if _path(project).exists():
        with writing(project):
            pass


@contextlib.contextmanager
def writing(project: Project, *, may_wait: bool = True) -> Iterator[None]:
    """Hold the project's write lock, and first clear up after a command that was killed.

    A process that the holder may have started must not wait, or each would wait for the other.
    """
    from filelock import FileLock, Timeout

    if os.environ.get("CI") and _path(project).exists():
        raise HarnessError(
            f"No verdict: {project.shown(_path(project))} holds an accept that was cut short, and CI moves "
            "no baseline.\nFinish it locally, then commit baselines/ and cassettes/:  harness check"
        )
    lock = FileLock(project.scratch("locks").parent / "writing.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not may_wait:
            raise UsageError(
                "This process was started by harness, and a harness command is writing to the project. "
                "Record it by itself, once that has finished."
            ) from None
        print("Waiting for another harness command in this project to finish.", file=sys.stderr)
        lock.acquire()
    try:
        _finish(project)
        sweep_drafts(project.cassettes)
        sweep_drafts(project.baselines)
        yield
    finally:
        lock.release()


def _finish(project: Project) -> None:
    path = _path(project)
    if not path.exists():
        return
    try:
        journal = Journal.model_validate_json(path.read_bytes())
        moves = [
            (source and _inside(project, source), _inside(project, target))
            for source, target in journal.moves
        ]
        texts = {project.root / relative: text for relative, text in journal.files.items()}
        _check_are_baselines(project, texts)
        texts |= {project.baseline(name): text for name, text in journal.baselines.items()}
    except ValueError:
        raise DamagedFile(
            f"{project.shown(path)} is damaged. Delete it, and run `harness accept` again."
        ) from None
    try:
        for source, target in moves:
            if not source:
                target.unlink(missing_ok=True)
            elif source.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
        for file in (file for file, text in texts.items() if text is None):
            remove_with_empty_folders(file, project.baselines)
        write_each({file: text for file, text in texts.items() if text is not None})
        for suite in journal.stages:
            discard(project, suite)
        path.unlink()
    except OSError as error:
        raise HarnessError(f"Cannot finish the accept: {error}. The next run will try again.") from None


def _inside(project: Project, relative: str) -> Path:
    """A journal can arrive in a pull request, so it may move nothing but cassettes."""
    path = project.root / relative
    if ".." in path.parts[len(project.root.parts) :] or not path.is_relative_to(project.cassettes):
        raise ValueError(relative)
    return path


def _check_are_baselines(project: Project, paths: Collection[Path]) -> None:
    """Nor may it write anything but JSON under `baselines/`, by way of `..` or of a link."""
    top, folders = project.baselines.resolve(), {path.parent for path in paths}
    inside = all(folder.resolve().is_relative_to(top) for folder in folders)
    if not inside or any(
        path.suffix != ".json" or ".." in path.relative_to(project.root).parts for path in paths
    ):
        raise ValueError("a file is no baseline's")
