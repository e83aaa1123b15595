"""A session in the test's own process, with one scope open."""

import contextlib
import sys
from dataclasses import dataclass, replace
from functools import partial

import pytest

from harness.faults.injector import Faults, Injector
from harness.recording.scope import Scope
from harness.session import Session
from harness.settings import Project
from harness.suites.calling import Caller
from harness.suites.case import Case
from harness.suites.runner import run_case
from harness.suites.suite import ATTRIBUTE, suite
from tests.support.provider import accept_waiting_connections


@dataclass
class Run:
    session: Session
    scope: Scope | None = None

    @property
    def recorder(self):
        return self.session.recorder

    @property
    def ledger(self):
        return self.scope.ledger

    @contextlib.contextmanager
    def case(self, name="a"):
        with self.session.scope("demo", name) as self.scope:
            yield self.ledger

    def inject(self, fault, damaged):
        self.recorder.wrap_source(self.scope, partial(Faults, substitute=Injector(fault, 0, damaged).damage))

    def samples(self, app, *, input="A ticket.", **options):
        """Run one case of a suite whose function is `app`."""

        def demo(case):
            return app(case)

        case = Case("a", input)
        declared = getattr(suite(cases=[case], **options)(demo), ATTRIBUTE)
        return run_case(declared, "demo", case, {}, self.scope, Caller(self.recorder))


def own_seal():
    """This process's. Nothing undoes it, but with no recorder to hear it, it lets everything go."""
    if sys.platform != "linux":
        pytest.skip("The seal needs Linux")
    from harness.intercept.seal.process import seal_here

    if isinstance(seal := seal_here(), str):
        pytest.skip(f"No seal: {seal}")
    return seal


@contextlib.contextmanager
def hooks_in_place(root, *, live=False, sealed=False, **added):
    accept_waiting_connections()
    if sealed:
        own_seal()
    project = Project.at(root)
    project = replace(project, settings=project.settings.model_copy(update={"budget": 10}))
    with Session(project, record=live, seal=sealed, **added) as session:
        yield Run(session)


@contextlib.contextmanager
def running(root, *, live=False, sealed=False):
    with hooks_in_place(root, live=live, sealed=sealed) as run, run.case():
        yield run


def record_sample(root, app, **options):
    """Record one case, and give its sample."""
    with running(root, live=True) as run:
        return run.samples(app, **options)[0]
