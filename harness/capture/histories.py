"""Holds once what a case's requests repeat. An agent sends its whole history again on every turn."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from harness.models import Call, Message, Request
from harness.store.cassettes import Asked

_LONG = 2**14  # bytes; a shorter body is kept as it is
_BLOCK = 2**13
_SEAM = b'"role"'  # cut there, the pieces of a history stay the same when it is trimmed or edited


class _InPieces(Request):
    """A request whose body is put together each time that it is read."""

    __slots__ = ("pieces",)
    pieces: list[bytes]

    @property
    def body(self) -> bytes:
        return b"".join(self.pieces)

    @body.setter
    def body(self, body: bytes) -> None:
        self.pieces = [body]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and _fields(self) == _fields(other)


def _fields(request: Request) -> tuple[object, ...]:
    return request.method, request.url, request.headers, request.body


class Histories:
    """The pieces of one case's long requests, and their messages."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def keep(self, asked: Asked) -> None:
        """Have a request that has been answered share its bytes with the earlier ones."""
        raw, request = asked.raw, self._request(asked.request)
        if isinstance(request, _InPieces) and raw.body is asked.request.body:  # nothing in it was scrubbed
            raw = _InPieces(raw.method, raw.url, raw.headers, b"")
            raw.pieces = request.pieces
        asked.raw, asked.request = self._request(raw), request

    def _request(self, request: Request) -> Request:
        if isinstance(request, _InPieces) or len(request.body) < _LONG:
            return request
        body, start, known = request.body, 0, self._known
        kept = _InPieces(request.method, request.url, request.headers, b"")
        while start < len(body):
            seam = body.find(_SEAM, start + 1, start + _BLOCK)
            piece = body[start : start + _BLOCK if seam < 0 else seam]
            kept.pieces.append(known.setdefault(piece, piece))
            start += len(piece)
        return kept

    def share(self, call: Call) -> None:
        """Have a decoded call use the earlier ones' bytes and messages, where they are equal."""
        call.request = self._request(call.request)
        if isinstance(call.request, _InPieces):
            with suppress(RecursionError):  # arguments nested almost as deep as the parser allows
                call.messages = [self._message(message) for message in call.messages]

    def _message(self, message: Message) -> Message:
        known = self._known
        # Some clients make up ids anew for each request, so the texts are shared by themselves too.
        message.text = known.setdefault(message.text, message.text)
        key: list[Hashable] = [message.role, message.text, message.attachments, message.tool_call_id]
        for tool in message.tool_calls:
            spelled = repr(tool.arguments)
            spelled, tool.arguments = known.setdefault((spelled,), (spelled, tool.arguments))
            key += tool.id, spelled
        earlier: Message = known.setdefault(tuple(key), message)
        return earlier if earlier == message else message
