"""A recorder in the test's own process, with its hooks in place and one ledger open."""

import contextlib
import time
from dataclasses import dataclass

from harness.capture.hooks import Patches, hooked
from harness.capture.ledger import Ledger
from harness.capture.recorder import Recorder
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.suites.calling import Caller
from harness.suites.case import Case
from harness.suites.parsers import parser_patches
from harness.suites.sample import run_sample
from harness.suites.suite import ATTRIBUTE, suite


@dataclass
class Run:
    recorder: Recorder
    ledger: Ledger | None = None

    @contextlib.contextmanager
    def case(self):
        self.ledger = Ledger("the case", self.recorder.cassettes.store("demo"), halts=False)
        with self.recorder.ownership.owned_by(self.ledger):
            yield self.ledger


@contextlib.contextmanager
def hooks_in_place(root, *, live=False):
    recorder = Recorder(Cassettes(Project.at(root)), live=live, run="test", started=time.time(), budget=10)
    with hooked(recorder):
        yield Run(recorder)


@contextlib.contextmanager
def running(root, *, live=False):
    with hooks_in_place(root, live=live) as run, run.case():
        yield run


def record_sample(root, app, *, input="A ticket.", **options):
    """Record one case of a suite whose function is `app`, and give its sample."""
    case = Case("a", input)
    declared = getattr(suite(cases=[case], **options)(_named(app)), ATTRIBUTE)
    with running(root, live=True) as run, Patches() as patches:
        patches.set(parser_patches())
        return run_sample(declared, case, {}, run.ledger, Caller(run.recorder), None)


def _named(app):
    def demo(case):
        return app(case)

    return demo
