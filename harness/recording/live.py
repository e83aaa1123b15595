"""Collects a live response as the app reads it, and hands it over before the app sees its end."""

import threading
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from harness.errors import HarnessError
from harness.host.clock import elapsed
from harness.models import ClientError, Ending, Headers, Packing, Request, Response
from harness.wire import packing
from harness.wire.on_wire import Head, decoded

MOST_BODY_BYTES = 100 * 2**20
TOO_LARGE = f"is larger than {MOST_BODY_BYTES // 2**20} MB, the most that a recording holds"
_MOST_WAIT_FOR_REPLY = 600.0  # seconds: the SDKs' own default timeout
_MOST_PAUSE = 10.0  # between two chunks

OnError = Callable[[BaseException], object]  # ends the call as the client's error says


class LiveCall:
    """A hook sends the request itself, and reports here: `begin`, each `read`, then `end` without fail.

    `on_end` passes the response, or None if it is discarded, to be written. One that cannot be kept, as past
    `most_bytes`, is discarded. `on_unkept` then hears why, in words that follow "The reply", and may raise.
    With `drain`, the hook reads on when the app closes the stream, since another case needs all of it.
    """

    def __init__(
        self,
        on_end: Callable[[Response | None], None] = lambda _: None,
        on_unkept: Callable[[str], None] = lambda _: None,
        *,
        request: Request | None = None,
        drain: bool = False,
        most_bytes: int = MOST_BODY_BYTES,
        on_head: Callable[[Response], None] = lambda _: None,
    ) -> None:
        self._on_end, self._on_unkept, self.drain = on_end, on_unkept, drain
        self._most_bytes, self._on_head = most_bytes, on_head
        self._accept_encoding = request.headers.get("accept-encoding", "") if request else ""
        self._pieces: list[bytes] = []
        self._size = 0
        self._length: int | None = None  # of the body, as the head tells it
        self._is_unpacked = False
        self._response = Response(None, timeouts=request.timeouts if request else None)
        self._started = self._last_heard = self._waiting_since = elapsed()
        self._ending = threading.RLock()
        self._ending_begun = False
        self.is_over = False

    @classmethod
    def unrecorded(cls) -> "LiveCall":
        """Return a call that the hook sends, and of which nothing is kept."""
        return cls(most_bytes=0)

    @property
    def begun(self) -> bool:
        return self._response.status is not None

    def is_alive(self) -> bool:
        """Return whether it is still worth waiting for, once its case has returned."""
        return elapsed() - self._last_heard < (_MOST_PAUSE if self.begun else _MOST_WAIT_FOR_REPLY)

    def begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        """Note the start of a response that did not come over HTTP, such as a tool's."""
        self._response.status, self._response.headers = status, Headers(headers)
        self.note_arrival()

    def begin_http(self, head: Head, *, is_unpacked: bool = False) -> None:
        """Note the head of the response. With `is_unpacked`, the client has undone its content encoding."""
        response = self._response
        try:
            reason, headers = head.reason.decode(), decoded(head.lines, "utf-8")
        except UnicodeDecodeError:
            response.head_encoding = "latin-1"
            reason, headers = head.reason.decode("latin-1"), decoded(head.lines, "latin-1")
        response.reason, response.http_version = reason, head.version
        self.begin(head.status, headers)
        self._on_head(response)
        self._is_unpacked = is_unpacked and "content-encoding" in response.headers
        self._length = None if self._is_unpacked else head.length

    def note_arrival(self) -> None:
        """Note that the client's wait for more of the reply is over."""
        now = elapsed()
        self._response.silence = max(self._response.silence, now - self._waiting_since)
        self._last_heard = self._waiting_since = now

    def read(self, source: Callable[[], bytes], on_error: OnError) -> bytes:
        """Return the body's next piece from `source`, once it is noted. No bytes end the call."""
        self._waiting_since = elapsed()  # what the app did with the last piece was no wait
        try:
            piece = source()
        except BaseException as error:
            on_error(error)
            raise
        return self._passed_on(piece)

    async def read_async(self, source: Callable[[], Awaitable[bytes]], on_error: OnError) -> bytes:
        """Do as `read` does, for an async client."""
        self._waiting_since = elapsed()
        try:
            piece = await source()
        except BaseException as error:
            on_error(error)
            raise
        return self._passed_on(piece)

    def _passed_on(self, piece: bytes) -> bytes:
        if piece:
            self.add(piece)
        else:
            self.note_arrival()
            self.end()
        return piece

    def add(self, piece: bytes) -> None:
        """Note a piece of the body as it came, before the app has it."""
        self.note_arrival()
        self._size += len(piece)
        if self._size > self._most_bytes:
            self._give_up(TOO_LARGE)
            return
        self._pieces.append(piece)
        if self._size == self._length:  # a client that knows the length does not ask for the end
            self.end()

    def end(self, ending: Ending = "complete", error: BaseException | None = None) -> None:
        """Hand the response over to be written. Only the first `end` or `discard` counts."""
        if ending in ("cancelled", "cut", "connect"):  # a shorter timeout would have come first
            self.note_arrival()
        response = replace(
            self._response,
            chunks=self._pieces,
            ending="complete" if ending == "abandoned" and self._length == 0 else ending,
            error=ClientError(type(error).__name__, str(error)) if error else None,
            seconds=elapsed() - self._started,
        )
        try:
            if not self._ending_begun:
                self._unpack(response)
        except packing.TooLarge:
            self._give_up(TOO_LARGE)
        except HarnessError as unreadable:
            self._give_up(str(unreadable))
        self._finish(response)

    def _unpack(self, response: Response) -> None:
        encoding = response.headers.get("content-encoding", "")
        if self._is_unpacked:
            codings, pieces = packing.codings_in(encoding), []
        else:
            codings, response.chunks = packing.unpack(encoding, self._pieces, self._most_bytes)
            pieces = self._pieces
        if codings:
            was_asked_for = packing.are_accepted(codings, self._accept_encoding)
            response.packing = Packing(codings, was_asked_for, pieces, packing.body_digest(response.body))

    def _give_up(self, words: str) -> None:
        self.discard()
        self._on_unkept(words)

    def discard(self) -> None:
        """Write nothing: the call was stopped by us or by Ctrl-C, which says nothing of the provider."""
        self._finish(None)

    def _finish(self, response: Response | None) -> None:
        with self._ending:
            if not self._ending_begun:
                self._ending_begun = True
                try:
                    self._on_end(response)
                finally:
                    self.is_over = True
