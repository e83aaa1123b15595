"""Send a receipt to Sentry, from a child process that has none of the app in it."""

import contextvars
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from harness.gate.receipt import Receipt
from harness.report.display import count
from harness.report.sentry.spans import Trace

PATIENCE = 3.0  # seconds for one envelope
TIME_LIMIT = 30.0  # seconds for them all
_START = "import runpy, sys; sys.path += sys.argv[2:]; runpy.run_path(sys.argv[1], run_name='__main__')"


def send(receipt: Receipt, dsn: str, scrub: Callable[[str], str]) -> None:
    """Send the run's trace and events. Never raises: whatever goes wrong is one line on stderr."""
    try:
        # In an empty context, an app's own Sentry makes no span or breadcrumb of the child process.
        trouble = contextvars.Context().run(_deliver, Trace(receipt, scrub), dsn.strip())
    except Exception as error:
        trouble = f"nothing was sent ({type(error).__name__})"  # its message could hold the DSN
    if trouble:
        print(f"harness: Sentry: {trouble}.", file=sys.stderr)


def _run_sender(job: dict[str, Any]) -> list[Any]:
    """Run `sender.deliver` in a child process, and return what it yielded."""
    # -I and -S keep out the project's folders, PYTHONPATH, sitecustomize and .pth files.
    folders = [str(distribution(name).locate_file("")) for name in ("sentry-sdk", "urllib3", "certifi")]
    try:
        output = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _START, str(Path(__file__).with_name("sender.py")), *folders],
            input=json.dumps(job, allow_nan=False).encode(),
            env={name: value for name, value in os.environ.items() if not name.startswith("SENTRY_")},
            capture_output=True,
            timeout=TIME_LIMIT + 10,  # the sender keeps its own time; this ends one that is stuck
        ).stdout
    except subprocess.TimeoutExpired as stuck:
        output = stuck.stdout or b""
    return [json.loads(line) for line in output.splitlines()]


def _deliver(trace: Trace, dsn: str) -> str | None:
    """Send the trace, and return what is missing and why, if anything is."""
    job = {"dsn": dsn, "origin": trace.origin, "spans": trace.spans, "events": trace.events}
    unsent = Counter(span=len(trace.spans), event=len(trace.events))
    reasons = []
    for outcome in _run_sender(job | {"patience": PATIENCE, "limit": TIME_LIMIT}):
        if isinstance(outcome, str):
            reasons.append(outcome)
        else:
            unsent -= Counter(outcome)
    missing = " and ".join(count(number, noun) for noun, number in unsent.items() if number)
    why = " and ".join(dict.fromkeys(reasons)) or "the process that sends them failed"
    return f"{missing} not delivered, as {why}" if missing else None
