"""The kept traces of one suite, as a run that records looks them up."""

from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path

from harness.files import write_whole
from harness.store.cassettes import Store
from harness.traces.hiding import hidden
from harness.traces.kept import KeptTrace, Use, read_kept, trace_file, traces_folder
from harness.traces.model import Trace
from harness.traces.serving.model_calls import outline_of

_MOST_HELD = 32


class Library:
    """Finds a case's own trace by its id, and any other by a conversation that it has."""

    def __init__(self, store: Store) -> None:
        self._store, self._cassettes, self._project = store, store.cassettes, store.cassettes.project
        paths = traces_folder(self._project, store.suite).glob("*.json")
        self.files = dict.fromkeys(sorted(paths))
        self._held = lru_cache(_MOST_HELD)(self._read)

    def own(self, case: str) -> Path | None:
        """Return the file of a case's trace, if it has one."""
        path = trace_file(self._project, self._store.suite, case)
        return path if path in self.files else None

    def with_outline(self, outline: int) -> list[Path]:
        """Return the files of the traces that may have a conversation."""
        return list(self._by_outline.get(outline, ()))

    def trace(self, path: Path) -> Trace:
        """Return a file's trace, with whatever has become a secret or private since its import hidden."""
        return self._held(path, self._cassettes.scrubber.secrets.version)

    def uses(self, path: Path) -> list[Use]:
        """Return what a trace has answered by now, in any process."""
        return self._kept(path).uses

    def add_use(self, path: Path, use: Use) -> bool:
        """Note that a step answers a request. Return False if another worker has given it to another."""
        with self._cassettes.locks.hold(path.stem):
            kept = self._kept(path)
            if is_spent(kept.uses, use.step, use.route, use.request):
                return False
            if use not in kept.uses:
                kept.uses.append(use)
                kept.uses.sort(key=lambda each: (each.step, each.route, each.reply))
                write_whole(path, kept.dump())
            return True

    def _kept(self, path: Path) -> KeptTrace:
        return read_kept(self._project, path)

    def _read(self, path: Path, _secrets_version: int) -> Trace:
        return hidden(self._kept(path).trace, self._cassettes.scrubber)

    @cached_property
    def _by_outline(self) -> dict[int, dict[Path, None]]:
        index: dict[int, dict[Path, None]] = defaultdict(dict)
        for path in self.files:
            for call in self._kept(path).trace.calls:
                if call.answer:
                    index[outline_of(call.messages, self._store.keying)][path] = None
        return index


def is_spent(uses: list[Use], step: str, route: str, request: str) -> bool:
    """Return whether a step has answered another request than this one.

    The two differ only where the trace says nothing, so an edit there would get the old reply.
    """
    return any((use.step, use.route) == (step, route) and use.request != request for use in uses)
