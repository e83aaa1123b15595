"""What a run says when set-up that unmarked tests share with a suite may have changed an outcome."""

from collections.abc import Iterator, Sequence

import pytest

from harness.recording.effects import Effects
from harness.recording.problem import Problem
from harness.recording.traffic.destinations import is_loopback
from harness.recording.traffic.own_servers import address_of, is_closed

_FIX = (
    "If an unmarked test needs it sent, send it from that test's file, or list the host under `passthrough`."
)


def explain_failure(
    report: pytest.TestReport, fixtures: Sequence[Effects], imports: Effects, keys: Sequence[str]
) -> None:
    """Add to a failure each effect that was not sent, and each variable whose placeholder it may have met."""
    sentences = list(_unsent(fixtures, imports))
    sentences += [
        f"{name} is not set, so code that a suite may share has read a made-up key for it. If this test "
        "needs another, set it, or give it a value under `env` in [tool.harness]."
        for name in keys
    ]
    if sentences:
        report.longrepr = "\n\n".join([report.longreprtext, *(f"harness: {each}" for each in sentences)])


def _unsent(fixtures: Sequence[Effects], imports: Effects) -> Iterator[str]:
    for each in fixtures:
        for request in each.replayed_at.values():
            owner = f"The {each.name} also serves a suite or a marked test"
            yield f"{owner}, so {request} was replayed and not sent. {_FIX}"
    # Every test shares the imports, so only what could have probed or seeded a local service is named.
    for host, request in imports.replayed_at.items():
        if is_loopback(host):
            yield f"A suite may share any import, so {request} was replayed and not sent. {_FIX}"


def stale_probes(set_up: Sequence[Effects]) -> Iterator[Problem]:
    """For a skipped test, yield each local service that its replayed set-up found down, and that listens."""
    for effects in set_up:
        for url in effects.replayed_failures:
            host, port = address_of(url)
            if is_loopback(host) and not is_closed(host, port):
                message = (
                    f"An unmarked test was skipped, and the {effects.name} got a recorded failure from "
                    f"{url}, where a server listens now. {_FIX}"
                )
                yield Problem(kind="error", message=message)


def is_skipped_by_own_file(item: pytest.Item, report: pytest.TestReport) -> bool:
    """Return whether a skip's reason is in the test's file, which sees the placeholders."""
    reason = report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else ""
    source = item.path.read_bytes()
    return bool(reason) and reason.encode(errors="replace") in source and b"conftest" not in source


def hidden_keys(names: Sequence[str]) -> str:
    """Return the advice for a `conftest.py` that has found these variables unset."""
    return (
        f"A conftest.py found {', '.join(names)} unset, since unmarked tests must not get a placeholder key. "
        "Replay needs no key: skip only unmarked tests for it, from their own file. To give a suite the "
        f'placeholder, read os.environ["{names[0]}"].'
    )


def live_model_call(path: str) -> str:
    """Return the warning for an unmarked file that has called a model at import."""
    return (
        f"{path} has no suite and no marked test, so the model call that it made at import was live. If a "
        "suite uses the result, as through a cache, only `harness check` sees a change to that call."
    )
