"""A failed call as http.client and urllib3 raise it. A live one is raised from its record too."""

import builtins
import errno
import http.client
import re
import socket
import sys
from dataclasses import dataclass
from typing import Any

from harness.intercept.clients.replies import ConnectTimeout, is_connect_timeout, is_hang_up
from harness.models import Ending, Response
from harness.recording.live import LiveCall


@dataclass(frozen=True)
class Failure:
    """How a call failed, in terms that any socket client can raise."""

    ending: Ending
    name: str  # of the exception, which may be another client's
    message: str

    @property
    def never_connected(self) -> bool:
        return is_connect_timeout(self.name) or (self.ending == "connect" and not is_hang_up(self.name))

    def before_reply(self, connection: Any) -> Exception:
        """Return what the client raises when no reply began."""
        if not self.never_connected:
            return self.system_error() or http.client.RemoteDisconnected(self.message)
        error = self.system_error() or ConnectionRefusedError(errno.ECONNREFUSED, self.message)
        urllib3 = sys.modules.get("urllib3.connection")
        if urllib3 and isinstance(connection, urllib3.HTTPConnection):
            return _as_urllib3_wraps(error, connection)
        return error

    def system_error(self) -> OSError | None:
        """Return what the socket raised, or None, as when a body just stops."""
        import ssl

        if self.ending == "timeout":
            return TimeoutError(self.message or "timed out")
        kinds = (getattr(module, self.name, None) for module in (builtins, socket, ssl))
        kind = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, OSError)), None)
        if kind is None:
            return None
        if issubclass(kind, ssl.SSLError):
            return kind(ssl.SSL_ERROR_SSL, self.message)
        numbered = re.fullmatch(r"\[Errno (-?\d+)\] (.*)", self.message)
        return kind(int(numbered[1]), numbered[2]) if numbered else kind(self.message)


def _as_urllib3_wraps(error: OSError, connection: Any) -> Exception:
    import ssl

    errors = sys.modules["urllib3.exceptions"]
    wrapped: Exception = error
    if isinstance(error, TimeoutError):
        message = f"Connection to {connection.host} timed out. (connect timeout={connection.timeout})"
        wrapped = errors.ConnectTimeoutError(connection, message)
    elif isinstance(error, socket.gaierror) and hasattr(errors, "NameResolutionError"):  # since urllib3 2
        wrapped = errors.NameResolutionError(connection.host, connection, error)
    elif not isinstance(error, ssl.SSLError):
        wrapped = errors.NewConnectionError(connection, f"Failed to establish a new connection: {error}")
    return wrapped


def recorded(reply: Response) -> Failure:
    """Return how a reply that is not complete ended. It is a miss if the app was the one to stop then."""
    ending, error = reply.ending, reply.error
    if ending in ("abandoned", "cancelled"):
        reply.overrun()
    return Failure(ending, error.type, error.message) if error else Failure(ending, "", ending)


def end_with(call: LiveCall, error: BaseException) -> Failure | None:
    """End a live call as the error says, and return its failure.

    None: it is not the network's, or recorded.
    """
    ending: Ending
    if isinstance(error, TimeoutError | ConnectTimeout):
        ending = "timeout"
    elif isinstance(error, OSError | http.client.HTTPException):
        ending = "cut" if call.begun else "connect"
    else:
        call.discard()
        return None
    call.end(ending, error)
    return Failure(ending, type(error).__name__, str(error))
