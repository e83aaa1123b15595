"""Makes a case's calls share their bytes and messages. An agent sends its whole history on every turn."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from harness.history import History, cut
from harness.models import Call, Message, Request
from harness.store.cassettes import KeyedRequest

_LONG_BODY = 2**14  # bytes; a shorter body is kept as it is
_SHORTEST_PIECE = 2**8  # a shorter message, such as a tool call, costs less as the start of the next
_LONGEST_PIECE = 2**13
_SEAM = b'"role"'  # cut there, the pieces of a history stay the same when it is trimmed or edited


class _HeldRequest(Request):
    """A request whose body is in a history, and is put together each time that it is read."""

    __slots__ = ("history", "names")
    history: History[bytes]
    names: list[int]

    @classmethod
    def like(cls, request: Request, history: History[bytes], names: list[int]) -> "_HeldRequest":
        """Return a request with this one's head, and the body that the names stand for."""
        held = cls(request.method, request.url, request.headers, b"")
        held.history, held.names = history, names
        return held

    @property
    def body(self) -> bytes:
        return b"".join(self.history.read(self.names))

    @body.setter
    def body(self, body: bytes) -> None:
        self.history = History()
        self.names = self.history.add([body])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and _fields(self) == _fields(other)

    def __deepcopy__(self, memo: dict[int, Any]) -> Request:
        """What a history holds never changes, so a copy shares it."""
        copied = self.like(self, self.history, self.names)
        copied.headers = dict(self.headers)
        return copied

    def __reduce__(self) -> tuple[type[Request], tuple[object, ...]]:
        """A pickle holds this request alone. The history has others too, some not scrubbed."""
        return Request, _fields(self)


def _fields(request: Request) -> tuple[object, ...]:
    return request.method, request.url, request.headers, request.body


class Histories:
    """The bodies of one case's long requests, and their decoded messages."""

    def __init__(self) -> None:
        self._bodies: History[bytes] = History()
        self._texts: dict[str, str] = {}
        self._arguments: dict[str, tuple[str, Any]] = {}  # by their repr, in which 1, 1.0 and True differ
        self._messages: dict[Hashable, Message] = {}

    def keep(self, asked: KeyedRequest) -> None:
        """Have a request that has been answered share its bytes with the earlier ones."""
        raw, request = asked.raw, self._held(asked.request)
        if isinstance(request, _HeldRequest) and raw.body is asked.request.body:  # nothing in it was scrubbed
            raw = _HeldRequest.like(raw, request.history, request.names)
        asked.raw, asked.request = self._held(raw), request

    def share(self, call: Call) -> None:
        """Have a decoded call use the earlier ones' bytes and messages, where they are equal."""
        call.request = self._held(call.request)
        if isinstance(call.request, _HeldRequest):
            with suppress(RecursionError):  # arguments nested almost as deep as the parser allows
                call.messages = [self._shared_message(message) for message in call.messages]

    def _held(self, request: Request) -> Request:
        if isinstance(request, _HeldRequest) or len(request.body) < _LONG_BODY:
            return request
        names = self._bodies.add(cut(request.body, _SEAM, _SHORTEST_PIECE, _LONGEST_PIECE))
        return _HeldRequest.like(request, self._bodies, names)

    def _shared_message(self, message: Message) -> Message:
        # Some clients make up ids anew for each request, so the texts are shared by themselves too.
        message.text = self._texts.setdefault(message.text, message.text)
        key: list[Hashable] = [message.role, message.text, message.attachments, message.tool_call_id]
        for tool in message.tool_calls:
            spelled = repr(tool.arguments)
            spelled, tool.arguments = self._arguments.setdefault(spelled, (spelled, tool.arguments))
            key += tool.id, spelled
        earlier = self._messages.setdefault(tuple(key), message)
        if earlier == message:
            return earlier
        return message
