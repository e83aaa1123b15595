"""Finding the recordings that nothing uses."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from harness.baselines import call_counts
from harness.baselines.staging import staged_suites
from harness.gate.receipt import Receipt
from harness.proof import unproved
from harness.settings import RUNS, SHARED, TRACES, Project
from harness.store.cassettes import Cassettes
from harness.store.folder import SHORT_NAME, RecordingFile
from harness.wire.downloads import names_model_file

_FUNCTION = re.compile(r"\bdef (\w+)\(")
_MARKER = re.compile(r"""(?<!harness\.)\breplay\(\s*(?:\w+=)?["']([^"']+)""")
_NOT_THE_PROJECTS = ("node_modules", "site-packages", "cassettes", "baselines")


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


def uncollected(project: Project, receipt: Receipt) -> list[str]:
    """Return the folders named for a function or a marker in a file that this run did not collect."""
    folders = {unquote(path.name) for path in project.cassettes.glob("[!_]*/") if not _has_only_runs(path)}
    collected, named = set(receipt.manifest.files), set()
    suites = {suite.card.suite for suite in receipt.suites if not suite.orphan}  # no two have one name
    for path in python_files(project):
        if project.shown(path) not in collected:
            source = path.read_text(encoding="utf-8", errors="replace")
            if "replay" in source or "harness" in source or "test" in path.name:
                named |= set(_FUNCTION.findall(source)) - suites | set(_MARKER.findall(source))
    return sorted(named & folders)


def python_files(project: Project) -> Iterator[Path]:
    """Yield the project's own Python files."""
    for folder, inner, files in os.walk(project.root):
        inner[:] = sorted(
            name for name in inner if not name.startswith(".") and name not in _NOT_THE_PROJECTS
        )
        paths = (Path(folder, name) for name in sorted(files) if name.endswith(".py"))
        yield from filter(Path.is_file, paths)


def _has_only_runs(folder: Path) -> bool:
    """What blocks and commands have recorded is in a folder of its own, which is never pruned."""
    return all(path.name == RUNS for path in folder.iterdir())


def perhaps_cached(cassettes: Cassettes, receipt: Receipt) -> dict[tuple[str, str], str]:
    """Return the owner of each unused recording that a warm cache may have hidden, by folder and name."""
    hidden = dict(_hidden_from_fixtures(cassettes, receipt)) | dict(_hidden_from_cases(cassettes, receipt))
    used = _used(receipt)
    return {recording: owner for recording, owner in hidden.items() if recording not in used}


def _hidden_from_fixtures(cassettes: Cassettes, receipt: Receipt) -> Iterator[tuple[tuple[str, str], str]]:
    """No baseline says what an import or a wide fixture sends, so all that is theirs stays while they do."""
    shared = [found for found in cassettes.store(SHARED) if not _is_kept_for_all(found)]
    ran = {fixture for result in receipt.results for fixture in result.fixtures}
    # A fixture that owns nothing may be one that does, under a new name or in another file.
    may_be_renamed = bool(ran - {found.recording.case for found in shared})
    for found in shared:
        owner = found.recording.case or "imports"
        if owner in ran or may_be_renamed or not owner.startswith("fixture "):
            yield (SHARED, found.name), owner


def _hidden_from_cases(cassettes: Cassettes, receipt: Receipt) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield what a case used for its baseline, if it now makes only some of those calls, and no other."""
    for suite in receipt.suites:
        now = {row.id: set(row.recordings) for row in suite.card.rows}
        owners: dict[str, str] = {}
        for row in suite.baseline.rows if suite.baseline else ():
            if row.id in now and now[row.id] < set(row.recordings):
                owners |= {name.partition(":")[0]: f"{suite.name} {row.id}" for name in row.recordings}
        folder = cassettes.store(suite.card.suite).folders[0]
        for name in folder.names() if owners else ():
            if owner := owners.get(name[:SHORT_NAME]):
                yield (folder.path.name, name), owner


def _used(receipt: Receipt) -> set[tuple[str, str]]:
    return {recording for result in receipt.results for recording in result.used}


def unused(
    cassettes: Cassettes, receipt: Receipt, only: str | None = None, *, is_cold: bool = False
) -> Iterator[Path]:
    """Yield the files that a clean replay did not use. Where a test did not run, nothing goes.

    `is_cold`: the user says that no cache has answered in a call's place.
    """
    used = _used(receipt)
    if not is_cold:
        used.update(perhaps_cached(cassettes, receipt))
    partial = [*partly_run(receipt), *uncollected(cassettes.project, receipt)]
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
        folder, kept = cassettes.folder(path), []
        for found in folder:
            if (path.name, found.name) in used or _is_kept_for_all(found):
                kept.append(folder.file(found.name))
            else:
                yield folder.file(found.name)
        yield from folder.parts.unused(kept)
        notes = sorted((path / unproved.FOLDER).glob("*"))
        yield from (note for note in notes if (path.name, note.name) not in used)
        yield from _traces_of_deleted_cases(path, suite, receipt)
        if not kept and suite not in ran:
            yield from sorted((path / call_counts.FOLDER).glob("*.json"))


def _traces_of_deleted_cases(folder: Path, name: str, receipt: Receipt) -> list[Path]:
    """Those of a suite that is not written yet stay, since an import comes before it."""
    variants = [suite for suite in receipt.manifest.suites if suite.name.partition(".")[0] == name]
    cases = {case for suite in variants for case in suite.cases}
    if not variants:
        return []
    return [path for path in sorted((folder / TRACES).rglob("*.json")) if unquote(path.stem) not in cases]


def _is_kept_for_all(found: RecordingFile) -> bool:
    """A warm cache hides the use of a token exchange or a download, and a fresh machine needs it."""
    if found.recording.case is not None:
        return False
    if found.recording.takes[0].token:
        return True
    request = found.request()
    return names_model_file(request.method, request.url)
