"""Turning a finished call into a take that is safe to write."""

import base64
import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from harness.models import Call, Request, Response, Timeouts
from harness.providers.decode import decode
from harness.providers.prices import price
from harness.rewrite.secrets.scrub import Scrubber
from harness.rewrite.secrets.scrub_reply import scrub_reply
from harness.store.bodies import compact_fields, readable_fields
from harness.store.format import Packed, Take
from harness.wire.downloads import is_download
from harness.wire.packing import body_digest


def timestamp(seconds: float) -> str:
    """Return Unix time as it is written in a take."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def cost_of(take: Take, call: Call) -> float | None:
    """Return the cost when it was recorded. A zero is checked: it may be from before we knew the route."""
    return price(call) if take.cost == 0 else take.cost


def make_take(
    request: Request, response: Response, scrubber: Scrubber, *, at: float, key: str = ""
) -> tuple[Take, Call]:
    """Return the take and the decoded call. `request` is scrubbed already, and `response` is as it came."""
    call = decode(request, response)
    call.cost = price(call)
    is_effect = not call.provider and not is_download(request.method, request.url)
    headers, chunks, stand_ins, token, issued = scrub_reply(scrubber, call, key, may_hand_out=is_effect)
    content = b"".join(chunks)
    is_vectors = call.operation == "embeddings" and not call.failure
    body = (compact_fields if is_vectors else readable_fields)(content)
    answer = scrubber.text(call.text).encode(errors="backslashreplace").decode()
    take = Take(
        **body,
        chunks=_sizes(chunks, call),
        packed=_packed(call, content, scrubber),
        says=answer.splitlines() if answer and ("data" not in body or "\n" in answer.strip()) else None,
        recorded_at=timestamp(at),
        seconds=round(response.seconds, 3),
        silence=round(response.silence, 3),
        timeouts=response.timeouts and _plain(response.timeouts),
        cost=None if call.cost is None else round(call.cost, 9),
        status=response.status,
        reason=response.reason and scrubber.text(response.reason),
        head_encoding=response.head_encoding,
        headers=[f"{name}: {value}" for name, value in headers],
        http_version=response.http_version,
        ending=response.ending,
        error=response.error and replace(response.error, message=scrubber.text(response.error.message)),
        stand_ins=stand_ins,
        token=token,
        issued=issued,
    )
    return take, call


def _plain(timeouts: Timeouts) -> Timeouts:
    """An app may give any kind of number, and JSON has no infinity."""
    limits = (timeouts.read, timeouts.total)
    return Timeouts(*(None if limit is None or math.isinf(limit) else float(limit) for limit in limits))


def _sizes(chunks: Sequence[bytes], call: Call) -> list[int] | None:
    if "content-length" in call.response.headers and not call.streamed:
        return None  # how a whole body was split on its way means nothing
    sizes = [len(chunk) for chunk in chunks if chunk]
    return sizes if len(sizes) > 1 else None


def _packed(call: Call, content: bytes, scrubber: Scrubber) -> Packed | None:
    """Return how the body was packed. An app may save or hash an effect's bytes, so those are kept too.

    A model's are not: nearly all its replies are packed, and each would be stored twice.
    """
    packing = call.response.packing
    if packing is None:
        return None
    packed = Packed(codings=list(packing.codings), asked_for=packing.was_asked_for)
    if call.provider or not packing.pieces or packing.digest != body_digest(content):
        return packed
    pieces = b"".join(packing.pieces)
    text = pieces.decode("latin-1")
    if scrubber.text(text) == text:  # gzip's own header may hold a name or a comment
        packed.digest, packed.chunks = packing.digest, _sizes(packing.pieces, call)
        packed.base64 = base64.b64encode(pieces).decode()
    return packed
