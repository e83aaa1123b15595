"""Reads the requests of every suite on disk, so that a rule can be tried on them before it is offered."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.errors import DamagedFile
from harness.store.cassettes import Cassettes
from harness.store.nearest import Leaves, without_headers

_MOST_REQUESTS, _MOST_BYTES = 5000, 30 * 2**20  # a few seconds


class Recorded(NamedTuple):
    """A request on disk."""

    folder: str
    at: str  # when it was first recorded
    leaves: Leaves

    def texts(self) -> list[str]:
        """Return the values that a mask is matched in."""
        return list(without_headers(self.leaves).values())


@dataclass
class Survey:
    """The requests that were read."""

    requests: list[Recorded] = field(default_factory=list)
    is_whole: bool = False  # or there were too many, or one was damaged

    def matched_by(self, mask: str) -> str | None:
        """Return a folder in whose requests the mask matches."""
        search = re.compile(mask).search
        return next((each.folder for each in self.requests if any(map(search, each.texts()))), None)


def survey(cassettes: Cassettes, without: Collection[str] = ()) -> Survey:
    """Return the recorded and the staged requests, apart from those of some suites."""
    project, read, size = cassettes.project, Survey(), 0
    skipped = {project.folder(suite).name for suite in without}
    stages = project.stage("any").parent
    for path in sorted([*project.cassettes.glob("*"), *stages.glob("*")]):
        if path.name in skipped or not path.is_dir():
            continue
        try:
            for found in cassettes.folder(path):
                size += len((request := found.request()).body)
                if size > _MOST_BYTES or len(read.requests) >= _MOST_REQUESTS:
                    return read
                leaves = cassettes.store(path.name).leaves(request)
                read.requests.append(Recorded(path.name, found.recording.takes[0].recorded_at, leaves))
        except DamagedFile:
            return read
    read.is_whole = True
    return read
