"""A receipt as one Sentry trace, with an event for each unscored case and each finding."""

import sys
from collections.abc import Callable

from harness.gate.receipt import Receipt


def send(receipt: Receipt, dsn: str, scrub: Callable[[str], str]) -> None:
    """Never raises, since Sentry must change no verdict. Whatever goes wrong is one line on stderr."""
    try:
        from harness.report.sentry_client import deliver
        from harness.report.sentry_trace import Trace

        trouble = deliver(Trace(receipt, scrub), dsn.strip())
    except Exception as error:
        trouble = f"nothing was sent ({type(error).__name__})"  # its message could hold the DSN
    if trouble:
        print(f"harness: Sentry: {trouble}.", file=sys.stderr)
