"""The ports that a suite's recordings were made on. In replay, nothing need listen there."""

import contextlib
import re
import threading
from collections.abc import Iterator

from harness.store.cassettes import Store

# The request's own field, by its depth. A port that is left out counts only on this machine.
_URL = re.compile(rb'\n  "url": "(https?)://(?:[^/"]*:(\d+)|localhost|127\.0\.0\.1|\[::1\])[/?"]')


class RecordedPorts:
    """Reads no more recordings than it takes to answer, and none twice."""

    def __init__(self, store: Store) -> None:
        self._unread, self._ports = _ports_in(store), set[int]()
        self._lock = threading.Lock()

    def has(self, port: int) -> bool:
        """Return whether a request to this port is recorded."""
        with self._lock:
            while port not in self._ports and (found := next(self._unread, None)) is not None:
                self._ports.add(found)
            return port in self._ports


def _ports_in(store: Store) -> Iterator[int]:
    for folder in store.folders:
        for name in folder.names():
            with contextlib.suppress(OSError):  # a damaged file is named when a request needs it
                if url := _URL.search(folder.file(name).read_bytes()):
                    yield int(url[2] or (443 if url[1] == b"https" else 80))
