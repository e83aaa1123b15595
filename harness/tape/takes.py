"""Turning a finished exchange into a take that is safe to write."""

import re
from dataclasses import replace
from datetime import UTC, datetime

from harness.tape.format import ClientError, Take
from harness.tape.scrub import Scrubber
from harness.wire.call import Call, Exchange
from harness.wire.decode import decode

_WORTH_ASKING_AGAIN = (401, 402, 403, 408, 429)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def failed(call: Call) -> bool:
    """The provider or the network failed. Of other traffic, only what a later try might mend."""
    if call.provider is not None:
        return call.failure is not None
    status = call.exchange.status or 0
    return (
        call.exchange.ending not in ("complete", "abandoned")
        or status >= 500
        or status in _WORTH_ASKING_AGAIN
    )


def make_take(
    exchange: Exchange,
    scrubber: Scrubber,
    *,
    at: float,
    seconds: float = 0.0,
    error: BaseException | None = None,
) -> tuple[Take, Call]:
    """`exchange` holds the scrubbed request and the reply as it came."""
    from harness.wire.prices import price

    call = decode(exchange)
    headers = scrubber.reply_headers(exchange.headers)
    if exchange.method == "HEAD" and "content-length" in exchange.headers:
        headers["content-length"] = exchange.headers["content-length"]  # no body is there to tell it
    # A stream's `token` is a piece of an answer.
    answers = call.provider or re.search("event-stream|ndjson|jsonl", headers.get("content-type", ""))
    tokenless = None if answers else scrubber.without_issued_tokens(exchange.url, exchange.body)
    chunks = scrubber.reply_chunks(
        headers.get("content-type", ""), [tokenless] if tokenless else exchange.chunks
    )
    if "content-length" in exchange.headers and not call.streamed:
        chunks = [b"".join(chunks)]  # how a whole body was split on its way means nothing
    call = replace(call, cost=price(call) if call.provider else 0.0)
    take = Take(
        **Take.chunk_fields(chunks),
        recorded_at=timestamp(at),
        seconds=round(seconds, 3),
        cost=None if call.cost is None else round(call.cost, 9),
        status=exchange.status,
        headers=headers,
        ending=exchange.ending,
        error=ClientError(type=type(error).__name__, message=scrubber.text(str(error))) if error else None,
        token=tokenless is not None,
    )
    return take, call
