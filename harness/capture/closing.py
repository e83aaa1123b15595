"""The steps with which a scope is closed, in a run that replays and in one that records."""

from functools import partial

from harness.capture.context import CaseContext, ClosingStep, ScopeResult
from harness.capture.model_servers import server_warnings
from harness.capture.outages import mark_outages
from harness.capture.plain_root import root_warnings
from harness.capture.restarts import Restarts
from harness.capture.today import date_warnings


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


def _warn_of_servers(context: CaseContext, result: ScopeResult, *, is_live: bool) -> None:
    result.warnings += server_warnings(context.ledger, is_live=is_live)


def _restart_if_out_of_step(restarts: Restarts, context: CaseContext, _: ScopeResult) -> None:
    if context.effects.has_order and context.effects.out_of_step and not context.ledger.problems:
        context.ledger.note(restarts.ask([context.effects]))


def _review_takes(context: CaseContext, result: ScopeResult) -> None:
    """Mark the failures to ask again, and warn of what will not replay on another day or machine."""
    ledger = context.ledger
    if not ledger.problems:
        result.outages = mark_outages(ledger, raised=result.raised, intended=result.intended)
        result.warnings += date_warnings(ledger, in_suite=context.is_of_a_suite) + root_warnings(ledger)
