"""Turn a suite's cases into the data that the page's script draws on demand.

Values are formatted here, since JavaScript would round a long integer and reorder an object's keys.
Empty fields are left out.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from harness.gate.comparison import CaseChange, MetricChange
from harness.report import display
from harness.report.cases.case_changes import ONLY_A_DIGEST, drop_changes, drops, value_text, with_outputs
from harness.report.cases.turns import earlier_note
from harness.report.html.calls import CallData, filled
from harness.report.judges.usage import case_usage
from harness.report.notes.edited_cases import after_relabelling
from harness.report.summary import SuiteSummary
from harness.suites.results.evidence import Evidence
from harness.suites.results.scorecard import Row
from harness.suites.results.usage import apps_part
from harness.textdiff import highlight


def wrong_way(metric: MetricChange) -> str:
    """Return what a case's score did if it moved the wrong way. "Worse" is kept for a decision."""
    return "fell" if metric.options.better == "higher" else "rose"


def moved_wrong_way(suite: SuiteSummary, metric: MetricChange) -> list[str]:
    """Return those cases. One that lost its score did not move, and is told as lost coverage."""
    cases = (case.after for case in suite.worse_on(metric))
    return [row.id for row in cases if row and row.scores.get(metric.name) is not None]


def relabelled(suite: SuiteSummary) -> list[CaseChange]:
    """Return the changes to cases whose expected values were edited."""
    changes = {change.id: change for change in [*suite.result.comparison.cases, *suite.comparison.cases]}
    return [change for change in changes.values() if change.edit and "label" in change.edit.parts]


def disagreements(variants: Sequence[SuiteSummary]) -> list[str]:
    """Return the cases whose status or scores are not the same in all of these variants."""
    outcomes = defaultdict(set)
    for suite in variants:
        for row in suite.rows:
            outcomes[row.id].add((row.status, frozenset(row.scores.items())))
    return [case for case, found in outcomes.items() if len(found) > 1]


def suite_data(suite: SuiteSummary, disputed: Sequence[str] = ()) -> dict[str, Any]:
    """Return the suite's cases, those that most need a look first. Its variants disagree on `disputed`."""
    result = suite.result
    old = {row.id: row for row in suite.baseline.rows} if suite.baseline else {}
    new = {row.id: row for row in suite.rows}
    changes = {change.id: change for change in [*result.comparison.cases, *suite.comparison.cases]}
    changed = dict.fromkeys(case.change.id for case in [*suite.changed, *suite.changed_from_committed])
    metrics = [metric for metric in suite.comparison.metrics if metric.name in result.card.metrics]
    groups = {
        "changed": [*changed],
        "only recorded anew": sorted(changes.keys() - changed),
        "lost": suite.lost,
        "expected value edited": [change.id for change in relabelled(suite)],
        "variants disagree": [*disputed],
    }
    for metric in metrics:
        groups[f"{metric.name} {wrong_way(metric)}"] = moved_wrong_way(suite, metric)
    groups_of = defaultdict(list)
    for name, members in groups.items():
        for case in members:
            groups_of[case].append(name)
    ranks = _ranks(suite, metrics)
    calls, skipped = CallData(result.pieces), set(result.skipped)

    def is_calm(case: str) -> bool:
        row = new.get(case)
        return row is None or (row.status == "scored" and not (row.findings or row.failed))

    cases = []
    for name in changed | dict.fromkeys(sorted(sorted(new.keys() | changes.keys()), key=is_calm)):
        row, evidence = new.get(name), result.evidence.get(name) or Evidence()
        data: dict[str, Any] = {"id": name, "groups": groups_of[name]}
        data["ranks"] = [rank.get(name) for rank in ranks]
        data |= _case(row, evidence, metrics) | calls.of_case(evidence) if row else {"state": "removed"}
        if name in changes:
            data |= _change(old.get(name), row, changes[name], evidence, metrics)
        cases.append(filled(data | ({"state": "skipped"} if name in skipped else {})))
    names = [metric.name for metric in metrics]
    data = {"name": suite.name, "family": result.card.suite, "metrics": names, "cases": cases}
    accept = display.command("accept", result.card.suite, "--reason", "...")
    data["afterRelabelling"] = [after_relabelling(result), accept]
    return {name: _visible(value) for name, value in (data | calls.shared()).items()}


