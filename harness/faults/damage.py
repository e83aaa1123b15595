"""The kinds of fault, and a recorded reply damaged by one of them, in its provider's own format."""

from dataclasses import dataclass, replace
from random import Random

from harness.capture.tools import wire
from harness.faults.answer_damage import EDITS
from harness.faults.tool_damage import damage_tool
from harness.models import TOOL_SCHEME, Request, Response
from harness.providers import framing
from harness.providers.decode import decode, parse_reply
from harness.providers.provider import ErrorReply, NewFinish
from harness.providers.routes import find_endpoint
from harness.providers.values import dump_bytes, load, obj

KINDS = (
    "code_fence",
    "surrounding_text",
    "control_bytes",
    "truncated",
    "cut_stream",
    "empty",
    "drop_item",
    "extra_item",
    "reorder",
    "wrong_type",
    "rate_limit",
    "server_error",
    "credits",
    "timeout",
)
LASTING = "lasting_outage"  # a server error that no retry gets past
TOOL_KINDS = ("tool_cut", "tool_error")
TRIAL_KINDS = (*KINDS, LASTING, *TOOL_KINDS)
_FINISHES: dict[str, NewFinish] = {"truncated": "length", "empty": "stop"}
_STALE_HEADERS = ("content-length", "content-encoding")


@dataclass(frozen=True, slots=True)
class Damaged:
    """A damaged response, and what was done to it."""

    response: Response
    what: str


def damage(request: Request, response: Response, kind: str, seed: int) -> Damaged | None:
    """Return a damaged copy, the same for the same seed, or None when this kind does not apply."""
    if kind in TOOL_KINDS:
        return _tool(request, response, kind, Random(seed)) if request.url.startswith(TOOL_SCHEME) else None
    if kind not in KINDS:
        raise ValueError(f"{kind!r} is not a kind of fault. The kinds are: {', '.join(KINDS)}")
    endpoint = find_endpoint(request.method, request.url, request.body)
    if endpoint is None:
        return None
    reply = parse_reply(request, response, endpoint)
    if reply is None or reply.call.failure or not reply.recognised:
        return None
    if kind == "timeout":
        return Damaged(
            replace(response, status=None, headers={}, chunks=(), ending="timeout"), "no reply came"
        )
    if kind in ("rate_limit", "server_error", "credits"):
        return _error(response, endpoint.errors[kind])
    headers = {name: value for name, value in response.headers.items() if name not in _STALE_HEADERS}
    if kind == "cut_stream":
        return _cut(request, replace(response, headers=headers, ending="cut"), Random(seed))
    what = EDITS[kind](reply, Random(seed))
    if what is None:
        return None
    if kind in _FINISHES:
        endpoint.route.reader.set_finish(reply.body.events, _FINISHES[kind])
    return Damaged(replace(response, headers=headers, chunks=framing.write(reply.body)), what)


def _tool(request: Request, response: Response, kind: str, random: Random) -> Damaged | None:
    what = damage_tool(request, reply := obj(load(response.body)), kind, random)
    return Damaged(replace(response, chunks=[wire.encoded(reply)]), what) if what else None


def _error(response: Response, error: ErrorReply) -> Damaged:
    headers = {"content-type": "application/json", **error.headers}
    failed = replace(
        response, status=error.status, headers=headers, chunks=[dump_bytes(error.body)], ending="complete"
    )
    return Damaged(failed, f"answered HTTP {error.status}")


def _cut(request: Request, response: Response, random: Random) -> Damaged | None:
    size = len(response.body)
    kept = int(size * random.uniform(0.4, 0.7))
    while kept:
        chunks, room = [], kept
        for chunk in response.chunks:
            if room > 0:
                chunks.append(chunk[:room])
            room -= len(chunk)
        cut = replace(response, chunks=chunks)
        if decode(request, cut).failure == "cut_stream":
            return Damaged(cut, f"cut the connection after {kept} of {size} bytes")
        kept //= 2  # the answer had ended by then
    return None
