"""Collects a live response as the app reads it, and hands it over before the app sees its end."""

import threading
from collections.abc import Awaitable, Callable, Iterable

from harness.capture.clock import elapsed
from harness.models import ClientError, Ending, Headers, Response

MOST_BODY_BYTES = 100 * 2**20
_MOST_WAIT_FOR_REPLY = 600.0  # seconds: the SDKs' own default timeout
_MOST_PAUSE = 10.0  # between two chunks

OnError = Callable[[BaseException], object]  # ends the call as the client's error says


class LiveCall:
    """A hook sends the request itself, and reports here: `begin`, each `read`, then `end` without fail.

    `on_end` passes the response, or None if it is discarded, to be written. Past `most_bytes` it is
    discarded, and `on_too_large` may raise.
    With `drain`, the hook reads on when the app closes the stream, since another case needs all of it.
    """

    def __init__(
        self,
        on_end: Callable[[Response | None], None] = lambda _: None,
        on_too_large: Callable[[], None] = lambda: None,
        *,
        drain: bool = False,
        most_bytes: int = MOST_BODY_BYTES,
    ) -> None:
        self._on_end, self._on_too_large, self.drain = on_end, on_too_large, drain
        self._most_bytes = most_bytes
        self._chunks: list[bytes] = []
        self._size = 0
        self._response = Response(None, {}, self._chunks)
        self._started = self._last_heard = elapsed()
        self._ending = threading.RLock()
        self._ending_begun = False
        self.is_over = False

    @property
    def begun(self) -> bool:
        return self._response.status is not None

    def is_alive(self) -> bool:
        """Return whether it is still worth waiting for, once its case has returned."""
        return elapsed() - self._last_heard < (_MOST_PAUSE if self.begun else _MOST_WAIT_FOR_REPLY)

    def begin(self, status: int, headers: Iterable[tuple[str, str]], http_version: str = "HTTP/1.1") -> None:
        """Note the head of the response."""
        self._response.status, self._last_heard = status, elapsed()
        self._response.headers, self._response.http_version = Headers(headers), http_version

    def read(self, source: Callable[[], bytes], on_error: OnError) -> bytes:
        """Return the next decompressed chunk from `source`, once it is noted. No bytes end the call."""
        try:
            chunk = source()
        except BaseException as error:
            on_error(error)
            raise
        return self._passed_on(chunk)

    async def read_async(self, source: Callable[[], Awaitable[bytes]], on_error: OnError) -> bytes:
        """Do as `read` does, for an async client."""
        try:
            chunk = await source()
        except BaseException as error:
            on_error(error)
            raise
        return self._passed_on(chunk)

    def _passed_on(self, chunk: bytes) -> bytes:
        if chunk:
            self.add(chunk)
        else:
            self.end()
        return chunk

    def add(self, chunk: bytes) -> None:
        """Note a decompressed chunk that is read ahead of the app."""
        self._last_heard = elapsed()
        self._size += len(chunk)
        if self._size <= self._most_bytes:
            self._chunks.append(chunk)
        else:
            self.discard()
            self._on_too_large()

    def end(self, ending: Ending = "complete", error: BaseException | None = None) -> None:
        """Hand the response over to be written. Only the first `end` or `discard` counts."""
        is_whole = self._response.headers.get("content-length") == str(self._size)
        self._finish(
            Response(
                self._response.status,
                self._response.headers,
                self._chunks,
                "complete" if ending == "abandoned" and is_whole else ending,
                ClientError(type(error).__name__, str(error)) if error else None,
                elapsed() - self._started,
                self._response.http_version,
            )
        )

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
