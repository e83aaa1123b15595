"""The scorecard: what a replay did, with nothing in it that varies between two replays."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from harness.errors import Layer
from harness.store.format import Stored
from harness.suites.outputs.plain import as_text

Status = Literal["scored", "unscored", "no_verdict"]
_FIRST_WITH_EXTRAS = 4  # the version of the diagnosis


class Stage(Stored):
    """What one step of the app's pipeline kept and dropped."""

    name: str
    kept: int
    dropped: dict[str, list[str]] = Field(default_factory=dict)  # reason to items


class Usage(Stored):
    """What some calls used. The fields mean what a row's own do."""

    metrics: list[str] = Field(default_factory=list)  # those that made one of its model calls, sorted
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    uncounted: int = 0
    cost: float = 0.0  # of the priced calls
    unpriced: int = 0
    seconds: float = 0.0
    recordings: list[str] = Field(default_factory=list)


class Row(Stored):
    """One case in a scorecard."""

    id: str
    case: str  # a digest of the parsed case
    # The case's parts, which explain an edit and are never compared. With no `input_digest` they are unknown.
    expected: Any = None  # scrubbed, and cut if it is long
    input_digest: str = ""
    extra_digest: str = ""
    tags: list[str] = Field(default_factory=list)
    status: Status
    layer: Layer | None = None
    cause: str | None = None
    raised: str | None = None  # the exception's class
    scores: dict[str, float | None] = Field(
        default_factory=dict
    )  # None: does not apply, or the metric is in `failed` or `pending`
    counts: dict[str, list[float]] = Field(default_factory=dict)  # by metric, for an aggregate such as F1
    failed: list[str] = Field(default_factory=list)  # metrics that raised or gave no finite number
    pending: list[str] = Field(
        default_factory=list
    )  # metrics whose calls have no recording; never in a baseline
    findings: list[str] = Field(default_factory=list)
    output: Any = None  # a list with one item a sample, when there are several
    output_digest: str | None = None  # stands for a large output
    key_order: str | None = ""  # a digest of the order of the output's OrderedDicts; None is unknown
    output_extras: str | None = ""  # a digest of what else it holds, such as a table's order; None is unknown
    # For each credential that the output's placeholders stand for: its variables, or what handed it out.
    output_credentials: list[str] = Field(default_factory=list)
    stages: list[Stage] = Field(default_factory=list)
    write_order: str | None = None  # a digest of the order of its writes, where it made several
    out_of_step: bool = False  # its effects do not come as they were recorded, so their replies may be stale
    calls: int = 0
    effects: int = 0  # those of `calls` that are no model calls
    repeats: int = 0  # those of `calls` that got an earlier reply again, for want of their own
    input_tokens: int = 0
    output_tokens: int = 0
    uncounted: int = 0  # replies that gave no token counts
    peak_prompt_tokens: int = 0
    cost: float | None = 0.0  # USD as priced when recorded; None when no call has a price
    unpriced: int = 0  # calls that are not in `cost`
    seconds: float = 0.0  # recorded latency, summed
    recordings: list[str] = Field(
        default_factory=list
    )  # sorted; each names one take and changes with its reply
    # The part of the above that metrics made. None is unknown: earlier releases kept only the totals.
    judge: Usage | None = None
    rewritten: str = ""  # the baseline's file that it was read from, if a formatter has been over that

    @property
    def covered(self) -> bool:
        """Whether the case counts in any figure. In a suite with no metrics, being scored is enough."""
        applies = not self.scores or any(score is not None for score in self.scores.values())
        return self.status == "scored" and (applies or bool(self.pending))

    @property
    def app_recordings(self) -> list[str]:
        """The recordings without a judge's. Where `judge` is unknown, that is all of them."""
        if self.judge is None:
            return self.recordings
        judged = set(self.judge.recordings)
        return [name for name in self.recordings if name not in judged]

    def has_output_of(self, other: "Row") -> bool:
        """Return whether two rows have the same output."""
        if len({self.key_order, other.key_order} - {None}) > 1:
            return False
        if len({self.output_extras, other.output_extras} - {None}) > 1:
            return False
        # A run knows fewer of them where a recorded reply has the placeholder.
        if len(self.output_credentials) == len(other.output_credentials):
            pairs = zip(self.output_credentials, other.output_credentials, strict=True)
            if any(set(mine.split()).isdisjoint(theirs.split()) for mine, theirs in pairs):
                return False
        # As text, since Python holds True, 1 and 1.0 to be equal.
        return self.output_digest == other.output_digest and as_text(self.output) == as_text(other.output)


class MetricOptions(Stored):
    """A metric's options, as a baseline holds them."""

    better: Literal["higher", "lower"] = "higher"
    cutoff: float = 0.02
    floor: float | None = None
    ceiling: float | None = None
    aggregate: str | None = None  # the function's name; None is the mean


class Figure(Stored):
    """A metric over some cases."""

    value: float | None
    scored: int


class Scorecard(Stored):
    """The rows and figures of one suite or variant."""

    name: str  # `suite` or `suite.variant`
    source: str  # the file that defines the suite, from the project root
    metrics: dict[str, MetricOptions]
    diagnosis: int = 1  # the version that gave the rows their statuses and findings
    checks_replies: bool = False  # the suite has `reply=`
    figures: dict[str, Figure] = Field(default_factory=dict)  # by metric; empty for a run of part of a suite
    by_tag: dict[str, dict[str, Figure]] = Field(default_factory=dict)  # by tag, then metric
    rows: list[Row]  # sorted by id

    @model_validator(mode="after")
    def _mark_what_was_not_kept(self) -> Self:
        if self.diagnosis < _FIRST_WITH_EXTRAS:
            for row in self.rows:
                row.output_extras = row.output_extras or None
        return self

    @property
    def suite(self) -> str:
        return self.name.partition(".")[0]

    @property
    def pending(self) -> list[str]:
        """The metrics that have no figure, since a case that has its verdict still waits for their scores."""
        waiting = {name for row in self.rows if row.status != "no_verdict" for name in row.pending}
        return [name for name in self.metrics if name in waiting]
