"""The kinds of fault, and a recorded reply damaged by one of them, in its provider's own format."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

from pydantic_core import to_json

from harness.faults.answer_damage import EDITS, LIST_KINDS
from harness.faults.tool_damage import damage_tool
from harness.intercept.tools import wire
from harness.models import TOOL_SCHEME, Request, Response
from harness.providers import framing
from harness.providers.decode import decode, parse_reply
from harness.providers.provider import ErrorReply, NewFinish
from harness.providers.reply import ParsedReply
from harness.providers.routes import Endpoint, find_endpoint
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
    is_outage: bool  # it brings no answer, so a retry is owed the recorded one


def damage(request: Request, response: Response, kind: str, seed: int) -> Damaged | None:
    """Return a damaged copy, the same for the same seed, or None when this kind does not apply."""
    return Target(request, response).damaged(kind, seed)


class Target:
    """A recorded reply to damage. It is parsed once for all the kinds that leave it as it is."""

    def __init__(self, request: Request, response: Response) -> None:
        self._request, self._response = request, response

    @cached_property
    def _endpoint(self) -> Endpoint | None:
        return find_endpoint(self._request.method, self._request.url, self._request.body)

    @cached_property
    def _reply(self) -> ParsedReply | None:
        return self._endpoint and parse_reply(self._request, self._response, self._endpoint)

    @property
    def has_failed(self) -> bool:
        """Whether the recording itself is of a failure."""
        call = self._reply.call if self._reply else decode(self._request, self._response)
        return call.failure is not None

    def damaged(self, kind: str, seed: int) -> Damaged | None:
        """Return a damaged copy, or None when this kind does not apply."""
        request, response = self._request, replace(self._response, reason=None)  # its head is ours now
        if kind in TOOL_KINDS:
            is_tool = request.url.startswith(TOOL_SCHEME)
            return _tool(request, response, kind, Random(seed)) if is_tool else None
        if kind not in KINDS:
            raise ValueError(f"{kind!r} is not a kind of fault. The kinds are: {', '.join(KINDS)}")
        endpoint, reply = self._endpoint, self._reply
        if endpoint is None or reply is None or reply.call.failure or not reply.recognised:
            return None
        if kind == "timeout":
            silence = replace(response, status=None, headers={}, chunks=(), ending="timeout")
            return Damaged(silence, "no reply came", is_outage=True)
        if kind in ("rate_limit", "server_error", "credits"):
            failed = _error(response, endpoint.errors[kind])
            return Damaged(failed, f"answered HTTP {failed.status}", is_outage=True)
        headers = {name: value for name, value in response.headers.items() if name not in _STALE_HEADERS}
        if kind == "cut_stream":
            return self._cut(replace(response, headers=headers, ending="cut"), Random(seed))
        if reply.vectors is not None and kind not in LIST_KINDS:  # the model wrote no text to damage
            return None
        what = EDITS[kind](reply, Random(seed))
        if what is None:
            return None
        del self._reply  # it has been edited
        if kind in _FINISHES:
            endpoint.route.reader.set_finish(reply.body.events, _FINISHES[kind])
        if reply.call.operation == "embeddings" and reply.body.framing == "whole":
            with suppress(ValueError):  # half a surrogate pair. `json` takes ten times as long over floats
                vectors = [to_json(reply.body.events[0].value, inf_nan_mode="constants")]
                return Damaged(replace(response, headers=headers, chunks=vectors), what, is_outage=False)
        edited = replace(response, headers=headers, chunks=framing.write(reply.body))
        return Damaged(edited, what, self._failure(edited) is not None)

    def _failure(self, response: Response) -> str | None:
        reply = self._endpoint and parse_reply(self._request, response, self._endpoint)
        return (reply.call if reply else decode(self._request, response)).failure

    def _cut(self, response: Response, random: Random) -> Damaged | None:
        size = sum(map(len, response.chunks))
        kept = int(size * random.uniform(0.4, 0.7))
        while kept:
            chunks, room = [], kept
            for chunk in response.chunks:
                if room > 0:
                    chunks.append(chunk[:room])
                room -= len(chunk)
            cut = replace(response, chunks=chunks)
            if self._failure(cut) == "cut_stream":
                return Damaged(cut, f"cut the connection after {kept} of {size} bytes", is_outage=True)
            kept //= 2  # the answer had ended by then
        return None


def _tool(request: Request, response: Response, kind: str, random: Random) -> Damaged | None:
    what = damage_tool(request, reply := obj(load(response.body)), kind, random)
    if what is None:
        return None
    return Damaged(replace(response, chunks=[wire.encoded(reply)]), what, is_outage=kind == "tool_error")


def _error(response: Response, error: ErrorReply) -> Response:
    headers = {"content-type": "application/json", **error.headers}
    chunks = [dump_bytes(error.body)]
    return replace(response, status=error.status, headers=headers, chunks=chunks, ending="complete")
