"""What a case did about a damaged reply, set against what it does with the real one."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from harness.store.format import Stored
from harness.suites.result import CaseResult


class Trial(Stored):
    """One case under one kind of fault."""

    suite: str
    case: str
    kind: str
    outcome: Literal["handled", "loud", "silent", "propagated"]
    damage: list[str]
    clean: Any = None  # the two outputs, kept for a silent or swallowed one
    damaged: Any = None
    noticed: list[str] = []  # the metrics whose score moved
    swallowed: bool = False  # a loud one in which the app raised nothing, and gave another output


def trials_of(results: Sequence[CaseResult]) -> Iterator[Trial]:
    """Yield a trial for each result with a damaged reply, by suite, case and kind."""
    clean = {(result.suite, result.case): result for result in results if result.fault is None}
    for result in sorted(results, key=lambda each: (each.suite or "", each.case or "", each.fault or "")):
        reference = clean.get((result.suite, result.case))
        if not (
            result.suite and result.fault and result.damage and result.row and reference and reference.row
        ):
            continue
        row, before = result.row, reference.row
        trial = Trial(
            suite=result.suite, case=row.id, kind=result.fault, outcome="handled", damage=result.damage
        )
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
                trial.noticed = [
                    name for name, score in row.scores.items() if score != before.scores.get(name)
                ]
        yield trial


def _shown(result: CaseResult) -> object:
    assert result.row is not None
    return result.evidence.output if result.evidence and result.row.output_digest else result.row.output
