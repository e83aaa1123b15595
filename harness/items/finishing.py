"""Ends a case or a marked test, once its teardown has run."""

import json

from harness.gate.job import Job
from harness.items.item_proof import ItemProof
from harness.items.running import RunningItem
from harness.recording.problem import Problem
from harness.suites.results.result import CaseResult
from harness.suites.results.scorecard import Row


def finish(running: RunningItem, job: Job, proof: ItemProof) -> CaseResult:
    """Close an item's scope, and return its whole result."""
    ledger, result = running.scope.ledger, running.result
    if running.rehearsal:
        result.planned = running.rehearsal.finish(result)
    if not job.sends:
        _require_recorded_teardown(running)
    passed = result.test is not None and result.test.outcome == "passed"
    raised = result.row.raised is not None if result.row else not passed
    closed = running.scope.close(raised=raised, intended=running.intended if passed else ())
    result.problems, result.used = closed.problems, closed.used
    result.effects_ran_again = closed.effects_ran_again
    if result.test:
        result.test.calls, result.test.repeats = ledger.own_calls, ledger.repeats
        if result.problems:
            result.test.outcome, result.test.message = "failed", result.problems[0].message
    proof.describe(running)
    result.warnings += closed.warnings
    result.problems += closed.outages
    unanswered = [problem for problem in closed.outages if problem.kind == "outage"]
    if passed and unanswered:
        unanswered[-1].message += f"\n{_how_to_expect_an_outage(running)}"
    if job.sends:
        result.problems += proof.await_it(result, has_raised=raised)
    if result.row and ledger.problems and result.row.status != "no_verdict":  # as in a fixture's teardown
        result.row = Row(id=result.row.id, case=result.row.case, tags=result.row.tags, status="no_verdict")
    result.damage = sorted(set(result.damage))
    return result


def _how_to_expect_an_outage(running: RunningItem) -> str:
    """A test that swallows an outage passes too, so only its marker can say that it is meant to meet one."""
    arguments = "outage=True"
    if running.has_named_folder:
        arguments = f"{json.dumps(running.scope.store.suite, ensure_ascii=False)}, {arguments}"
    return (
        "The test passed all the same. If it expects that failure, as at a closed port, mark it so and "
        f"record again:\n  @pytest.mark.replay({arguments})"
    )


def _require_recorded_teardown(running: RunningItem) -> None:
    """A row is made before its case's teardown, so it cannot show a change in that."""
    ledger, effects, row = running.scope.ledger, running.scope.effects, running.result.row
    if row is None or ledger.problems or running.result.fault:
        return
    if (effects.out_of_step and not row.out_of_step) or ledger.repeats > running.repeats:
        message = "A fixture's teardown makes other calls than were recorded. Run `harness record`."
        ledger.note(Problem(kind="miss", message=message))
