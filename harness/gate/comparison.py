"""The result of comparing two scorecards."""

from typing import Literal

from harness.store.format import Stored
from harness.suites.scorecard import MetricOptions

Difference = Literal["outputs", "recordings", "cases", "metrics"]
DIFFERENCES: tuple[Difference, ...] = ("outputs", "recordings", "cases", "metrics")


class Paired(Stored):
    """Over the cases that are unchanged and scored on both sides. No interval: they are too few."""

    n: int
    delta: float | None
    low: float | None
    high: float | None


class MetricChange(Stored):
    name: str
    options: MetricOptions
    fraction: bool  # every score lies in 0..1, so it is shown in percent and points
    before: float | None = None
    after: float | None = None  # None also for part of a suite, or a run with no verdict
    scored_before: int | None = None  # None when the metric is new
    scored_after: int | None = None  # None when the metric is gone
    paired: Paired | None = None
    material: bool = False  # the paired delta is past the cutoff: a label, never the verdict
    breach: str | None = None  # a sentence, when it is past its floor or ceiling


class CaseChange(Stored):
    id: str
    differs: list[Difference]
    words: str  # such as "same recordings: the output changed"


class Comparison(Stored):
    differs: list[Difference] = []
    words: str = ""  # such as "Same recordings, cases and metrics: this is your code."
    metrics: list[MetricChange] = []
    cases: list[CaseChange] = []  # the changed ones only, added and removed included
    upgraded: bool = False  # the two were diagnosed by different versions
    newly_seen: list[CaseChange] = []  # what that alone explains: shown, and no part of the verdict
    lost: list[str] = []  # cases that newly lack a score: unscored, or a metric failed
