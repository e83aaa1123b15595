"""The scorecard: what a replay did, with nothing in it that varies between two replays."""

from typing import Any, Literal

from harness.errors import Layer
from harness.tape.format import Stored

Status = Literal["scored", "unscored", "no_verdict"]


class Stage(Stored):
    name: str
    kept: int
    dropped: dict[str, list[str]] = {}  # reason to items


class Row(Stored):
    id: str
    case: str  # a digest of the parsed case
    tags: list[str] = []
    status: Status
    layer: Layer | None = None
    cause: str | None = None
    raised: str | None = None  # the exception's class
    scores: dict[str, float | None] = {}  # None: does not apply, or the metric is in `failed`
    counts: dict[str, list[float]] = {}
    failed: list[str] = []  # metrics that raised or gave no finite number
    findings: list[str] = []
    output: Any = None  # a list with one item a sample, when there are several
    output_digest: str | None = None  # stands for a large output
    stages: list[Stage] = []
    calls: int = 0
    repeats: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    peak_prompt_tokens: int = 0
    cost: float | None = 0.0  # USD as priced when recorded; None when a price is unknown
    seconds: float = 0.0  # recorded latency, summed
    recordings: list[str] = []  # sorted; each names one take and changes with its reply


class MetricOptions(Stored):
    better: Literal["higher", "lower"] = "higher"
    cutoff: float = 0.02
    floor: float | None = None
    ceiling: float | None = None
    aggregate: str | None = None  # the function's name; None is the mean


class Figure(Stored):
    value: float | None
    scored: int


class Scorecard(Stored):
    name: str  # `suite` or `suite.variant`
    source: str  # the file that defines the suite, from the project root
    metrics: dict[str, MetricOptions]
    figures: dict[str, Figure] = {}  # by metric; empty for a run of part of a suite
    by_tag: dict[str, dict[str, Figure]] = {}  # by tag, then metric
    rows: list[Row]  # sorted by id

    @property
    def suite(self) -> str:
        return self.name.partition(".")[0]