def _ranks(suite: SuiteSummary, metrics: list[MetricChange]) -> list[dict[str, int]]:
    """For each metric, each case's place: those that moved the wrong way, and then by score."""
    ranks = []
    for metric in metrics:
        sign = 1 if metric.options.better == "higher" else -1
        scores = {row.id: row.scores.get(metric.name) for row in suite.rows}
        keys = {case: sys.float_info.max if score is None else sign * score for case, score in scores.items()}
        order = [case.change.id for case in suite.worse_on(metric)] + sorted(keys, key=keys.__getitem__)
        ranks.append({case: place for place, case in enumerate(dict.fromkeys(order))})
    return ranks


def _case(row: Row, evidence: Evidence, metrics: list[MetricChange]) -> dict[str, Any]:
    return {
        "state": display.state(row),
        "status": row.status,
        "layer": row.layer,
        "tags": row.tags,
        "scores": _scores(row, metrics),
        "findings": row.findings,
        "failed": row.failed,
        "usage": case_usage(row),
        "tokens": display.tokens([apps_part(row)]),
        "samples": evidence.samples if evidence.samples > 1 else None,
        "input": None if evidence.input is None else value_text(evidence.input),
        "expected": None if evidence.expected is None else value_text(evidence.expected),
        "place": evidence.place,
        "mayBeMislabelled": row.status == "scored" and evidence.expected not in (None, row.output),
        "output": _output(row, evidence.output),
        "reason": evidence.reason,
        "failedText": evidence.failed_text,
        "traceback": evidence.traceback,
        "notes": [(note.name, note.evidence, note.call) for note in evidence.findings],
        "reasons": [*evidence.metric_notes.items()],
        "stages": [
            (
                stage.name,
                display.mean(stage.kept, evidence.samples),
                [*drops(stage, evidence.samples).items()],
                evidence.kept.get(stage.name, []),
            )
            for stage in row.stages
        ],
    }


def _change(
    old: Row | None, row: Row | None, change: CaseChange, evidence: Evidence, metrics: list[MetricChange]
) -> dict[str, Any]:
    data: dict[str, Any] = {"change": change.words, "callsNote": earlier_note(evidence)}
    if change.edit and "label" in change.edit.parts:
        labels = change.edit.old_label, change.edit.new_label
        is_quoted = type(labels[0]) is not type(labels[1])
        data["labels"] = highlight(*(value_text(label, quoted=is_quoted) for label in labels))
    if old is None:
        return data
    data["before"] = {
        "state": display.state(old),
        "scores": _scores(old, metrics),
        "findings": old.findings,
        "usage": case_usage(old, row),
    }
    if row is None:
        return data | {"difference": highlight(_output(old, None), "")}
    if row.status != "no_verdict":
        data["drops"] = list(drop_changes(old, row, evidence.samples))
        if old.recordings == row.recordings:
            data["callsNote"] = "The baseline has the same requests and replies."
        elif evidence.earlier is None:
            data["callsNote"] = "For the baseline's calls, run `harness report` without --receipt."
    if old.has_output_of(row):
        return data
    if (whole := with_outputs(old, row, evidence)) is None:
        return data | {"outputNote": ONLY_A_DIGEST}
    # Quotes tell 4 from "4".
    quoted = all(side.status == "scored" for side in whole) and len({type(side.output) for side in whole}) > 1
    return data | {"output": None, "difference": highlight(*(_output(side, None, quoted) for side in whole))}


def _scores(row: Row, metrics: list[MetricChange]) -> list[str]:
    words = dict.fromkeys(row.failed, "failed") | dict.fromkeys(row.pending, "pending")
    return [words.get(m.name) or display.value(row.scores.get(m.name), False) for m in metrics]


def _output(row: Row, whole: Any, quoted: bool = False) -> str:
    if row.output_digest:
        return (
            f"(a large output, kept as the digest {row.output_digest})"
            if whole is None
            else value_text(whole)
        )
    return "" if row.output is None and row.status != "scored" else value_text(row.output, quoted=quoted)


def _visible(value: Any) -> Any:
    if isinstance(value, str):
        return display.visible(value)
    if isinstance(value, dict):
        return {name: _visible(item) for name, item in value.items()}
    return [_visible(item) for item in value] if isinstance(value, list | tuple) else value
