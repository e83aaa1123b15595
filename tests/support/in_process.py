"""A recorder in the test's own process, with its hooks in place and one ledger open."""

import contextlib
import time
from dataclasses import dataclass

from harness.capture.context import CaseContext
from harness.capture.effects import Effects
from harness.capture.hooks import hooked
from harness.capture.recorder import Recorder
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.lookup import Owner
from harness.suites.calling import Caller
from harness.suites.case import Case
from harness.suites.runner import run_case
from harness.suites.suite import ATTRIBUTE, suite


@dataclass
class Run:
    recorder: Recorder
    context: CaseContext | None = None

    @property
    def ledger(self):
        return self.context.ledger

    @contextlib.contextmanager
    def case(self, name="a"):
        store = self.recorder.cassettes.store("demo")
        self.context = CaseContext(
            "the case", store, names=Owner.of(name), effects=Effects(name), halts=False
        )
        with self.recorder.owning(self.context):
            yield self.ledger

    def samples(self, app, *, input="A ticket.", **options):
        """Run one case of a suite whose function is `app`."""

        def demo(case):
            return app(case)

        case = Case("a", input)
        declared = getattr(suite(cases=[case], **options)(demo), ATTRIBUTE)
        return run_case(declared, "demo", case, {}, self.context, Caller(self.recorder))


@contextlib.contextmanager
def hooks_in_place(root, *, live=False):
    recorder = Recorder(Cassettes(Project.at(root)), live=live, run="test", started=time.time(), budget=10)
    with hooked(recorder):
        yield Run(recorder)


@contextlib.contextmanager
def running(root, *, live=False):
    with hooks_in_place(root, live=live) as run, run.case():
        yield run


def record_sample(root, app, **options):
    """Record one case, and give its sample."""
    with running(root, live=True) as run:
        return run.samples(app, **options)[0]
