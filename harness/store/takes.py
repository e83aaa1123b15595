"""Turning a finished call into a take that is safe to write."""

import re
from dataclasses import replace
from datetime import UTC, datetime

from harness.models import Call, Request, Response
from harness.providers.decode import decode
from harness.providers.prices import price
from harness.store.format import Take
from harness.store.scrub import Scrubber


def timestamp(seconds: float) -> str:
    """Return Unix time as it is written in a take."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def cost_of(take: Take, call: Call) -> float | None:
    """Return the cost when it was recorded. A zero is checked: it may be from before we knew the route."""
    return price(call) if take.cost == 0 else take.cost


def make_take(request: Request, response: Response, scrubber: Scrubber, *, at: float) -> tuple[Take, Call]:
    """Return the take and the decoded call. `request` is scrubbed already, and `response` is as it came."""
    call = decode(request, response)
    headers = scrubber.reply_headers(response.headers)
    if request.method == "HEAD" and "content-length" in response.headers:
        headers["content-length"] = response.headers["content-length"]  # no body is there to tell it
    # A stream's `token` is a piece of an answer.
    answers = call.provider or re.search("event-stream|ndjson|jsonl", headers.get("content-type", ""))
    tokenless = None if answers else scrubber.without_issued_tokens(request.url, response.body)
    chunks = scrubber.reply_chunks(
        headers.get("content-type", ""), [tokenless] if tokenless else response.chunks
    )
    if "content-length" in response.headers and not call.streamed:
        chunks = [b"".join(chunks)]  # how a whole body was split on its way means nothing
    call = replace(call, cost=price(call))
    take = Take(
        **Take.chunk_fields(chunks),
        recorded_at=timestamp(at),
        seconds=round(response.seconds, 3),
        cost=None if call.cost is None else round(call.cost, 9),
        status=response.status,
        headers=headers,
        http_version=response.http_version,
        ending=response.ending,
        error=response.error and replace(response.error, message=scrubber.text(response.error.message)),
        token=tokenless is not None,
    )
    return take, call
