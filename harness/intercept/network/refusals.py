"""Refusing what a child or native code did, and saying what a run with no seal cannot refuse."""

from typing import NoReturn

from harness.errors import CallRefused
from harness.recording.problem import Problem
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope


def not_sealed(reason: str) -> str:
    """Return the line of a run that has no seal."""
    unseen = (
        "Native code, and a child that ignores the proxy variables, can go live unseen. "
        "If a child or its recording needs OPENAI_BASE_URL or the like, set that under env in [tool.harness]."
    )
    return f"This run is not cut off from the network: {reason}. {unseen}"


def refuse_elsewhere(recorder: Recorder, scope: Scope | None, message: str) -> NoReturn:
    """Refuse what a child or native code did. By now its case may have ended."""
    problem = Problem(kind="blocked", message=recorder.cassettes.scrubber.text(message))
    if scope is not None and scope is recorder.scope():
        recorder.refuse(scope, problem)
    recorder.strays.ledger.note(problem)
    raise CallRefused(problem.message)
