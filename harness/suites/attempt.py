"""One call of a user's function, a suite or a metric, with the model calls and the parses that it made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.capture.ledger import Entry, Ledger
from harness.diagnose.parse_log import ParseLog
from harness.models import Call
from harness.suites.calling import NOT_THE_APPS
from harness.suites.parsers import logging_parses


@dataclass
class Attempt:
    result: Any
    error: BaseException | None
    entries: list[Entry]
    log: ParseLog

    @property
    def calls(self) -> list[Call]:
        return [entry.call for entry in self.entries]


def attempt(ledger: Ledger, run: Callable[[], Any]) -> Attempt:
    """Call `run`, and keep what it returned or raised."""
    first, result, error = len(ledger.entries), None, None
    with logging_parses(ledger) as log:
        try:
            result = run()
        except NOT_THE_APPS:
            raise
        except BaseException as raised:
            error = raised
    ledger.end_open_calls()
    return Attempt(result, error, ledger.answered(since=first), log)
