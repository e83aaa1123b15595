"""The sweep with which a run that records ends, however it ends."""

import time

from harness.files import sweep_drafts, write_whole
from harness.store.cassettes import Cassettes
from harness.store.takes import timestamp
from harness.upkeep.sweep import Sweep, Swept


class LastSweep:
    """Made before the run writes anything, while the project's write lock is held."""

    def __init__(self, cassettes: Cassettes) -> None:
        self._cassettes = cassettes
        # It outlasts a command that is killed, so that the next sweeps that run's files too.
        self._unswept = cassettes.project.scratch("locks").with_name("unswept")
        if not self._unswept.exists():
            write_whole(self._unswept, timestamp(time.time()))

    def run(self) -> Swept:
        """Take every secret that is known by now out of the files."""
        if not self._cassettes.scrubber.secrets.version:
            return Swept()
        started = self._unswept.read_text(encoding="utf-8")
        return Sweep(self._cassettes, self._unswept.stat().st_mtime_ns, started).run()

    def note_done(self) -> None:
        """Note that no process of the run writes any more, so that nothing is left for the next to sweep."""
        sweep_drafts(self._cassettes.project.cassettes)
        self._unswept.unlink()
