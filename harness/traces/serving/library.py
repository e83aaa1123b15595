"""The kept traces of one suite, as a run that records looks them up."""

from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path

from harness.store.cassettes import Store
from harness.traces.hiding import hidden
from harness.traces.kept import Use, read_trace, read_uses, trace_file, traces_folder, write_uses
from harness.traces.model import Trace
from harness.traces.serving.model_calls import outline_of
from harness.traces.serving.tool_calls import tool_runs

_MOST_HELD = 8


class Library:
    """Finds a case's own trace by its id, and any other by a conversation that it has."""

    def __init__(self, store: Store) -> None:
        self._store, self._cassettes, self._project = store, store.cassettes, store.cassettes.project
        self.files = dict.fromkeys(sorted(traces_folder(self._project, store.suite).glob("*.json")))
        self._held = lru_cache(_MOST_HELD)(self._read)

    def own(self, case: str) -> Path | None:
        """Return the file of a case's trace, if it has one."""
        path = trace_file(self._project, self._store.suite, case)
        return path if path in self.files else None

    def with_outline(self, outline: int) -> list[Path]:
        """Return the files of the traces that may have a conversation."""
        return list(self._by_outline.get(outline, ()))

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
            earlier = (each for each in uses if (each.step, each.route) == (use.step, use.route))
            if any(each.request != use.request for each in earlier):
                return False
            if use not in uses:
                write_uses(path, [*uses, use])
            return True

    def _read(self, path: Path, _secrets_version: int) -> Trace:
        trace = hidden(read_trace(self._project, path), self._cassettes.scrubber)
        return trace.model_copy(update={"tools": tool_runs(trace)})

    @cached_property
    def _by_outline(self) -> dict[int, dict[Path, None]]:
        index: dict[int, dict[Path, None]] = defaultdict(dict)
        for path in self.files:
            for call in read_trace(self._project, path).calls:
                if call.answer:
                    index[outline_of(call.messages, self._store.keying)][path] = None
        return index
