"""The file that keeps a case's trace beside its suite's recordings."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from harness.errors import DamagedFile
from harness.files import portable_name
from harness.settings import TRACES, Project
from harness.store import layout
from harness.store.format import Stored, as_written, describe_damage
from harness.traces.model import Trace

FORMAT = 1


class Use(Stored):
    """A request that a traced call or tool has answered. It then answers no other of that route."""

    step: str  # the id of the call or the tool
    route: str  # a digest of the API and the case
    request: str  # a digest of all that it asks, streamed or not
    reply: str  # the digest of its take
    lost: list[str] = Field(default_factory=list)  # what the trace could not be compared in


class KeptTrace(Stored):
    """A trace with its secrets and private text taken out, and what it has answered."""

    harness_trace: Literal[1]
    trace: Trace
    uses: list[Use] = Field(default_factory=list)

    def dump(self) -> str:
        """Return the file's text."""
        return layout.dumps(self.model_dump(exclude_defaults=True))


def traces_folder(project: Project, suite: str) -> Path:
    """Return the folder of a suite's traces."""
    return project.folder(suite) / TRACES


def trace_file(project: Project, suite: str, case: str) -> Path:
    """Return the path that a case's trace has, if it has one."""
    return traces_folder(project, suite) / f"{portable_name(case)}.json"


def has_traces(project: Project) -> bool:
    """Return whether any suite has some."""
    return any(project.cassettes.glob(f"*/{TRACES}/*.json"))


def read_kept(project: Project, path: Path) -> KeptTrace:
    """Return the trace in a file, or raise `DamagedFile`."""
    content = path.read_bytes()
    try:
        written = as_written(content, with_request=False)
        # Not through `model_validate_json`, which we watch for the app's failures.
        return KeptTrace.__pydantic_validator__.validate_json(written)  # type: ignore[no-any-return]
    except ValueError as error:
        damage = describe_damage(content, "harness_trace", FORMAT, error)
        raise DamagedFile(
            f"{project.shown(path)} {damage}. Restore it from git, or delete it and import its trace again."
        ) from None
