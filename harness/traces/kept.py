"""The files that keep a case's trace beside its suite's recordings, and what that trace has answered."""

from pathlib import Path
from typing import Literal, TypeVar

from harness.errors import DamagedFile
from harness.files import portable_name, write_whole
from harness.settings import TRACES, Project
from harness.store import layout
from harness.store.format import Stored, as_written, describe_damage
from harness.traces.model import Trace

FORMAT = 1
USES = "answered"  # the folder, among a suite's traces. A file there has the name of its trace's


class Use(Stored):
    """A request that a traced call or tool has answered."""

    step: str  # the id of the call or the tool
    asked_by: str  # the case, with its variant
    api: str  # a digest
    request: str  # a digest of all that it asks, streamed or not
    reply: str  # the digest of its take
    lost: list[str]  # what the trace could not be compared in

    def conflicts_with(self, other: "Use") -> bool:
        """Return whether one is an edit of the other. A variant on another provider's API is none."""
        is_same_asker = self.asked_by == other.asked_by or self.api == other.api
        return self.step == other.step and is_same_asker and self.request != other.request


class _TraceFile(Stored):
    harness_trace: Literal[1]
    trace: Trace


class _UsesFile(Stored):
    harness_trace: Literal[1]
    uses: list[Use]


_File = TypeVar("_File", _TraceFile, _UsesFile)


def traces_folder(project: Project, suite: str) -> Path:
    """Return the folder of a suite's traces."""
    return project.folder(suite) / TRACES


def trace_file(project: Project, suite: str, case: str) -> Path:
    """Return the path that a case's trace has, if it has one."""
    return traces_folder(project, suite) / f"{portable_name(case)}.json"


def uses_file(trace: Path) -> Path:
    """Return the path of the file that notes what the trace in this one has answered."""
    return trace.parent / USES / trace.name


def has_traces(project: Project) -> bool:
    """Return whether any suite has some."""
    return any(project.cassettes.glob(f"*/{TRACES}/*.json"))


def text_of(trace: Trace) -> str:
    """Return the text of a trace's file. Its secrets must be hidden already."""
    return layout.dumps(_TraceFile(harness_trace=1, trace=trace).model_dump(exclude_defaults=True))


def read_trace(project: Project, path: Path) -> Trace:
    """Return the trace in a file, or raise `DamagedFile`."""
    return _read(project, path, _TraceFile, "delete it and import its trace again").trace


def read_uses(project: Project, trace: Path) -> list[Use]:
    """Return what the trace in a file has answered, or raise `DamagedFile`."""
    if not uses_file(trace).exists():
        return []
    return _read(project, uses_file(trace), _UsesFile, "keep one side of a merge").uses


def write_uses(trace: Path, uses: list[Use]) -> None:
    """Note what the trace in a file has answered, in an order that is not the run's."""
    in_order = sorted(uses, key=lambda use: (use.step, use.asked_by, use.reply))
    write_whole(uses_file(trace), _UsesFile(harness_trace=1, uses=in_order).model_dump_json(indent=1) + "\n")


def _read(project: Project, path: Path, kind: type[_File], other_fix: str) -> _File:
    content = path.read_bytes()
    try:
        written = as_written(content, with_request=False)
        # Not through `model_validate_json`, which we watch for the app's failures.
        return kind.__pydantic_validator__.validate_json(written)  # type: ignore[no-any-return]
    except ValueError as error:
        damage = describe_damage(content, "harness_trace", FORMAT, error)
        raise DamagedFile(f"{project.shown(path)} {damage}. Restore it from git, or {other_fix}.") from None
