"""What a suite's results show against its baseline at the base: a fall, or a gate that asks less."""

from collections import defaultdict
from collections.abc import Iterator

from harness.decide.decision import is_collapse, may_be_worse, scale_in
from harness.gate.comparison import MetricChange
from harness.gate.receipt import Base
from harness.objections.options import Declared
from harness.report import display
from harness.report.metric_rows import MetricRow, gain
from harness.suites.origins.parts import edit_words
from harness.suites.results.figures import score_of
from harness.suites.results.scorecard import MetricOptions, Row, Scorecard

_MOST_EDITS = 10
Changed = list[tuple[Row, Row]]


def worse(base: Base, card: Scorecard) -> Iterator[str]:
    """Yield a sentence for each metric that is worse, and one for lost coverage."""
    if not base.comparison.differs:  # whatever has moved, a newer diagnosis alone has moved it
        return
    for metric in base.comparison.metrics:
        if metric.decision == "worse":
            row = MetricRow(metric)
            figures = f"{row.before} to {row.after}, a paired change of {row.move}"
            yield f"{display.one_line(metric.name, 60)} is worse: {figures}."
    # One lost case is enough: it has left the figures, as a removed one has.
    lost = [after.id for before, after in _changed(base, card) if _loses_a_score(before, after)]
    if lost:
        cases = display.count(len(lost), "case")
        yield f"The coverage is worse: {cases} lost a score ({display.listed(lost)})."


def fell(base: Base) -> Iterator[str]:
    """Yield a sentence for each metric that is not shown to be worse, and yet may not pass."""
    for metric in base.comparison.metrics if base.comparison.differs else ():
        is_held = _is_too_large_to_pass(metric, base) or may_be_worse(metric.paired, metric.options)
        if is_held and metric.decision != "worse":
            row, name = MetricRow(metric), display.one_line(metric.name, 60)
            yield f"{name} went from {row.before} to {row.after}. The suite cannot tell that from chance."


def loosened(base: Base, card: Scorecard, declared: Declared) -> Iterator[str]:
    """Yield a sentence for each way in which the suite's cases and metrics ask less than they did."""
    before = base.baseline
    assert before is not None
    present = {row.id for row in card.rows}
    removed = [row.id for row in before.rows if row.id not in present]
    if removed:
        yield f"{display.count(len(removed), 'case')} removed: {display.listed(removed)}."
    yield from _edits(base, card)
    for name, options in before.metrics.items():
        shown = display.one_line(name, 60)
        if name in card.metrics:
            yield from _looser_options(shown, options, card.metrics[name])
        else:
            yield f"The metric {shown} was removed."
    yield from _rescoring(base, card, declared)
    if before.checks_replies and not card.checks_replies:
        yield "reply= was removed, so the model's replies are no longer checked."
    elif before.checks_replies and declared.edited_in("reply"):
        yield f"reply= was edited: {display.listed(declared.edited_in('reply'))}"
    if any(row.calls for row in before.rows) and not any(row.calls for row in card.rows):
        yield "It no longer makes any call, so it gates no model."


def _changed(base: Base, card: Scorecard) -> Changed:
    """Return both rows of each case that is on both sides, and differs."""
    assert base.baseline is not None
    before, after = ({row.id: row for row in side.rows} for side in (base.baseline, card))
    names = (change.id for change in base.comparison.cases)
    return [(before[name], after[name]) for name in names if name in before and name in after]


def _is_too_large_to_pass(metric: MetricChange, base: Base) -> bool:
    """Return whether it collapsed, or fell at all where no fall could have been called worse."""
    move = metric.paired
    if move is None or move.delta is None or base.baseline is None:
        return False
    fall = -move.delta if metric.options.better == "higher" else move.delta
    if fall <= metric.options.cutoff:
        return False
    return move.low is None or is_collapse(move, scale_in(base.baseline.rows, metric.name))


