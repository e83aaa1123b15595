"""The steps with which a scope is closed, in a run that replays and in one that records."""

from functools import partial

from harness.recording.closing.outages import mark_outages
from harness.recording.closing.plain_root import root_warnings
from harness.recording.closing.today import date_warnings
from harness.recording.problem import Problem
from harness.recording.restarts import Restarts
from harness.recording.scope import ClosingStep, Scope, ScopeResult
from harness.recording.unrecorded.model_servers import server_warnings


def after_replay() -> list[ClosingStep]:
    """Return the closing steps of a run that sends nothing."""
    return [partial(_warn_of_servers, is_live=False)]


def after_recording(restarts: Restarts) -> list[ClosingStep]:
    """Return the closing steps of a run that records."""
    return [
        partial(_restart_if_out_of_step, restarts),
        partial(_warn_of_servers, is_live=True),
        _review_takes,
    ]


def require_recorded_calls(scope: Scope, _: ScopeResult) -> None:
    """Note a miss if a replay's effects were out of step, or it sent a request more often than recorded."""
    ledger, effects = scope.ledger, scope.effects
    if effects.has_order and effects.out_of_step and not ledger.problems:
        message = f"The service calls of the {effects.name} do not come as they were recorded."
        ledger.note(Problem(kind="miss", message=message))
    if ledger.repeats:
        message = f"A request is sent more often than it was recorded, by {scope.label}."
        ledger.note(Problem(kind="miss", message=message))


def _warn_of_servers(scope: Scope, result: ScopeResult, *, is_live: bool) -> None:
    result.warnings += server_warnings(scope.ledger, is_live=is_live)


def _restart_if_out_of_step(restarts: Restarts, scope: Scope, _: ScopeResult) -> None:
    if scope.effects.has_order and scope.effects.out_of_step and not scope.ledger.problems:
        scope.ledger.note(restarts.ask([scope.effects]))


def _review_takes(scope: Scope, result: ScopeResult) -> None:
    """Mark the failures to ask again, and warn of what will not replay on another day or machine."""
    ledger = scope.ledger
    # A fixture that starts again is served this pass's takes, and could then no longer clear their marks.
    if scope.effects.is_shared or not ledger.problems:
        result.outages = mark_outages(ledger, raised=result.raised, intended=result.intended)
        result.warnings += date_warnings(ledger, in_suite=scope.is_of_a_suite) + root_warnings(ledger)
