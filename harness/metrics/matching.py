"""Compare the output with the expected answer."""

from typing import Any

from harness.metrics.checks import wrong_shape
from harness.suites.case import Case
from harness.suites.metric import metric
from harness.suites.outputs.plain import plain


@metric()
def exact_match(case: Case, output: Any) -> bool | None:
    """Pass if the output equals `expected`, as data: a tuple matches a list, and a model its fields."""
    if case.expected is None:
        return None
    same = bool(plain(output) == plain(case.expected))
    return None if same and case.expected == "" else same  # a blank answer to a blank label shows nothing


@metric()
def contains(case: Case, output: Any) -> bool | None:
    """Pass if the output, a text or a list, holds `expected`, or every item of it when that is a list."""
    expected, found = plain(case.expected), plain(output)
    parts = expected if isinstance(expected, list) else [expected]
    wanted = [part for part in parts if part is not None and not (isinstance(part, str) and not part.strip())]
    if not wanted:
        return None
    if not isinstance(found, str | list):
        raise wrong_shape("The output", output, "text or a list")
    if isinstance(found, str) and not all(isinstance(part, str) for part in wanted):
        raise wrong_shape("case.expected", case.expected, "text or a list of texts, since the output is text")
    return all(part in found for part in wanted)
