"""A label, and what ties it to the output that was seen."""

from pydantic import ConfigDict, Field, FiniteFloat

from harness.store.format import Stored
from harness.suites.outputs.plain import digest
from harness.suites.results.scorecard import Row

LabelKey = tuple[str, str, str]  # the case, the metric, and what was seen


class Label(Stored):
    """A score for one output of one case. It holds neither's text, and so none of their secrets."""

    model_config = ConfigDict(strict=True)

    case: str
    metric: str
    score: FiniteFloat
    seen: str = Field(pattern=r"^[0-9a-f]{16}$")  # as `seen_in` gives it
    by: str | None = None  # the person who gave it, if they said
    model: str | None = None  # set when a model gave it, and no person

    @property
    def key(self) -> LabelKey:
        """What a later label must share to replace this one."""
        return self.case, self.metric, self.seen


def has_output(row: Row) -> bool:
    """Return whether the app gave an output to score, even if a metric failed or has not seen it yet."""
    if row.status == "no_verdict":
        return row.output is not None or row.output_digest is not None
    return row.status == "scored" or row.cause == "metric_error"


def seen_in(row: Row) -> str:
    """Return a digest of a case and its output. Files hold it, so it must not change."""
    output = row.output_digest or digest(row.output)
    return digest([row.case, output, row.key_order or "", row.output_extras or ""])
