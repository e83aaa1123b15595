"""The kept traces of one suite, as a run that records looks them up."""

from functools import lru_cache
from pathlib import Path

from harness.store.cassettes import Store
from harness.traces.hiding import hidden
from harness.traces.kept import Use, read_trace, read_uses, trace_file, traces_folder, write_uses
from harness.traces.model import Trace
from harness.traces.serving.tool_runs import tool_runs

_MOST_HELD = 8


class Library:
    """Finds a case's trace by its id. No case gets a reply from another's."""

    def __init__(self, store: Store) -> None:
        self._suite, self._cassettes, self._project = store.suite, store.cassettes, store.cassettes.project
        self._files = set(traces_folder(self._project, store.suite).glob("*.json"))
        self._held = lru_cache(_MOST_HELD)(self._read)

    def own(self, case: str) -> Path | None:
        """Return the file of a case's trace, if it has one."""
        path = trace_file(self._project, self._suite, case)
        return path if path in self._files else None

    def trace(self, path: Path) -> Trace:
        """Return a file's trace with all its `tool_runs`, and with what has since become a secret hidden."""
        return self._held(path, self._cassettes.scrubber.secrets.version)

    def uses(self, path: Path) -> list[Use]:
        """Return what a trace has answered by now, in any process."""
        return read_uses(self._project, path)

    def claim(self, path: Path, use: Use) -> bool:
        """Note that a step answers a request. Return False if it has answered another.

        The two would differ only where the trace says nothing, so an edit there would get the old reply.
        """
        with self._cassettes.locks.hold(path.stem):
            uses = self.uses(path)
            if any(map(use.conflicts_with, uses)):
                return False
            if use not in uses:
                write_uses(path, [*uses, use])
            return True

    def _read(self, path: Path, _secrets_version: int) -> Trace:
        trace = hidden(read_trace(self._project, path), self._cassettes.scrubber)
        return trace.model_copy(update={"tools": tool_runs(trace)})