def _loses_a_score(before: Row, after: Row) -> bool:
    if before.status == "scored" and after.status == "unscored":
        return True
    settled = [name for name in after.scores if name not in after.pending]
    return any(score_of(before, name) is not None and score_of(after, name) is None for name in settled)


def _edits(base: Base, card: Scorecard) -> Iterator[str]:
    """An edited case is left out of the paired change, so an edit of any kind can hide its fall."""
    edits = {change.id: change.edit for change in base.comparison.cases}
    cases = defaultdict(list)
    for before, after in _changed(base, card):
        edit = edits[after.id]
        if edit is None or (edit.parts == ["tags"] and before.scores == after.scores):
            continue
        cases[edit_words(edit)].append(after.id)
    for words, names in list(cases.items())[:_MOST_EDITS]:
        yield f"In {display.listed(names)}, {words}."
    others = [name for names in list(cases.values())[_MOST_EDITS:] for name in names]
    if others:
        yield f"{display.count(len(others), 'more case')} edited: {display.listed(others)}."


def _looser_options(name: str, before: MetricOptions, after: MetricOptions) -> Iterator[str]:
    if before.floor is not None and (after.floor is None or after.floor < before.floor):
        yield f"The floor of {name} {_went(before.floor, after.floor, 'lowered')}."
    if before.ceiling is not None and (after.ceiling is None or after.ceiling > before.ceiling):
        yield f"The ceiling of {name} {_went(before.ceiling, after.ceiling, 'raised')}."
    if after.cutoff > before.cutoff:
        yield f"The cutoff of {name} {_went(before.cutoff, after.cutoff, 'raised')}."
    if after.better != before.better:
        yield f"{name} now counts as better when it is {after.better}."
    if after.aggregate != before.aggregate:
        then, now = (options.aggregate or "the mean" for options in (before, after))
        yield f"{name} is added up by {now}, not by {then}."


def _went(before: float, after: float | None, verb: str) -> str:
    if after is None:
        return f"({before:g}) was removed"
    return f"was {verb} from {before:g} to {after:g}"


def _rescoring(base: Base, card: Scorecard, declared: Declared) -> Iterator[str]:
    """Yield how a metric has become kinder, or may have where the results cannot show it."""
    assert base.baseline is not None
    changed = [(before, after) for before, after in _changed(base, card) if before.case == after.case]
    same_outputs = [(before, after) for before, after in changed if before.has_output_of(after)]
    edited = declared.edited_in("metrics") if changed else []
    for metric in base.comparison.metrics:
        name, shown = metric.name, display.one_line(metric.name, 60)
        kinder = [
            after.id
            for before, after in same_outputs
            if gain(before, after, name, metric.options) > 0 and (edited or _did_the_same(before, after))
        ]
        if kinder:
            cases = f"{display.count(len(kinder), 'case')} ({display.listed(kinder)})"
            yield f"{shown} gives the same output a better score in {cases}."
        elif not base.comparison.cases and _has_a_better_figure(metric):
            row = MetricRow(metric)
            yield f"{shown} adds the same scores up to {row.after}, not {row.before}."
    if edited and len(same_outputs) < len(changed):
        yield (
            f"Outputs changed, and so did what scores them: {display.listed(edited)}. "
            "Edit that in a pull request of its own."
        )


def _did_the_same(before: Row, after: Row) -> bool:
    """Return whether only the metric explains another score for the same output.

    It may read the app's calls and stages too, and a judge that is asked the same again has its own noise.
    """
    if before.stages != after.stages or not set(after.app_recordings) <= set(before.recordings):
        return False
    new = set(after.recordings) - set(before.recordings)
    if not new:
        return before.calls == after.calls
    asked_before = {name.partition(":")[0] for name in before.recordings}
    return any(name.partition(":")[0] not in asked_before for name in new)


def _has_a_better_figure(metric: MetricChange) -> bool:
    if metric.before is None or metric.after is None or not metric.options.aggregate:
        return False
    if metric.options.better == "higher":
        return metric.after > metric.before
    return metric.after < metric.before
