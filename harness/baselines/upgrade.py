"""Telling what a new version of the diagnosis sees from what the user changed."""

from harness.suites.results.scorecard import Row, Scorecard

_STATUS = ("status", "layer", "cause")
_SCORES = ("scores", "counts", "failed")
_METRIC_ERROR = "metric_error"


def is_upgrade(baseline: Scorecard, diagnosis: int, checks_replies: bool) -> bool:
    """Return whether the version alone can explain another status. A new `reply=` is the user's change."""
    return baseline.diagnosis != diagnosis and baseline.checks_replies == checks_replies


def rediagnosed(before: Row, after: Row) -> Row:
    """Return a baseline's row as today's diagnosis would have written it, if the app did the same."""
    if (before.case, before.raised) != (after.case, after.raised) or not before.has_output_of(after):
        return before
    was_usable, is_usable = (row.cause in (None, _METRIC_ERROR) for row in (before, after))
    # A case that is no longer scored makes none of its judges' calls.
    lost_its_judges = was_usable and not is_usable and set(after.recordings) < set(before.recordings)
    if after.status == "no_verdict" or not (before.recordings == after.recordings or lost_its_judges):
        return before
    taken = ["findings"]
    if not (was_usable and is_usable):
        taken += [*_STATUS, *_SCORES]
    elif _is_read_otherwise(before, after):  # and so metrics such as `used_tools` see other calls
        taken += _SCORES
    elif before.failed != after.failed:
        return before
    if lost_its_judges or (before.failed and after.repeats > before.repeats):  # a judge retries an outage
        taken += ["recordings", "calls", "repeats", "judge"]
    return before.model_copy(update={name: getattr(after, name) for name in taken})


def _is_read_otherwise(before: Row, after: Row) -> bool:
    counted = (before.input_tokens, before.output_tokens) != (after.input_tokens, after.output_tokens)
    return counted or ("empty" in before.findings and "empty" not in after.findings)
