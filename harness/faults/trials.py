"""What a case did about a damaged reply, set against what it does with the real one."""

from collections.abc import Iterator, Sequence

from harness.gate.receipt import Trial
from harness.suites.result import CaseResult


def trials_of(outcomes: Sequence[CaseResult]) -> Iterator[Trial]:
    clean = {(outcome.suite, outcome.case): outcome for outcome in outcomes if outcome.fault is None}
    for outcome in sorted(outcomes, key=lambda each: (each.suite or "", each.case or "", each.fault or "")):
        reference = clean.get((outcome.suite, outcome.case))
        if not (
            outcome.suite and outcome.fault and outcome.damage and outcome.row and reference and reference.row
        ):
            continue
        row, before = outcome.row, reference.row
        trial = Trial(
            suite=outcome.suite, case=row.id, kind=outcome.fault, outcome="handled", damage=outcome.damage
        )
        if row.status == "no_verdict" and not row.failed:
            trial.outcome = "propagated"
        elif row.status == "unscored" and row.layer != "scorer":
            trial.outcome = "loud"
            if row.raised is None and not row.has_output_of(before):
                trial.swallowed, trial.clean, trial.damaged = True, _shown(reference), _shown(outcome)
        elif not row.has_output_of(before):
            # A judge that misses on the changed output is not the app passing the damage on.
            trial.outcome = "silent"
            trial.clean, trial.damaged = _shown(reference), _shown(outcome)
            if row.status != "no_verdict":
                trial.noticed = [
                    name for name, score in row.scores.items() if score != before.scores.get(name)
                ]
        yield trial


def _shown(outcome: CaseResult) -> object:
    assert outcome.row is not None
    return outcome.evidence.output if outcome.evidence and outcome.row.output_digest else outcome.row.output
