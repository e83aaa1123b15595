"""Render the terminal tables of `harness faults` and `harness calls`."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from harness.explain.edits import word_edits
from harness.gate.receipt import Receipt
from harness.proof.compare import differences
from harness.report import display
from harness.report.cases.case_lines import edit_lines
from harness.report.json_output import OUTCOMES, faults_json
from harness.report.terminal import indented, joined, table
from harness.suites.results.trial import Trial

_LEGEND = (
    "handled: the same output.",
    "loud: the case is unscored.",
    "silent: another output, and no error.",
    "propagated: the damage reached a later request.",
    "swallowed: a loud one that only harness noticed, since the app raised nothing.",
)
_MOST_SILENT = 20  # of one kind in one suite


def faults_text(receipt: Receipt) -> str:
    """Return what `harness faults` prints."""
    blocks: list[Iterable[str]] = []
    for suite in faults_json(receipt)["suites"]:
        name = display.one_line(suite["name"])
        rows = [
            [kind, *(str(counts[outcome]) for outcome in OUTCOMES)]
            for kind, counts in suite["faults"].items()
        ]
        if not rows:
            blocks.append([f"{name}: no recorded reply of a model or a tool to damage."])
            continue
        blocks.append(
            [f"{name}: cases by fault and outcome", *indented(table([["fault", *OUTCOMES], *rows]))]
        )
        for kind in suite["faults"]:
            silent = [
                t for t in receipt.trials if (t.suite, t.kind, t.outcome) == (suite["name"], kind, "silent")
            ]
            blocks.append(indented(line for trial in silent[:_MOST_SILENT] for line in _silent(trial)))
            if len(silent) > _MOST_SILENT:
                blocks.append([f"  and {len(silent) - _MOST_SILENT:,} more silent on {kind}, in --json"])
        blocks.append(indented(_swallowed(suite["swallowed"])))
    return joined([*blocks, _LEGEND])


def _swallowed(trials: Sequence[dict[str, Any]]) -> Iterator[str]:
    for kind, times in Counter(trial["kind"] for trial in trials).items():
        first = next(trial for trial in trials if trial["kind"] == kind)
        output = display.one_line(json.dumps(first["damaged"], ensure_ascii=False), 80)
        example = f"{display.one_line(first['case'], 80)} gave {output}"
        yield f"swallowed {kind} in {display.count(times, 'case')}: {example}"


def _silent(trial: Trial) -> Iterator[str]:
    noticed = f"noticed by {display.listed(trial.noticed)}" if trial.noticed else "no metric noticed"
    yield f"silent on {trial.kind}: {display.one_line(trial.case, 80)}, {noticed}"
    yield f"  damage: {display.listed(trial.damage, 2)}"
    for path, clean, damaged in islice(differences(trial.clean, trial.damaged, "output"), 2):
        yield from indented(edit_lines(word_edits(path, clean, damaged)[:2]))


def calls_text(calls: Sequence[dict[str, Any]]) -> str:
    """Return a table of the calls that `calls_json` gave."""
    rows = [["key", "age", "status", "model", "finish", "in", "out", "cost", "trouble", "reply"]]
    for call in calls:
        tools = ", ".join(f"{tool['name']}()" for tool in call["tool_calls"])
        cells = [
            call["key"][:12],
            _age(call["recorded_at"]),
            call["status"],
            call["model"] or call["url"],
            call["finish"],
            call["input_tokens"],
            call["output_tokens"],
            display.money(call["cost"]),
            call["cause"] and f"{call['layer']}: {call['cause']}",
            call["text"] or tools or call["error"],
        ]
        rows.append(["" if cell is None else display.one_line(str(cell), 60) for cell in cells])
    return "\n".join(table(rows))


def _age(recorded_at: str) -> str:
    try:
        age = datetime.now(UTC) - datetime.fromisoformat(recorded_at)
    except (ValueError, TypeError):
        return "unknown"
    if age.days > 0:
        return display.count(age.days, "day")
    return (
        f"{age.seconds // 3600} h"
        if age.days == 0 and age.seconds >= 3600
        else f"{max(0, age.total_seconds()) // 60:.0f} min"
    )
