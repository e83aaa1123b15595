"""Turning a finished call into a take that is safe to write."""

from dataclasses import replace
from datetime import UTC, datetime

from harness.models import Call, Request, Response
from harness.providers.decode import decode
from harness.providers.prices import price
from harness.store.bodies import compact_fields, readable_fields
from harness.store.format import Take
from harness.store.scrub import Scrubber
from harness.store.scrub_reply import scrub_reply


def timestamp(seconds: float) -> str:
    """Return Unix time as it is written in a take."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def cost_of(take: Take, call: Call) -> float | None:
    """Return the cost when it was recorded. A zero is checked: it may be from before we knew the route."""
    return price(call) if take.cost == 0 else take.cost


def make_take(request: Request, response: Response, scrubber: Scrubber, *, at: float) -> tuple[Take, Call]:
    """Return the take and the decoded call. `request` is scrubbed already, and `response` is as it came."""
    call = decode(request, response)
    call.cost = price(call)
    headers, chunks, stand_ins, token, issued = scrub_reply(scrubber, call)
    if request.method == "HEAD" and "content-length" in response.headers:
        headers.append(("content-length", response.headers["content-length"]))  # no body is there to tell it
    # How a whole body was split on its way means nothing.
    whole = "content-length" in response.headers and not call.streamed
    sizes = [] if whole else [len(chunk) for chunk in chunks if chunk]
    is_vectors = call.operation == "embeddings" and not call.failure
    body = (compact_fields if is_vectors else readable_fields)(b"".join(chunks))
    answer = scrubber.text(call.text).encode(errors="backslashreplace").decode()
    take = Take(
        **body,
        chunks=sizes if len(sizes) > 1 else None,
        says=answer.splitlines() if answer and ("data" not in body or "\n" in answer.strip()) else None,
        recorded_at=timestamp(at),
        seconds=round(response.seconds, 3),
        cost=None if call.cost is None else round(call.cost, 9),
        status=response.status,
        headers=[f"{name}: {value}" for name, value in headers],
        http_version=response.http_version,
        ending=response.ending,
        error=response.error and replace(response.error, message=scrubber.text(response.error.message)),
        stand_ins=stand_ins,
        token=token,
        issued=issued and not call.provider,
    )
    return take, call
