"""Turning a finished call into a take that is safe to write."""

import re
from dataclasses import replace
from datetime import UTC, datetime

from harness.models import Call, ClientError, Request, Response
from harness.providers.decode import decode
from harness.providers.prices import price
from harness.store.format import Take
from harness.store.scrub import Scrubber

_REFUSED_FOR_NOW = (403, 408)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def failed(call: Call) -> bool:
    """The provider or the network failed. Of other traffic, only what a later try might mend."""
    return call.failure is not None or (
        call.provider is None and (call.response.ending == "cancelled" or call.status in _REFUSED_FOR_NOW)
    )


def lost_answer(call: Call) -> bool:
    """It failed, and went to a model or was a POST that may have."""
    return call.failure is not None and (call.provider is not None or call.request.method == "POST")


def cost_of(take: Take, call: Call) -> float | None:
    """Return the cost when it was recorded. A zero is checked: it may be from before we knew the route."""
    return price(call) if take.cost == 0 else take.cost


def make_take(
    request: Request,
    response: Response,
    scrubber: Scrubber,
    *,
    at: float,
    seconds: float = 0.0,
    error: BaseException | None = None,
) -> tuple[Take, Call]:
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
        seconds=round(seconds, 3),
        cost=None if call.cost is None else round(call.cost, 9),
        status=response.status,
        headers=headers,
        ending=response.ending,
        error=ClientError(type=type(error).__name__, message=scrubber.text(str(error))) if error else None,
        token=tokenless is not None,
    )
    return take, call
