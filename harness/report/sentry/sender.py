"""The child process that posts spans and events through the Sentry SDK. It imports nothing of ours.

It makes envelopes, since the SDK's tracing calls differ between versions 2 and 3 and drop spans past a
limit, and `capture_event` adds the machine's name.
"""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

from sentry_sdk import VERSION, Client, HttpTransport
from sentry_sdk.envelope import Envelope, Item
from urllib3.exceptions import LocationValueError

Record = dict[str, Any]

SPANS_AN_ENVELOPE = 1000  # the most that Sentry takes
SPAN_FORMAT = "application/vnd.sentry.items.span.v2+json"
TYPES = {str: "string", bool: "boolean", int: "integer", float: "double"}
SDK = {"name": "sentry.python", "version": VERSION}
LIMITED = "the project is past its rate limit"


class Spans(Item):
    data_category = "span"  # an early SDK 2 would count them as errors for a rate limit


class Transport(HttpTransport):
    """The SDK's transport, which also notes why it lost an envelope."""

    lost: str | None = None

    def on_dropped_event(self, reason: str) -> None:
        known = {"network": "it could not be reached", "status_429": LIMITED}
        self.lost = known.get(reason, f"it answered HTTP {reason.removeprefix('status_')}")

    def record_lost_event(self, reason: str, *_: Any, **__: Any) -> None:
        if reason == "ratelimit_backoff":
            self.lost = LIMITED


def deliver(
    dsn: str, origin: Record, spans: list[Record], events: list[Record], patience: float, limit: float
) -> Iterator[dict[str, int] | str]:
    """Post one envelope at a time, so that no queue fills. Yield what each delivered, or why it did not."""
    deadline = time.monotonic() + limit
    try:
        # With no release, the SDK would run git to find one.
        transport = Client(dsn, transport=Transport, default_integrations=False, release="none").transport
    except LocationValueError:
        yield "the proxy's address is not valid"
        return
    except ValueError:
        transport = None
    if not isinstance(transport, Transport) or not transport.parsed_dsn:
        yield "HARNESS_SENTRY_DSN is not like https://KEY@HOST/PROJECT_ID"
        return
    sampling = {"trace_id": spans[0]["trace_id"], "public_key": transport.parsed_dsn.public_key}
    headers = {"sdk": SDK, "trace": sampling | origin | {"sample_rate": "1.0", "sampled": "true"}}
    for envelope, content in _envelopes(headers, spans, events):
        transport.lost = None
        until = min(time.monotonic() + patience, deadline)
        if time.monotonic() < until:
            transport.capture_envelope(envelope)
            transport.flush(until - time.monotonic() + 0.1)  # only the clock shows that it gave up
        if time.monotonic() >= until:
            late = until == deadline
            yield f"sending stops after {limit:g} s" if late else f"it did not answer in {patience:g} s"
            return
        yield transport.lost or content
        if transport.lost not in (None, LIMITED):  # the SDK holds back only the kinds that are limited
            return


def _envelopes(
    headers: Record, spans: list[Record], events: list[Record]
) -> Iterator[tuple[Envelope, dict[str, int]]]:
    for start in range(0, len(spans), SPANS_AN_ENVELOPE):
        batch = [_typed(span) for span in spans[start : start + SPANS_AN_ENVELOPE]]
        payload = json.dumps({"version": 2, "items": batch})
        item = Spans(payload, {"item_count": len(batch)}, type="span", content_type=SPAN_FORMAT)
        yield Envelope(headers, [item]), {"span": len(batch)}
    for event in events:
        error = Item(json.dumps(event | {"sdk": SDK}), type="event", content_type="application/json")
        yield Envelope(headers | {"event_id": event["event_id"]}, [error]), {"event": 1}


def _typed(span: Record) -> Record:
    plain = span["attributes"] | {f"sentry.sdk.{key}": value for key, value in SDK.items()}
    typed = {name: {"type": TYPES[type(value)], "value": value} for name, value in plain.items()}
    return span | {"attributes": typed}


if __name__ == "__main__":
    for outcome in deliver(**json.load(sys.stdin)):
        print(json.dumps(outcome), flush=True)
