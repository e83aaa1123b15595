"""A staged rebuild: new recordings that wait beside the gate's until they are accepted."""

import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from harness.baselines import call_counts
from harness.baselines.files import BaselineFiles, baseline_names, read_files
from harness.decide.until_clear import Asking
from harness.errors import DamagedFile, UsageError
from harness.files import write_whole
from harness.intercept.tools.state_requests import without_state
from harness.rewrite.secrets.credentials import NAMES_FOLDER
from harness.settings import SHARED, Project
from harness.store.cassettes import Cassettes
from harness.store.folder import is_loose
from harness.store.format import Stored
from harness.store.key import private_key

_NOTE = "STAGE"


class StageNote(Stored):
    """The file that marks a folder as a stage."""

    harness_stage: Literal[1]
    fresh: bool
    baselines: dict[str, str]  # digests of those that it was made against
    asking: Asking | None = None


def staged_suites(project: Project) -> list[str]:
    """Return the suites that have a stage."""
    return sorted(unquote(path.parent.name) for path in project.cassettes.glob(f"_staged/*/{_NOTE}"))


def read_stage(project: Project, suite: str) -> StageNote | None:
    """Return the note of a suite's stage, or None if it has no stage."""
    path = project.stage(suite) / _NOTE
    try:
        return StageNote.model_validate_json(path.read_bytes()) if path.exists() else None
    except ValueError:
        message = f"{project.shown(path)} is damaged. Restore it, or run: harness rebuild {suite} --discard"
        raise DamagedFile(message) from None


def _baseline_digests(
    project: Project, suite: str, digest: Callable[[BaselineFiles], str] = BaselineFiles.data_digest
) -> dict[str, str]:
    names = [name for name in baseline_names(project) if name.partition(".")[0] == suite]
    return {name: digest(read_files(project, project.baseline(name))) for name in names}


def write_stage(project: Project, suite: str, *, fresh: bool, asking: Asking | None = None) -> None:
    """Start or renew a suite's stage, against today's baselines."""
    stage = StageNote(
        harness_stage=1, fresh=fresh, baselines=_baseline_digests(project, suite), asking=asking
    )
    write_whole(project.stage(suite) / _NOTE, stage.model_dump_json(indent=1, exclude_none=True) + "\n")


def asking_in(project: Project, suites: Iterable[str]) -> dict[str, Asking]:
    """Return how each of these suites' stages is to be decided, where its `rebuild` said."""
    return {suite: stage.asking for suite in suites if (stage := read_stage(project, suite)) and stage.asking}


def check_stage_is_whole(suite: str, stage: StageNote, only: str | None) -> None:
    """Raise `UsageError` if the stage was stopped early: for `only`, where that is a variant."""
    if stage.asking and any(only in (None, suite, variant) for variant in stage.asking.stops):
        raise UsageError(
            f"The rebuild of {suite} stopped once the decision was clear, and a baseline holds every case.\n"
            f"Ask for the rest (nothing is paid for twice):  harness rebuild {suite}\n"
            f"Or drop it:  harness rebuild {suite} --discard"
        )


def check_stage_is_current(project: Project, suite: str, stage: StageNote) -> None:
    """Raise `UsageError` if a baseline has moved since the stage was made."""
    digests = (BaselineFiles.data_digest, BaselineFiles.digest)  # older stages hold the second
    if all(stage.baselines != _baseline_digests(project, suite, digest) for digest in digests):
        raise UsageError(
            f"The rebuild of {suite} was made against another baseline, so what it showed no longer holds.\n"
            f"Compare it with today's (nothing is paid for twice):  harness rebuild {suite}\n"
            f"Or drop it:  harness rebuild {suite} --discard"
        )


def discard(project: Project, suite: str) -> None:
    """Delete a suite's stage, if it has one."""
    stage = project.stage(suite)
    if stage.exists():
        # Renamed first, so that a kill leaves the whole stage or none of it.
        stage.rename(stage.with_name(f".dropped-{secrets.token_hex(4)}"))
    for dropped in stage.parent.glob(".dropped-*"):
        shutil.rmtree(dropped)
    if stage.parent.is_dir() and not any(stage.parent.iterdir()):
        stage.parent.rmdir()


def promotion(
    cassettes: Cassettes, suite: str, *, ran_whole: bool = False
) -> Iterator[tuple[Path | None, Path]]:
    """Yield the moves that put a stage in the gate's place. No source removes the target."""
    project = cassettes.project
    stage = project.stage(suite)
    for source, owner in ((stage, suite), (stage / SHARED, SHARED)):
        target = project.folder(owner)
        staged, gate = cassettes.folder(source, owner), cassettes.folder(target, owner)
        for found in staged:
            for name in gate.older_names(cassettes.key_of(found, owner)):
                if name != found.name:
                    yield None, gate.file(name)
            # A tool's recording that lacks its state would go on answering for any other state.
            if found.recording.private and (bare := without_state(found.request())):
                key = private_key(cassettes.identify(bare, owner).key, found.recording.case or "")
                if older := gate.find(key):
                    yield None, gate.file(older.name)
        for path in sorted(
            [*staged.parts.path.glob("*.json"), *(source / call_counts.FOLDER).glob("*.json")]
        ):
            yield path, target / path.relative_to(source)
        yield from ((staged.file(name), gate.file(name)) for name in staged.names())
    is_fresh = bool((note := read_stage(project, suite)) and note.fresh)
    yield from ((None, path) for path in (_outranking(cassettes, suite) if is_fresh else ()))
    # A loose recording would go on answering what the new ones tell apart. What did not run may need it.
    if ran_whole and is_fresh:
        gate, kept = cassettes.folder(project.folder(suite)), set(cassettes.folder(stage).names())
        yield from ((None, gate.file(name)) for name in gate.names() if is_loose(name) and name not in kept)
    for path in (stage / NAMES_FOLDER).glob("*"):
        yield path, project.cassettes / NAMES_FOLDER / path.name


def _outranking(cassettes: Cassettes, suite: str) -> Iterator[Path]:
    """Yield each variant's own model call that would answer in place of the staged one which all share."""
    project = cassettes.project
    staged, gate = (cassettes.folder(path, suite) for path in (project.stage(suite), project.folder(suite)))
    for found in gate:
        case, is_variants, _ = (found.recording.case or "").rpartition(" in ")
        if is_variants and not found.recording.private and not staged.find(cassettes.key_of(found, suite)):
            asked = cassettes.identify(found.request(), suite)
            if staged.find(private_key(asked.key, case)):
                yield gate.file(found.name)
