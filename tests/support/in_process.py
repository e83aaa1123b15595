"""A recorder in the test's own process, with its hooks in place and one ledger open."""

import contextlib
import sys
import time
from dataclasses import dataclass

import pytest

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
from tests.support.provider import accept_waiting_connections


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


def own_seal():
    """This process's. Nothing undoes it, but with no recorder to hear it, it lets everything go."""
    if sys.platform != "linux":
        pytest.skip("The seal needs Linux")
    from harness.capture.seal.process import seal_here

    if isinstance(seal := seal_here(), str):
        pytest.skip(f"No seal: {seal}")
    return seal


@contextlib.contextmanager
def hooks_in_place(root, *, live=False, sealed=False):
    accept_waiting_connections()
    recorder = Recorder(Cassettes(Project.at(root)), live=live, run="test", started=time.time(), budget=10)
    with hooked(recorder, own_seal() if sealed else None):
        yield Run(recorder)


@contextlib.contextmanager
def running(root, *, live=False, sealed=False):
    with hooks_in_place(root, live=live, sealed=sealed) as run, run.case():
        yield run


def record_sample(root, app, **options):
    """Record one case, and give its sample."""
    with running(root, live=True) as run:
        return run.samples(app, **options)[0]
