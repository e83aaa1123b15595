"""A metric's move and its decision, in the words that every report uses."""

import math
from collections.abc import Sequence

from harness.decide.decision import Paired
from harness.gate.comparison import Comparison, MetricChange
from harness.report import display
from harness.suites.results.figures import score_of
from harness.suites.results.scorecard import MetricOptions, Row

DECISION_NOTE = (
    "Better and worse mean that the interval leaves out zero, and same that it lies within the cutoff "
    "or that no case moved. Cases that share a reply count as one."
)
_FEW_MORE_CASES = 50  # are within reach of any suite, as is doubling it


class MetricRow:
    """A metric's figures as text. What does not apply is empty."""

    def __init__(self, metric: MetricChange) -> None:
        self.metric = metric
        self.before = display.value(metric.before, metric.fraction)
        self.after = display.value(metric.after, metric.fraction)
        if metric.decision == "pending":
            self.after = "pending"
        size = metric.options.cutoff
        self.cutoff = f"±{size * 100:g} pts" if metric.fraction else f"±{size:g}"
        self.interval = _interval(metric)
        self.decision = metric.decision or ""
        self.direction = self.decision if self.decision in ("better", "worse") else ""
        self.move = ""
        if metric.paired and (delta := metric.paired.delta) is not None:
            self.move = display.move(delta, metric.fraction) + (" pts" if metric.fraction else "")

    @property
    def verdict(self) -> str:
        """The decision, as a table gives it."""
        metric, paired = self.metric, self.metric.paired
        if self.decision == "same" and paired and paired.could_hide is None and (paired.low or paired.high):
            return f"same, within {self.cutoff}"
        if self.decision == "unclear" and metric.lost:
            return f"unclear: {metric.lost:,} lost"
        return self.decision

    @property
    def has_unclear_fall(self) -> bool:
        """Whether it moved the wrong way by more than its cutoff, though that may be chance."""
        options, paired = self.metric.options, self.metric.paired
        if self.decision != "unclear" or paired is None or paired.delta is None:
            return False
        loss = -paired.delta if options.better == "higher" else paired.delta
        return loss > options.cutoff

    @property
    def to_settle(self) -> str:
        """For an unclear metric, why it is, and how many more cases it needs if those are within reach."""
        metric, paired, needed = self.metric, self.metric.paired, self.metric.needed
        if metric.decision != "unclear" or paired is None:
            return ""
        if metric.lost:
            return f"It has no score now for {display.count(metric.lost, 'case')}, which may have got worse"
        if needed is None:
            return ""
        if needed.draws:
            return (
                f"Its {paired.n:,} cases share replies, so they count as {paired.draws:,}. "
                "Add cases that get replies of their own"
            )
        why = "Too few cases to tell" if paired.low is None else "No detectable difference"
        if needed.cases > max(paired.n, _FEW_MORE_CASES):
            return why
        return f"{why}. About {display.count(needed.cases, 'more case')} may settle it"

    @property
    def why_same(self) -> str:
        """For a metric that is the same, how far that holds."""
        paired = self.metric.paired
        if paired is None or paired.could_hide is None:
            return f"That is within its cutoff of {self.cutoff}"
        evidence = display.count(paired.n, "case")
        if paired.draws < paired.n:
            evidence += f" in {display.count(paired.draws, 'group')}"
        size = _size(paired.could_hide, self.metric.fraction)
        return f"No case moved, but {evidence} could hide a move of up to {size}"


def unmoved_words(paired: Paired, fraction: bool) -> str:
    """Say that no case moved and, on new replies, how large a move that could hide."""
    if paired.could_hide is None:
        return "no case moved"
    return f"no case moved, could hide ±{_size(paired.could_hide, fraction)}"


def unconfirmed_words(metrics: Sequence[str]) -> str:
    """Say why a fall in these metrics neither passes nor counts as worse, and what to do."""
    return (
        f"{display.listed(metrics, 20)} fell, but the cases share too many replies to tell that from "
        "chance. Read the cases that changed, or add cases that get replies of their own."
    )


def _size(move: float, fraction: bool) -> str:
    return display.move(move, fraction).removeprefix("+") + (" pts" if fraction else "")


def decision_words(comparison: Comparison, cases: int) -> str:
    """Return the suite's decision as a sentence or two. `cases` is how many ran."""
    rows = [MetricRow(metric) for metric in comparison.metrics if metric.decision]
    lead = next((row for row in rows if row.metric.name == comparison.lead), None)
    if comparison.loses_coverage:
        lost = max(len(comparison.lost), *(metric.lost for metric in comparison.metrics), 0)
        words = f"worse. It loses the scores of {display.count(lost, 'case')}."
    elif lead is None:
        return ""
    else:
        name = display.one_line(lead.metric.name, 60)
        moved = f"moves {lead.move}" if lead.move else "has no case to compare"
        if lead.decision == "pending":
            moved = "has no scores yet"
        words = f"{lead.decision}. {name} {moved}."
        why = lead.why_same if lead.decision == "same" else lead.to_settle
        if why:
            words += f" {why}."
    if others := [row.metric.name for row in rows if row.decision == "worse" and row is not lead]:
        are_worse = f"{display.listed(others)} {'is' if len(others) == 1 else 'are'} worse"
        words += f" {are_worse} too." if comparison.decision == "worse" else f" But {are_worse}."
    if others := [row.metric.name for row in rows if row.has_unclear_fall and row is not lead]:
        words += f" {display.listed(others)} moved the wrong way, which may be chance."
    if comparison.looks == "stopped":
        words += f" That was clear after {display.count(cases, 'case')}, and the rest were not asked."
    return words


def gain(before: Row | None, after: Row | None, metric: str, options: MetricOptions) -> float:
    """Return how much better a case scores on a metric. Losing the score is worse than any drop."""
    if before is None or after is None or before.case != after.case:
        return 0.0
    old, new = score_of(before, metric), score_of(after, metric)
    if old is None or new is None:
        return (
            -math.inf if old is not None and (after.status == "unscored" or metric in after.failed) else 0.0
        )
    return new - old if options.better == "higher" else old - new


def _interval(metric: MetricChange) -> str:
    paired = metric.paired
    if paired is None:
        return ""
    counted = f"n={paired.n:,}"
    if paired.draws < paired.n:
        counted = f"{paired.n:,} cases in {display.count(paired.draws, 'group')}"
    if paired.could_hide is not None or paired.low == paired.high == 0:
        return f"{unmoved_words(paired, metric.fraction)} ({counted})"
    if paired.low is None or paired.high is None:
        return f"too few {'groups' if paired.draws < paired.n else 'cases'} ({counted})"
    low, high = (display.move(end, metric.fraction) for end in (paired.low, paired.high))
    return f"{low} to {high} ({counted})"
