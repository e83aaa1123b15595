"""Tells an unmarked test that did not pass of the set-up which it shares with a suite, and found replayed."""

from collections.abc import Iterator, Sequence

import pytest

from harness.capture.destinations import is_loopback
from harness.capture.effects import Effects

_FIX = "If an unmarked test needs it sent, give that test its own, or list the host under `passthrough`."


def explain(
    report: pytest.TestReport, fixtures: Sequence[Effects], imports: Effects, keys: Sequence[str]
) -> list[str]:
    """Add to a failure each effect that was not sent. For a skip, return them as warnings.

    `keys` are the variables whose placeholders the test may have sent.
    """
    sentences = list(_sentences(fixtures, imports))
    if report.skipped:
        is_expected_failure = hasattr(report, "wasxfail")
        return [] if is_expected_failure else [f"An unmarked test was skipped. {each}" for each in sentences]
    sentences += [
        f"{name} is not set, so an app that read it at import, for a suite, has a made-up key. If this "
        "test needs a real one, set it, or mark the test with @pytest.mark.replay."
        for name in keys
    ]
    if sentences:
        report.longrepr = "\n\n".join([report.longreprtext, *(f"harness: {each}" for each in sentences)])
    return []


def _sentences(fixtures: Sequence[Effects], imports: Effects) -> Iterator[str]:
    unsent = [(f"The {each.name}", request) for each in fixtures for request in each.replayed_at.values()]
    # Every test shares the imports, so only what could have probed or seeded a local service is named.
    unsent += [("An import", request) for host, request in imports.replayed_at.items() if is_loopback(host)]
    for owner, request in unsent:
        yield f"{owner} also serves a suite or a marked test, so {request} was replayed and not sent. {_FIX}"
