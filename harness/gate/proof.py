"""The proof: comparing a run with a replay in reverse order, on another day, under another hash seed."""

import json
from collections.abc import Iterator
from typing import Any

from harness.capture.problem import Problem
from harness.gate.receipt import Receipt
from harness.gate.rows import row_changes
from harness.store.explain import ANOTHERS
from harness.store.explanation import MissGroup
from harness.suites.plain import as_text
from harness.suites.scorecard import Row

_ORDER = (
    "It depends on the order of the cases: run in reverse, it makes other calls. If the app keeps a "
    "reply from one case to the next, clear that cache in a fixture."
)
_MISS = "A request is not the same on a second run."


def prove(first: Receipt, second: Receipt, *, scores: bool) -> None:
    """Add to the first receipt whatever the second run did otherwise."""
    again = {suite.name: suite for suite in second.suites}
    for suite in first.suites:
        if (other := again.get(suite.name)) is None:
            if suite.card.rows:
                suite.problems.append(
                    Problem(kind="unstable", message="A second run did not run this suite.")
                )
            continue
        suite.problems += other.problems
        suite.misses += map(_with_advice, other.misses)
        if other.misses:
            suite.problems.append(Problem(kind="unstable", message=_MISS))
        rows = {row.id: row for row in other.card.rows}
        for row in suite.card.rows:
            if row.id not in rows or rows[row.id].case not in (row.case, ""):
                message = (
                    "The case itself is not the same on a second run. Keep time and chance out of cases."
                )
            else:
                outputs = [
                    run.evidence[row.id].output if row.id in run.evidence else None for run in (suite, other)
                ]
                message = _variation(row, rows[row.id], outputs, scores)
            if message:
                suite.problems.append(Problem(kind="unstable", message=message, case=row.id))
    first.problems += second.problems
    first.misses += map(_with_advice, second.misses)
    troubled = {problem.case for problem in second.problems}
    tests = {test.id: test for test in second.tests}
    for test in first.tests:
        replayed = tests.get(test.id)
        if replayed and replayed.outcome != test.outcome and test.id not in troubled:
            message = (
                f"It {test.outcome}, and on a second run it {replayed.outcome}. {replayed.message}".strip()
            )
            first.problems.append(Problem(kind="unstable", message=message, case=test.id))
    if second.misses:
        first.problems.append(Problem(kind="unstable", message=_MISS))


def _with_advice(group: MissGroup) -> MissGroup:
    """Only here is it known that a request changes by itself, and not by an edit."""
    if group.hint == ANOTHERS:
        return group.model_copy(update={"hint": _ORDER})
    if not group.headers:
        return group
    hint = (
        "A header varies between runs. If it does not change the reply, leave it out of the key, in "
        f"[tool.harness] of pyproject.toml:  ignore_headers = {json.dumps(group.headers)}"
    )
    return group.model_copy(update={"hint": hint})


def _variation(row: Row, again: Row, large: list[Any], scores: bool) -> str:
    if again.status == "no_verdict":
        return ""  # its own problem tells why
    changes = [words for kind, words in row_changes(row, again) if scores or kind != "metrics"]
    if not changes:
        return ""
    if row.status == again.status and (row.recordings, row.calls) != (again.recordings, again.calls):
        return _ORDER
    one, other = large if row.output_digest else (row.output, again.output)
    if row.status == again.status and (found := next(differences(one, other, "output"), None)):
        path, this, that = found
        return (
            f"{path} varies between runs: {this[:80]}, then {that[:80]}. Fix the clock with now=, "
            "sort what comes from a set, or clean the output with normalize=."
        )
    return f"It varies between runs: {'; '.join(changes)}."


def differences(one: Any, other: Any, path: str) -> Iterator[tuple[str, str, str]]:
    """Yield each place where two outputs differ, with both values as JSON."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            if key in one and key in other:
                yield from differences(one[key], other[key], f"{path}.{key}")
            else:
                this, that = (as_text(side[key]) if key in side else "(absent)" for side in (one, other))
                yield f"{path}.{key}", this, that
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other) and _nested(one):
        for index, (left, right) in enumerate(zip(one, other, strict=True)):
            yield from differences(left, right, f"{path}[{index}]")
    elif as_text(one) != as_text(other):
        yield path, as_text(one), as_text(other)


def _nested(items: list[Any]) -> bool:
    return any(isinstance(item, dict | list) for item in items)
