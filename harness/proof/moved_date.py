"""Tells what the proof's date has changed: a date, which will change by itself, or something else.

Only Python's clock moves. So anything else may come of setting it against a database's or a server's, and
would be the same on any real day. A mask for that would hide real changes.
"""

from typing import Any

from harness.gate.receipt import Receipt
from harness.host.clock import PROOF_SHIFT
from harness.rewrite.ids.volatile import with_dates_of
from harness.store.cassettes import Cassettes
from harness.store.format import StoredRequest
from harness.suites.outputs.plain import as_text, digest
from harness.suites.results.result import CaseResult
from harness.suites.results.sent import Varied


def carry_dates(cassettes: Cassettes, later: Receipt, today: Receipt) -> None:
    """Put into today's replay the dates, and nothing else, that a later day's replay sent and returned."""
    results = {result.place: result for result in today.results}
    later_rows = {(suite.name, row.id): row for suite in later.suites for row in suite.card.rows}
    rows = {(suite.name, row.id): row for suite in today.suites for row in suite.card.rows}
    for moved in later.results:
        result = results.get(moved.place)
        if result is None:
            continue
        _carry_into_requests(cassettes, moved, result)
        place = moved.suite or "", moved.case or ""
        if place not in rows or place not in later_rows:
            continue
        row = rows[place]
        output = result.large_output or row.output
        dated = _with_dates(output, moved.large_output or later_rows[place].output)
        if as_text(dated) == as_text(output):
            continue
        if row.output_digest:
            result.large_output, row.output_digest = dated, digest(dated)
        else:
            row.output = dated


def clock_warning(names: str) -> str:
    """Return the warning for the cases that only the date changed, where what changed is no date."""
    return (
        f"Not the same when Python's clock is {PROOF_SHIFT.days} days ahead, and the same today: {names}.\n"
        "If the app sets that clock against another, such as a database's, a file's or a server's, "
        "nothing is wrong. If it acts on the date, it will change by itself one day: give the suite now=."
    )


def _carry_into_requests(cassettes: Cassettes, moved: CaseResult, result: CaseResult) -> None:
    for varied in moved.varied:
        store = cassettes.store(varied.sent.suite)
        found = store.named(varied.sent.name)
        if varied.is_anothers or found is None:
            continue
        known = next((each for each in result.varied if each.sent == varied.sent), None)
        request = known.request if known else StoredRequest.of(found.request())
        dated = StoredRequest.model_validate(_with_dates(request.model_dump(), varied.request.model_dump()))
        if known:
            known.request = dated
        elif store.identify(dated.request()).key != store.identify(request.request()).key:
            result.varied.append(Varied(sent=varied.sent, request=dated, case=varied.case))


def _with_dates(value: Any, later: Any) -> Any:
    """Return plain data with the dates that stand in the same places in `later`."""
    if isinstance(value, dict) and isinstance(later, dict):
        if value.keys() != later.keys() and len(value) == len(later):  # its keys may be dates
            value = dict(zip(map(with_dates_of, value, later), value.values(), strict=True))
        return {name: _with_dates(item, later.get(name)) for name, item in value.items()}
    if isinstance(value, list) and isinstance(later, list) and len(value) == len(later):
        return list(map(_with_dates, value, later))
    if isinstance(value, str) and isinstance(later, str):
        return with_dates_of(value, later)
    is_number = type(value) in (int, float) and type(later) in (int, float)
    if is_number and with_dates_of(str(value), str(later)) == str(later):
        return later
    return value
