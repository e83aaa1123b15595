"""What an http.client connection has for a socket during a recorded request.

The client writes and parses real HTTP, so its streaming, redirects, retries and errors stay its own.
"""

import contextlib
import io
import socket
from contextvars import ContextVar
from http.client import HTTPException
from typing import Any

from harness.host.sending import sending
from harness.intercept.clients.http_client import socket_errors, socket_reply
from harness.intercept.clients.replies import ConnectTimeout
from harness.models import Request, Timeouts
from harness.recording.live import LiveCall
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope

# While one of urllib3's pools makes a request. It tells the connection its read timeout only after sending.
pool_timeouts: ContextVar[Timeouts | None] = ContextVar("pool_timeouts", default=None)


class StandIn:
    """Serves one request. Its reply takes it off the connection, so a pool never holds one of these."""

    def __init__(self, connection: Any, recorder: Recorder) -> None:
        self._connection, self._recorder = connection, recorder
        self.real: Any = connection.sock.real if isinstance(connection.sock, StandIn) else connection.sock
        self._reply: socket_reply.Reader | None = None
        self._call: LiveCall | None = None  # sent, and its reply not yet asked for
        self._failure: Exception = HTTPException("The request is shorter than its headers say.")

    def expect(self, scope: Scope, url: str) -> None:
        """Get ready for a request to `url`."""
        import h11

        self._scope, self._request = scope, Request("", url, {}, b"")
        self._parser = h11.Connection(h11.SERVER)
        self._written: list[bytes] = []
        self._body: list[bytes | bytearray] = []

    def sendall(self, data: Any) -> None:
        """Take the client's bytes, and ask the recorder once the request is whole."""
        import h11

        if not (piece := bytes(memoryview(data))):
            return
        self._written.append(piece)
        self._parser.receive_data(piece)
        while (event := self._parser.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
            if isinstance(event, h11.Request):
                self._request.method = event.method.decode()
                self._request.headers = {k.decode(): v.decode("latin-1") for k, v in event.headers}
            elif isinstance(event, h11.Data):
                self._body.append(event.data)
            else:
                self._request.body = b"".join(self._body)
                self._ask()

    def _ask(self) -> None:
        self._request.timeouts = pool_timeouts.get() or Timeouts(read=self.gettimeout())
        answer = self._recorder.answer(self._scope, self._request)
        if isinstance(answer, LiveCall):
            self._send(answer)
        elif answer.status is None:
            self._fail(socket_errors.recorded(answer))
        else:
            self._reply = socket_reply.played(self._request, answer)

    def _send(self, call: LiveCall) -> None:
        try:
            with sending():
                if self.real is None:
                    self._connect()
                # A server may answer and hang up before it has read a large body. The read will tell.
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                    for piece in self._written:
                        self.real.sendall(piece)
        except BaseException as error:
            if (failure := socket_errors.end_with(call, error)) is None:
                raise
            self._fail(failure, error)
        else:
            self._call = call

    def _connect(self) -> None:
        connection = self._connection
        connection.sock = None
        try:
            connection.connect()
        except Exception as error:
            # urllib3 wraps the system's error, and the recording must serve any client.
            cause = error if isinstance(error, OSError) else error.__context__
            if isinstance(cause, TimeoutError):
                raise ConnectTimeout(str(cause)) from error
            raise cause if isinstance(cause, OSError) else error from None
        finally:
            self.real, connection.sock = connection.sock, self

    def _fail(self, failure: socket_errors.Failure, cause: BaseException | None = None) -> None:
        """Raise where the client would: urllib, for one, wraps only what goes wrong while it sends."""
        self._failure = failure.before_reply(self._connection)
        self._failure.__cause__ = cause
        if failure.never_connected:
            raise self._failure
        if getattr(self._connection, "proxy", None):  # or urllib3 blames the proxy for the server's fault
            self._connection._has_connected_to_proxy = True

    def makefile(self, *_: Any) -> io.BufferedReader:
        """Return what the client reads the reply from."""
        call, self._call = self._call, None
        if call is not None:
            try:
                self._reply = socket_reply.live(self._request.method, call, self.real)
            except BaseException as error:
                if (failure := socket_errors.end_with(call, error)) is None:
                    raise
                self._fail(failure, error)
        if self._reply is not None and self._connection.sock is self:
            self._connection.sock = None  # the client connects again for its next request
            self.close()
        return io.BufferedReader(self._reply or socket_reply.failing(self._failure))

    def close(self) -> None:
        """Close the real socket, if any. A reply that was never asked for counts as cancelled."""
        try:
            if self._call is not None:
                self._call.end("cancelled")
        finally:
            if self.real is not None:
                self.real.close()  # a reply that is being read keeps it open

    def settimeout(self, seconds: float | None) -> None:
        self._connection.timeout = seconds
        if self.real is not None:
            self.real.settimeout(seconds)

    def gettimeout(self) -> float | None:
        timeout = self._connection.timeout
        if timeout is None or isinstance(timeout, int | float):
            return timeout
        return socket.getdefaulttimeout()

    def setsockopt(self, *option: Any) -> None:
        if self.real is not None:
            self.real.setsockopt(*option)

    def shutdown(self, how: int) -> None:
        if self.real is not None:
            self.real.shutdown(how)
