"""What a case's calls used, with its judges' part told from the app's."""

import math
from collections.abc import Sequence

from harness.recording.ledger import Entry
from harness.store.folder import SHORT_NAME
from harness.suites.results.scorecard import Row, Usage

_COUNTS = ("calls", "input_tokens", "output_tokens", "uncounted", "unpriced")


def recording_name(entry: Entry) -> str:
    """Return the name by which a row knows the take that answered an entry."""
    return f"{entry.name[:SHORT_NAME]}:{entry.digest}"


def usage_of(entries: Sequence[Entry]) -> Usage:
    """Return what these answered calls used."""
    calls = [entry.call for entry in entries]
    costs = [call.cost for call in calls if call.cost is not None]
    return Usage(
        metrics=sorted({entry.metric for entry in entries if entry.metric and entry.call.provider}),
        calls=len(calls),
        input_tokens=sum(call.input_tokens or 0 for call in calls),
        output_tokens=sum(call.output_tokens or 0 for call in calls),
        uncounted=sum(bool(c.provider) and c.status == 200 and c.input_tokens is None for c in calls),
        cost=round(math.fsum(costs), 9),
        unpriced=len(calls) - len(costs),
        seconds=round(math.fsum(call.seconds or 0 for call in calls), 3),
        recordings=sorted(set(map(recording_name, entries))),
    )


def judge_usage_of(entries: Sequence[Entry]) -> Usage:
    """Return the part of that which metrics made. A recording that the app used as well is the app's."""
    judged = [entry for entry in entries if entry.metric is not None]
    if not judged:
        return Usage()
    usage = usage_of(judged)
    the_apps = {recording_name(entry) for entry in entries if entry.metric is None}
    usage.recordings = [name for name in usage.recordings if name not in the_apps]
    return usage


def apps_part(row: Row) -> Row:
    """Return a row with only the app's usage. One that has only totals is returned as it is."""
    judge = row.judge
    if judge is None or not judge.calls:
        return row
    rest: dict[str, float] = {name: getattr(row, name) - getattr(judge, name) for name in _COUNTS}
    rest["cost"] = max(0.0, round((row.cost or 0.0) - judge.cost, 9))
    rest["seconds"] = max(0.0, round(row.seconds - judge.seconds, 3))
    return row.model_copy(update=rest)
