"""A recorder in the test's own process, with its hooks in place and one ledger open."""

import contextlib
import time
from dataclasses import dataclass

from harness.capture.hooks import hooked
from harness.capture.ledger import Ledger
from harness.capture.recorder import Recorder
from harness.settings import Project
from harness.tape.store import Library


@dataclass
class Run:
    recorder: Recorder
    ledger: Ledger | None = None

    @contextlib.contextmanager
    def case(self):
        self.ledger = Ledger("the case", self.recorder.library.store("demo"), halts=False)
        with self.recorder.ownership.owned_by(self.ledger):
            yield self.ledger


@contextlib.contextmanager
def hooks_in_place(root, *, live=False):
    recorder = Recorder(Library(Project.at(root)), live=live, run="test", started=time.time(), budget=10)
    with hooked(recorder):
        yield Run(recorder)


@contextlib.contextmanager
def running(root, *, live=False):
    with hooks_in_place(root, live=live) as run, run.case():
        yield run
