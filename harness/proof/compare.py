"""The proof: comparing a run with a replay in reverse order, on another day, under another hash seed."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from harness.baselines.rows import row_changes
from harness.explain.explanation import MissGroup
from harness.explain.misses import ANOTHERS
from harness.gate.receipt import Receipt
from harness.proof.varying import VARIES, once_a_process
from harness.recording.problem import Problem
from harness.suites.outputs.plain import as_text
from harness.suites.results.evidence import CallNote
from harness.suites.results.result import CaseResult
from harness.suites.results.scorecard import Row

_ORDER = (
    "It depends on the order of the cases: run in reverse, it makes other calls. If the app keeps a "
    "reply from one case to the next, clear that cache in a fixture."
)
_OTHER_CASE = "The case itself is not the same on a second run. Keep time and chance out of cases."
_SKIPPED_SLEEP = (
    "Replay skipped a sleep before a retry or a poll, and no clock moved. If the app goes by the time, as a "
    "loop with a deadline does, stop after a number of attempts, or put this in [tool.harness] of "
    "pyproject.toml:  skip_sleeps = false"
)
_STEADY_OUTPUT = "Fix the clock with now=, sort what comes from a set, or clean the output with normalize=."
_NEEDS_THE_SERVICE = (
    "If the app reads what a service has left in a file or a database, name the function that reads it in "
    "tools=, since replay does not call the service."
)
_REDACTED = (
    "A metric scores some replies otherwise once `redact` has taken text out of them. A baseline holds the "
    "scores of the redacted replies."
)
_MOST_FIELDS = 8


def unmatched(first: Receipt, second: Receipt) -> set[tuple[str, str | None]]:
    """Return the suite and the case of all that the second run did otherwise. Neither receipt changes."""
    suites = [suite.model_copy(update={"problems": [], "misses": []}) for suite in first.suites]
    trial = first.model_copy(update={"suites": suites, "problems": [], "misses": [], "warnings": []})
    _compare(trial, second)
    return trial.places_with_problems() | {result.place for result in second.results if result.varied}


def prove(first: Receipt, second: Receipt) -> None:
    """Add to the first receipt whatever the second run did otherwise."""
    _compare(first, second)
    for misses, problems in [(first.misses, first.problems), *((s.misses, s.problems) for s in first.suites)]:
        if misses:
            problems.append(Problem(kind="unstable", message=VARIES))
    hurried = {result.place for result in second.results if result.has_skipped_sleep}
    if hurried & first.places_with_problems():
        first.problems.append(Problem(kind="unstable", message=_SKIPPED_SLEEP))


def _compare(first: Receipt, second: Receipt) -> None:
    again = {suite.name: suite for suite in second.suites}
    results = [{result.place: result for result in run.results} for run in (first, second)]
    for suite in first.suites:
        if (other := again.get(suite.name)) is None:
            if suite.card.rows:
                suite.problems.append(
                    Problem(kind="unstable", message="A second run did not run this suite.")
                )
            continue
        suite.problems += other.problems
        suite.misses += map(_with_advice, other.misses)
        told = {(problem.case, problem.message) for problem in suite.problems}
        rows = {row.id: row for row in other.card.rows}
        for row in suite.card.rows:
            if row.id not in rows or rows[row.id].case not in (row.case, ""):
                messages = [_OTHER_CASE]
            else:
                both = [run.get((suite.name, row.id), CaseResult()) for run in results]
                calls = [
                    run.evidence[row.id].calls if row.id in run.evidence else [] for run in (suite, other)
                ]
                messages = _variations(row, rows[row.id], both, calls)
                if _is_rescored_by_redaction(row, rows[row.id], both[0]):
                    first.warnings += [] if _REDACTED in first.warnings else [_REDACTED]
            suite.problems += [
                Problem(kind="unstable", message=message, case=row.id)
                for message in messages
                if (row.id, message) not in told
            ]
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


def _with_advice(group: MissGroup) -> MissGroup:
    """Only here is it known that a request changes by itself, and not by an edit."""
    # The proof offers only settings that it has tried, and words each suite's group itself.
    group = group.model_copy(update={"ignore_fields": [], "part_of": None})
    if group.hint == ANOTHERS:
        return group.model_copy(update={"hint": _ORDER})
    if not group.headers:
        return group
    hint = (
        "A header varies between runs. If it does not change the reply, ignore it in "
        f"[tool.harness] of pyproject.toml:  ignore_headers = {json.dumps(group.headers)}"
    )
    return group.model_copy(update={"hint": hint})


def _has_redacted(result: CaseResult) -> bool:
    """Return whether a metric saw, live, the text that `redact` takes out of a reply."""
    return result.outcome is not None and result.outcome.has_redacted and result.outcome.sent_any


def _is_rescored_by_redaction(row: Row, again: Row, result: CaseResult) -> bool:
    return _has_redacted(result) and row.status == again.status and row.scores != again.scores


def _variations(row: Row, again: Row, results: list[CaseResult], calls: list[list[CallNote]]) -> list[str]:
    holds_scores = not _has_redacted(results[0])
    changes = [words for kind, words in row_changes(row, again) if holds_scores or kind != "metrics"]
    if again.status == "no_verdict" or not changes:  # the first has a problem of its own, which tells why
        return []
    messages = []
    if row.status == again.status:
        if (row.recordings, row.calls) != (again.recordings, again.calls):
            messages.append(_other_calls(*calls))
        one, other = results[0].large_output or row.output, results[1].large_output or again.output
        if found := list(differences(one, other, "output")):
            messages.append(f"{_other_fields(found)} {_advice_on_output(results[0])}")
    return messages or [f"It varies between runs: {'; '.join(changes)}."]


def _advice_on_output(result: CaseResult) -> str:
    if result.race:
        return result.race
    has_live_effects = result.outcome is not None and result.outcome.sent_any and result.outcome.has_effects
    return f"{_STEADY_OUTPUT} {_NEEDS_THE_SERVICE}" if has_live_effects else _STEADY_OUTPUT


def _other_fields(found: Sequence[tuple[str, str, str]]) -> str:
    path, this, that = found[0]
    fields = list(dict.fromkeys(re.sub(r"\[\d+\]", "[]", each[0]) for each in found))
    more = ", and more" if len(fields) > _MOST_FIELDS else ""
    also = f" All that vary: {', '.join(fields[:_MOST_FIELDS])}{more}." if len(found) > 1 else ""
    return f"{path} varies between runs: {this[:80]}, then {that[:80]}.{also}"


def _other_calls(one: Sequence[CallNote], other: Sequence[CallNote]) -> str:
    """Name the first call that only one of the runs made."""
    ones, others = (Counter(note.key for note in notes) for notes in (one, other))
    odd = next((note for note in (*one, *other) if ones[note.key] != others[note.key]), None)
    if odd and not odd.provider and not (ones[odd.key] and others[odd.key]):
        return once_a_process(odd.method, odd.url)
    return f"{_ORDER} The first such call: {odd.method} {odd.url}" if odd else _ORDER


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
