"""Delivery to Sentry, apart from any client that the app has in this process.

It uses the SDK's transport and envelopes, but not `sentry_sdk.Client`. Making one of those stops the
app's profiler. What it captures passes through the app's global scope and event processors, gains the
host name and argv, and is dropped without a word when a queue fills.
"""

import time
from collections import Counter
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any

from sentry_sdk.client import BaseClient
from sentry_sdk.envelope import Envelope, Item, PayloadRef
from sentry_sdk.scope import Scope, use_isolation_scope, use_scope
from sentry_sdk.transport import HttpTransport
from sentry_sdk.utils import BadDsn, Dsn, serialize_attribute

from harness.report.sentry_trace import Trace
from harness.report.words import count

PATIENCE = 3.0  # seconds for one envelope
TIME_LIMIT = 30.0  # seconds for them all
SPANS_AN_ENVELOPE = 1000  # the most that Sentry takes


class Refused(Exception):
    pass


class Transport(HttpTransport):
    TIMEOUT = 10  # ends a request that `deliver` has given up on
    dropped: str | None = None

    def on_dropped_event(self, _reason: str) -> None:
        self.dropped = _reason

    def _get_pool_options(self) -> dict[str, Any]:
        return super()._get_pool_options() | {"retries": False}  # each would warn in the app's log

    def post(self, envelope: Envelope) -> None:
        """Send it now, with no queue, and raise unless Sentry took it."""
        if any(self._check_disabled(item.data_category) for item in envelope):
            raise Refused("the project is past its rate limit")
        try:
            self._send_envelope(envelope)
        except Exception as error:
            raise Refused("it could not be reached") from error
        if self.dropped:
            raise Refused(f"it answered HTTP {self.dropped.removeprefix('status_')}")


class PrivateClient(BaseClient):
    """Active, and with no integrations, so that the app's own leave our requests alone."""

    def is_active(self) -> bool:
        return True


def deliver(trace: Trace, dsn: str) -> str | None:
    """Send it all, or say how much is missing and why."""
    try:
        key = Dsn(dsn).public_key
    except (BadDsn, ValueError):
        return "nothing was sent, as HARNESS_SENTRY_DSN is not like https://KEY@HOST/PROJECT_ID"
    client = PrivateClient()
    transport = Transport(client.options | {"dsn": dsn, "send_client_reports": False})
    parcels = list(_parcels(trace, key))
    outcomes: SimpleQueue[str | None] = SimpleQueue()
    stop = Event()

    def post_all() -> None:
        scope = Scope()
        scope.client = client  # `set_client` would write to the app's global scope
        with use_isolation_scope(Scope()), use_scope(scope):
            for envelope, _ in parcels:
                if stop.is_set():
                    return
                try:
                    transport.post(envelope)
                except Refused as refusal:
                    outcomes.put(str(refusal))
                    return
                outcomes.put(None)

    # A socket's timeout covers neither a stuck name lookup nor a trickling reply. A daemon thread does.
    Thread(target=post_all, name="harness-sentry", daemon=True).start()
    unsent = Counter(span=len(trace.spans), event=len(trace.events))
    deadline = time.monotonic() + TIME_LIMIT
    for _, content in parcels:
        try:
            why = outcomes.get(timeout=PATIENCE)
        except Empty:
            why = f"it did not answer in {PATIENCE:g} s"
        if why is None:
            unsent -= content
            if unsent and time.monotonic() >= deadline:
                why = f"sending stops after {TIME_LIMIT:g} s"
        if why:
            stop.set()
            missing = " and ".join(count(number, noun) for noun, number in unsent.items() if number)
            return f"{missing} not delivered, as {why}"
    return None


def _parcels(trace: Trace, key: str) -> Iterator[tuple[Envelope, Counter[str]]]:
    sampling = {
        "trace_id": trace.id,
        "public_key": key,
        "sample_rate": "1.0",
        "sampled": "true",
        **trace.origin,
    }
    for start in range(0, len(trace.spans), SPANS_AN_ENVELOPE):
        spans = [
            span
            | {"attributes": {name: serialize_attribute(value) for name, value in span["attributes"].items()}}
            for span in trace.spans[start : start + SPANS_AN_ENVELOPE]
        ]
        item = Item(
            PayloadRef(json={"version": 2, "items": spans}),
            type="span",
            content_type="application/vnd.sentry.items.span.v2+json",
            headers={"item_count": len(spans)},
        )
        yield Envelope({"trace": sampling}, [item]), Counter(span=len(spans))
    for event in trace.events:
        item = Item(PayloadRef(json=event), type="event")
        yield Envelope({"trace": sampling, "event_id": event["event_id"]}, [item]), Counter(event=1)
