"""Comparing two scorecards: what differs, case by case and metric by metric."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from harness.baselines.rows import (
    DIFFERENCES,
    Change,
    Difference,
    compare_row,
    is_formatters_change,
    recordings_words,
    row_changes,
    unchecked_in,
)
from harness.baselines.upgrade import is_upgrade
from harness.decide.decision import (
    Decision,
    Looks,
    Needed,
    Paired,
    Pairs,
    coverage_in,
    decide,
    lost_by,
    move_in,
    needed_for,
    scores_in,
)
from harness.store.format import Stored
from harness.suites.metric import Aggregate
from harness.suites.origins.parts import CaseEdit, edit_between
from harness.suites.results.figures import score_of
from harness.suites.results.scorecard import MetricOptions, Row, Scorecard


class MetricChange(Stored):
    """One metric, before and after."""

    name: str
    options: MetricOptions
    fraction: bool  # every score lies in 0..1, so it is shown in percent and points
    before: float | None = None
    after: float | None = None  # None also for part of a suite, or a run with no verdict
    scored_before: int | None = None  # None when the metric is new
    scored_after: int | None = None  # None when the metric is gone
    paired: Paired | None = None
    material: bool = False  # the paired delta is past the cutoff: a label, never the verdict
    decision: Decision | None = None  # None when there is nothing to compare
    lost: int = 0  # cases that had this score and have none now, which rules out `better` and `same`
    needed: Needed | None = None  # when it is unclear, and no case is lost
    breach: str | None = None  # a sentence, when it is past its floor or ceiling

    def doubt_good_news(self) -> None:
        """Call it unclear unless it is worse. With no bound on a score, one case not asked could undo all."""
        self.decision = "worse" if self.decision == "worse" else self.decision and "unclear"


class CaseChange(Stored):
    """One case that was added, removed or changed."""

    id: str
    differs: list[Difference]
    words: str  # such as "same recordings: the output changed"
    edit: CaseEdit | None = None  # when the case itself was edited


class Comparison(Stored):
    """How a scorecard differs from an earlier one."""

    differs: list[Difference] = []
    words: str = ""  # such as "Same recordings, cases and metrics: this is your code."
    metrics: list[MetricChange] = []
    cases: list[CaseChange] = []  # the changed ones only, added and removed included
    upgraded: bool = False  # the two were diagnosed by different versions
    newly_seen: list[CaseChange] = []  # what that alone explains: shown, and no part of the verdict
    lost: list[str] = []  # cases that newly lack a score: unscored, or a metric failed
    unchecked: list[str] = []  # what the earlier one does not hold, such as "the order of writes"
    looks: Looks = "once"
    lead: str | None = None  # the metric that decides for the suite: its first, unless one was named
    loses_coverage: bool = False  # more cases lose their scores than chance explains
    may_lose_coverage: bool = False  # so it seems, but they are too few draws to tell

    @property
    def decision(self) -> Decision | None:
        """The suite's: its leading metric's, unless it loses coverage."""
        led = next((metric.decision for metric in self.metrics if metric.name == self.lead), None)
        return "worse" if self.loses_coverage else led


def compare(
    before: Scorecard | None,
    after: Scorecard,
    aggregates: Mapping[str, Aggregate],
    not_run: Collection[str] = (),
    looks: Looks = "once",
) -> Comparison:
    """Return how a scorecard differs from an earlier one.

    `not_run` names cases that exist and were left out of this run. `after` then has no figures.
    """
    old = {row.id: row for row in before.rows} if before else {}
    comparison = Comparison(
        lost=[row.id for row in after.rows if _is_lost(old.get(row.id), row)], looks=looks
    )
    pairs = [(old[row.id], row) for row in after.rows if row.id in old and old[row.id].case == row.case]
    names = [
        *after.metrics,
        *(name for name in (before.metrics if before else ()) if name not in after.metrics),
    ]
    comparison.metrics = [
        _metric_change(name, before, after, pairs, aggregates.get(name), looks) for name in names
    ]
    if before is None:
        return comparison
    comparison.lead = next((metric.name for metric in comparison.metrics if metric.decision), None)
    coverage = coverage_in(pairs, looks, before.rows)
    comparison.loses_coverage, comparison.may_lose_coverage = coverage == "worse", coverage == "unconfirmed"
    comparison.upgraded = is_upgrade(before, after.diagnosis, after.checks_replies)
    comparison.unchecked = sorted({what for pair in pairs for what in unchecked_in(*pair)})
    unknown = before.metrics.keys() - before.figures.keys()
    comparison.unchecked += [f"the figure of {name}" for name in after.figures if name in unknown]
    rescored = False  # by the upgrade alone
    has_pending = bool(after.pending)
    for row in after.rows:
        if (accepted := old.get(row.id)) is None:
            comparison.cases.append(CaseChange(id=row.id, differs=["cases"], words="a new case"))
            continue
        old[row.id], changes = compare_row(
            accepted, row, upgraded=comparison.upgraded, has_pending=has_pending
        )
        if changes:
            comparison.cases.append(_case_change(row, changes))
            comparison.cases[-1].edit = edit_between(accepted, row)
        if comparison.upgraded and (seen := list(row_changes(accepted, old[row.id]))):
            comparison.newly_seen.append(_case_change(old[row.id], seen))
        rescored |= accepted.scores != old[row.id].scores
    present = {row.id for row in after.rows}.union(not_run)
    comparison.cases += [
        CaseChange(id=name, differs=["cases"], words="the case is gone")
        for name in old
        if name not in present
    ]
    found = {difference for change in comparison.cases for difference in change.differs}
    metric_words = list(_metric_words(before, after, comparison.cases, rescored))
    if metric_words:
        found.add("metrics")
    comparison.differs = [difference for difference in DIFFERENCES if difference in found]
    comparison.words = _words(comparison, old, after.rows, metric_words)
    return comparison


def _is_lost(before: Row | None, after: Row) -> bool:
    if after.status == "no_verdict" or (before is not None and before.status == "unscored"):
        return False
    return after.status == "unscored" or not set(after.failed) <= set(before.failed if before else ())


def _case_change(row: Row, changes: Sequence[Change]) -> CaseChange:
    differs = [kind for kind in DIFFERENCES if any(kind == found for found, _ in changes)]
    words = "; ".join(words for _, words in changes)
    same = differs == ["outputs"] and row.recordings and row.status != "no_verdict"
    return CaseChange(id=row.id, differs=differs, words=f"same recordings: {words}" if same else words)


def _metric_words(
    before: Scorecard, after: Scorecard, changes: Sequence[CaseChange], rescored: bool
) -> Iterator[str]:
    for name in sorted(before.metrics.keys() | after.metrics.keys()):
        if name not in before.metrics:
            yield f"the metric {name} is new"
        elif name not in after.metrics:
            yield f"the metric {name} is gone"
        elif before.metrics[name] != after.metrics[name]:
            old, new = vars(before.metrics[name]), vars(after.metrics[name])
            moved = ", ".join(f"{key} from {old[key]} to {new[key]}" for key in old if old[key] != new[key])
            yield f"the metric {name} has other options ({moved})"
        elif unscored := sum(name not in row.scores for row in before.rows):  # after a merge
            yield f"the metric {name} is new to {_cases(unscored)}"
        elif not (changes or rescored) and _other_figures(before, after, name):
            yield f"the metric {name} adds up the same scores differently"
    if number := sum("metrics" in change.differs for change in changes):
        yield f"a metric scores the same output differently in {_cases(number)}"


def _other_figures(before: Scorecard, after: Scorecard, name: str) -> bool:
    old, new = (
        (card.figures.get(name), {tag: figures.get(name) for tag, figures in card.by_tag.items()})
        for card in (before, after)
    )
    return name in before.figures and name in after.figures and old != new


def _words(comparison: Comparison, old: Mapping[str, Row], rows: Sequence[Row], of_metrics: list[str]) -> str:
    if not comparison.differs:
        return "" if any(row.status == "no_verdict" for row in rows) else "Nothing differs."
    if comparison.differs == ["outputs"]:
        if any(row.status == "no_verdict" for row in rows):
            return "Some outputs changed too."
        same = (old[row.id].has_output_of(row) and old[row.id].stages == row.stages for row in rows)
        if comparison.upgraded and all(same):
            return "Same recordings and outputs. The baseline is from another version of the diagnosis."
        differing = {change.id for change in comparison.cases}
        if all(is_formatters_change(old[row.id], row) for row in rows if row.id in differing):
            return "The baseline has been rewritten. Restore it, and have formatters leave baselines/ alone."
        if any(row.pending and old[row.id].has_output_of(row) for row in rows):
            return (
                f"Your code changed {_cases(len(differing))}, and a judge's requests are new "
                "even where the output is the same."
            )
        return "Same recordings, cases and metrics: this is your code."
    parts = []
    if "recordings" in comparison.differs:
        judged = [row for row in rows if row.status != "no_verdict"]
        parts.append(recordings_words([old[row.id] for row in judged if row.id in old], judged))
    present = {row.id for row in rows}
    changed = [change.id for change in comparison.cases if "cases" in change.differs]
    relabelled = sum(change.edit is not None and "label" in change.edit.parts for change in comparison.cases)
    for verb, number in (
        ("added", sum(name not in old for name in changed)),
        ("removed", sum(name not in present for name in changed)),
        ("edited", sum(name in old and name in present for name in changed) - relabelled),
        ("with an edited expected value", relabelled),
    ):
        if number:
            parts.append(f"{_cases(number)} {verb}")
    parts += of_metrics
    outputs = sum("outputs" in change.differs for change in comparison.cases)
    sentence = "; ".join(parts)
    ending = f"Outputs changed in {_cases(outputs)}." if outputs else "No output changed."
    return f"{sentence[0].upper()}{sentence[1:]}. {ending}"


def _cases(number: int) -> str:
    return f"{number:,} case{'' if number == 1 else 's'}"


def _metric_change(
    name: str,
    before: Scorecard | None,
    after: Scorecard,
    pairs: Pairs,
    aggregate: Aggregate | None,
    looks: Looks,
) -> MetricChange:
    cards = [card for card in (before, after) if card and name in card.metrics]
    values = [score for card in cards for row in card.rows if (score := row.scores.get(name)) is not None]
    values += [
        figure.value for card in cards if (figure := card.figures.get(name)) and figure.value is not None
    ]
    options = cards[-1].metrics[name]
    change = MetricChange(name=name, options=options, fraction=all(0 <= value <= 1 for value in values))
    if before and (figure := before.figures.get(name)):
        change.before, change.scored_before = figure.value, figure.scored
    elif before and name in before.metrics:  # a merge left its figure unknown
        change.scored_before = sum(score_of(row, name) is not None for row in before.rows)
    if name not in after.metrics:
        return change
    change.scored_after = sum(score_of(row, name) is not None for row in after.rows)
    if name in after.pending:
        change.decision, change.scored_after = "pending", 0
        return change
    if figure := after.figures.get(name):
        change.after, change.breach = figure.value, _breach(change, figure.value)
    # A custom aggregate is code, which a comparison of two stored scorecards does not have.
    if before and len(cards) == 2 and (figure or looks == "stopped") and (aggregate or not options.aggregate):
        scores = scores_in(pairs, name)
        change.paired = move = move_in(pairs, name, aggregate, looks, before.rows)
        change.material = abs(move.delta or 0) > options.cutoff
        change.lost = lost_by(pairs, name)
        is_untouched = len(pairs) == len(after.rows) and all(old == new for old, new in scores)
        change.decision = decide(
            move, options, lost=change.lost, is_untouched=is_untouched and not move.delta
        )
        if looks == "stopped" and not change.fraction:
            change.doubt_good_news()
        elif change.decision == "unclear" and not change.lost and looks != "stopped":
            change.needed = needed_for(move, options, pairs)
    return change


def _breach(metric: MetricChange, value: float | None) -> str | None:
    name, options = metric.name, metric.options
    if value is None:
        bounded = options.floor is not None or options.ceiling is not None
        return f"{name} has no value, so it cannot be held to its floor or ceiling." if bounded else None
    if options.floor is not None and value < options.floor:
        return _past_limit(metric, value, "below its floor", options.floor)
    if options.ceiling is not None and value > options.ceiling:
        return _past_limit(metric, value, "above its ceiling", options.ceiling)
    return None


def _past_limit(metric: MetricChange, value: float, where: str, limit: float) -> str:
    """Word a breach in the units of the metric's table."""
    if not metric.fraction:
        return f"{metric.name} is {value:.6g}, {where} of {limit:g}."
    could_round_to_limit = abs(value - limit) < 0.001
    shown = f"{value * 100:.6g}%" if could_round_to_limit else f"{value:.1%}"
    return f"{metric.name} is {shown}, {where} of {limit * 100:g}%."
