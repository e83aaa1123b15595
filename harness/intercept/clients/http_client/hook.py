"""The hook in http.client, which urllib, urllib3, requests and boto3 all send through.

It changes methods and replaces no class, so it holds for pools and for names imported before it.
"""

import functools
from types import ModuleType
from typing import Any

from harness.intercept.clients.http_client.stand_in import StandIn, pool_timeouts
from harness.models import Timeouts
from harness.recording.recorder import Recorder

# The classes that have a `connect` of their own, by module.
CONNECTIONS = {
    "http.client": ("HTTPConnection", "HTTPSConnection"),
    "urllib3.connection": ("HTTPConnection", "HTTPSConnection"),
    "httplib2": ("HTTPConnectionWithTimeout", "HTTPSConnectionWithTimeout"),
}


def patch(module: ModuleType, recorder: Recorder) -> list[tuple[Any, str, Any]]:
    """Return the attributes to set on a module's connection classes."""
    kinds = [vars(module)[name] for name in CONNECTIONS[module.__name__]]
    changes = [(kind, "connect", _put_off(kind.connect, recorder)) for kind in kinds]
    if module.__name__ == "http.client":
        changes.append((kinds[0], "putrequest", _diverted(kinds[0].putrequest, recorder)))
    return changes


def patch_pool(module: ModuleType, _recorder: Recorder) -> list[tuple[Any, str, Any]]:
    """Return the attributes to set on urllib3's pools, so that a request's read timeout is known."""
    make_request = module.HTTPConnectionPool._make_request

    @functools.wraps(make_request)
    def make_timed_request(pool: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(options.get("timeout"), module.Timeout):
            return make_request(pool, *arguments, **options)
        timeout = options["timeout"].clone()
        timeout.start_connect()  # its total leaves the reply what connecting has not used
        seconds = timeout.read_timeout
        if not isinstance(seconds, int | float):  # urllib3 1 has an object that stands for the default
            seconds = None
        token = pool_timeouts.set(Timeouts(read=seconds))
        try:
            return make_request(pool, *arguments, **options)
        finally:
            pool_timeouts.reset(token)

    return [(module.HTTPConnectionPool, "_make_request", make_timed_request)]


def _origin(connection: Any) -> str:
    """The server that is meant, also through a proxy's tunnel."""
    host, port = connection.host, connection.port
    if connection._tunnel_host:
        host, port = connection._tunnel_host, connection._tunnel_port
    scheme = "https" if connection.default_port == 443 else "http"
    host = f"[{host.strip('[]')}]" if ":" in host else host
    return f"{scheme}://{host}:{port or connection.default_port}"


def _is_unhooked(connection: Any, recorder: Recorder) -> bool:
    """Whether the connection is of a client that lost its hook, which must not keep the part it inherits."""
    return bool(recorder.unhooked) and any(
        kind.__module__.partition(".")[0] in recorder.unhooked for kind in type(connection).__mro__
    )


def _put_off(connect: Any, recorder: Recorder) -> Any:
    """Clients connect before they say what they want, and in replay nothing may connect."""

    @functools.wraps(connect)
    def connect_later(connection: Any) -> Any:
        # In the middle of a request, `putrequest` has already chosen to leave it alone.
        idle = connection._HTTPConnection__state == "Idle"
        if not idle or _is_unhooked(connection, recorder) or recorder.scope_for(_origin(connection)) is None:
            return connect(connection)
        connection.sock = StandIn(connection, recorder)
        if hasattr(connection, "cert_reqs"):  # urllib3 warns now of a connection that is not verified
            connection.is_verified = connection.cert_reqs not in ("CERT_NONE", "NONE", 0)
        return None

    return connect_later


def _diverted(putrequest: Any, recorder: Recorder) -> Any:
    @functools.wraps(putrequest)
    def put_request(connection: Any, method: str, url: str, *arguments: Any, **options: Any) -> None:
        putrequest(connection, method, url, *arguments, **options)
        if isinstance(connection.sock, StandIn):
            connection.sock = connection.sock.real
        if _is_unhooked(connection, recorder):
            return
        # A request to a proxy that does not tunnel holds the whole URL.
        target = url if url.lower().startswith(("http://", "https://")) else _origin(connection) + url
        if method != "CONNECT" and (scope := recorder.scope_for(target)):
            connection.sock = StandIn(connection, recorder)
            connection.sock.expect(scope, target)
            if hasattr(connection, "_expect_header_set"):  # botocore would wait on the socket for a 100
                connection._expect_header_set = False

    return put_request
