"""Reading exports as traces."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness.models import Request
from harness.traces.model import Trace


def read_traces(paths: Sequence[Path], on_request: Callable[[Request], object]) -> Iterator[Trace]:
    """Read all the files, and only then yield their traces, in the order in which they first appear.

    Raises `UsageError`, which names the file and the line, before it yields any. `on_request` is given each
    logged request that has headers or a URL, which may hold credentials.
    """
    raise NotImplementedError
