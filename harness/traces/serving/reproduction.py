"""Saying, after `record`, whether each case that has a trace gave production's output."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from harness.data import map_strings
from harness.explain.edits import word_edits
from harness.gate.receipt import Receipt, SuiteResult
from harness.proof.compare import differences
from harness.providers.values import load
from harness.report import display
from harness.report.cases.case_lines import edit_lines
from harness.report.terminal import indented, joined
from harness.rewrite.secrets.private import REDACTED, without_digests
from harness.store.cassettes import Cassettes
from harness.suites.outputs.plain import TYPE_KEY, plain
from harness.suites.results.scorecard import Row
from harness.traces.hiding import hidden
from harness.traces.kept import Use, read_trace, read_uses, trace_file
from harness.traces.model import Trace
from harness.traces.serving.comparison import as_json
from harness.traces.serving.guesses import GUESSED
from harness.traces.serving.tool_calls import UNTYPED

_MOST_CASES = 50
_MOST_DIFFS = 5
_WIDEST_NOTE = 200  # a case's id, with what was not compared of it


@dataclass
class _Tally:
    """The traced cases of one suite, by what came of them."""

    reproduced: list[str] = field(default_factory=list)
    others: dict[str, list[str]] = field(default_factory=dict)  # the lines that say what came in its place
    unknown: list[str] = field(default_factory=list)
    no_verdict: list[str] = field(default_factory=list)
    lost: set[str] = field(default_factory=set)


def reproduction_report(cassettes: Cassettes, receipt: Receipt) -> str:
    """Return a block of lines for each suite that has traced cases, after a blank one."""
    large = {(result.suite, result.case): result.large_output for result in receipt.results}
    report = joined(_lines(suite.name, _tally(cassettes, suite, large)) for suite in receipt.suites)
    return report and f"\n{report}"


def _tally(cassettes: Cassettes, suite: SuiteResult, large: Mapping[Any, Any]) -> _Tally:
    tally, project = _Tally(), cassettes.project
    for row in suite.card.rows:
        path = trace_file(project, suite.card.suite, row.id)
        if row.status == "no_verdict" and not row.failed:
            tally.no_verdict += [row.id] if path.is_file() else []
        elif path.is_file():
            trace, evidence = read_trace(project, path), suite.evidence.get(row.id)
            output = large.get((suite.name, row.id)) or row.output
            if evidence and evidence.samples > 1 and output:
                output = output[0]
            row = row.model_copy(update={"output": _untyped(output)})
            _add(tally, row, hidden(trace, cassettes.scrubber), read_uses(project, path))
    return tally


def _add(tally: _Tally, row: Row, trace: Trace, all_uses: list[Use]) -> None:
    replies = {name.partition(":")[2] for name in row.recordings}
    uses = [use for use in all_uses if use.reply in replies]
    tally.lost.update(name for use in uses for name in use.lost)
    answered = [call for call in trace.calls if call.answer]
    replayed = {use.step for use in uses} & {call.id for call in answered}
    share = ""
    if len(replayed) < len(answered) or not answered:
        share = f"{len(replayed)} of the trace's {display.count(len(answered), 'reply', 'replies')} replayed"
    production = map_strings(trace.final_output, without_digests)
    if row.raised:
        tally.others[row.id] = [f"{row.id} raised {row.raised}" + (f", with {share}" if share else "")]
    elif production is not None and _is_output(row, production):
        notes = [share] if share else []
        if REDACTED in as_json(production):  # a row does not say which text was redacted
            notes.append("redacted text not compared")
        if replayed:
            tally.reproduced.append(f"{row.id} ({', '.join(notes)})" if notes else row.id)
        else:
            tally.others[row.id] = [f"{row.id} has production's output, but with {share}"]
    elif trace.output is None and not share:
        tally.unknown.append(row.id)
    else:
        lines = [f"{row.id}, with {share}" if share else row.id]
        if production is not None and len(tally.others) < _MOST_DIFFS:
            for place, old, new in islice(differences(production, row.output, "output"), 1):
                lines += indented(edit_lines(word_edits(place, old, new)[:2]))
        tally.others[row.id] = lines


def _untyped(output: Any) -> Any:
    """Return an output without the names of its classes, which no trace has."""
    if isinstance(output, dict):
        return {name: _untyped(value) for name, value in output.items() if name != TYPE_KEY}
    if isinstance(output, list):
        return [_untyped(item) for item in output]
    return output


def _is_output(row: Row, production: Any) -> bool:
    """A trace may hold data as its JSON, a text as the data in it, and any value as Python prints it."""
    forms = [production]
    if isinstance(production, str):
        forms.append(load(production, production))
    output = row.output
    if isinstance(output, str) and not isinstance(production, str):
        output = load(output, output)
    return as_json(output) in (as_json(plain(form)) for form in forms) or str(output) == production


def _lines(suite: str, tally: _Tally) -> Iterator[str]:
    cases = len(tally.reproduced) + len(tally.others) + len(tally.unknown) + len(tally.no_verdict)
    if not cases:
        return
    of_all = f"{len(tally.reproduced):,} of {display.count(cases, 'traced case')}"
    yield f"{display.one_line(suite)}: {of_all} reproduced production's output."
    if tally.reproduced:
        yield f"  Reproduced: {display.listed(tally.reproduced, _MOST_CASES, width=_WIDEST_NOTE)}"
    if tally.others:
        yield "  Not reproduced (- is production's):"
        for lines in islice(tally.others.values(), _MOST_CASES):
            yield from indented(map(display.visible, lines), 4)
        if len(tally.others) > _MOST_CASES:
            yield f"    and {len(tally.others) - _MOST_CASES:,} more"
    if tally.unknown:
        names = display.listed(tally.unknown, _MOST_CASES)
        yield f"  Replayed, but the trace has no output of the app's to compare with: {names}"
    if tally.no_verdict:
        yield f"  Not reproduced, with no verdict: {display.listed(tally.no_verdict, _MOST_CASES)}"
    lost = sorted(tally.lost - GUESSED)  # those were borne out, or the case has no verdict
    if lost:
        yield f"  Not in the traces, and so not compared: {display.listed(lost, 12)}"
    if UNTYPED in tally.lost:
        yield "  A tool's traced result was read as JSON. If it is a text, annotate the tool `-> str`."
