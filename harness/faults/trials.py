"""What a case did about a damaged reply, set against what it does with the real one."""

from collections.abc import Sequence

from harness.suites.results.result import CaseResult
from harness.suites.results.trial import Trial


def trials_of(results: Sequence[CaseResult]) -> list[Trial]:
    """Return all of a run's trials, by suite, case and kind."""
    clean = {(result.suite, result.case): result for result in results if result.fault is None}
    apart = (trial_of(result, clean.get((result.suite, result.case))) for result in results if result.fault)
    trials = [*filter(None, apart), *(trial for result in results for trial in result.trials)]
    return sorted(trials, key=lambda trial: (trial.suite, trial.case, trial.kind))


def trial_of(result: CaseResult, reference: CaseResult | None) -> Trial | None:
    """Judge a result by the same case's with no fault. None: nothing was damaged, or one did not run."""
    if not (result.suite and result.fault and result.damage and result.row and reference and reference.row):
        return None
    row, before = result.row, reference.row
    trial = Trial(suite=result.suite, case=row.id, kind=result.fault, outcome="handled", damage=result.damage)
    if row.status == "no_verdict" and not row.failed:
        trial.outcome = "propagated"
    elif row.status == "unscored" and row.layer != "scorer":
        trial.outcome = "loud"
        if row.raised is None and not row.has_output_of(before):
            trial.swallowed, trial.clean, trial.damaged = True, _shown(reference), _shown(result)
    elif not row.has_output_of(before):
        # A judge that misses on the changed output is not the app passing the damage on.
        trial.outcome = "silent"
        trial.clean, trial.damaged = _shown(reference), _shown(result)
        if row.status != "no_verdict":
            trial.noticed = [name for name, score in row.scores.items() if score != before.scores.get(name)]
    return trial


def _shown(result: CaseResult) -> object:
    assert result.row is not None
    return result.evidence.output if result.evidence and result.row.output_digest else result.row.output
