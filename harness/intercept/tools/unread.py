"""Notices a recorded tool that calls a model as it really runs, or talks in a way that we do not read."""

import contextlib
import functools
import importlib
import re
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import wrapt

from harness.host import in_tool
from harness.host.patches import Patches
from harness.intercept.seal.greeting import read_greeting
from harness.providers.routes import is_model_url, provider_at

# The last is asyncio's TLS.
_SENDERS = (
    (socket.socket, "send"),
    (socket.socket, "sendall"),
    (ssl.SSLSocket, "send"),
    (ssl.SSLObject, "write"),
)
_UPGRADE = re.compile(rb"\r\nupgrade: *websocket\r\n", re.IGNORECASE)
_GRPC_CALLS = [f"{sends}{gets}MultiCallable" for sends in ("Unary", "Stream") for gets in ("Unary", "Stream")]
# Of connections that a tool may use again.
_ways: WeakKeyDictionary[object, in_tool.Way] = WeakKeyDictionary()

_Senders = Iterable[tuple[type, str]]  # a library's methods that send, each by its class and its name


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Note on each running tool what it sends, by sockets and by libraries that may use native ones."""
    is_over = False

    def patch_library(module: ModuleType) -> None:
        if not is_over:
            way, senders_in = _LIBRARIES[module.__name__]
            patches.set((kind, name, _noting(way, vars(kind)[name])) for kind, name in senders_in(module))

    with Patches() as patches:
        patches.set((kind, name, _noting_bytes(getattr(kind, name))) for kind, name in _SENDERS)
        for library in _LIBRARIES:
            wrapt.register_post_import_hook(patch_library, library)
        try:
            yield
        finally:
            is_over = True


def _noting_bytes(send: Callable[..., Any]) -> Callable[..., Any]:
    def noted(connection: Any, data: Any, *flags: Any) -> Any:
        if in_tool.running_tool() and (way := _way_of(connection, data)):
            in_tool.note(way)
        return send(connection, data, *flags)

    return noted


def _way_of(connection: Any, data: Any) -> in_tool.Way | None:
    head = bytes(data[:8192]) if isinstance(data, bytes | bytearray | memoryview) else b""
    greeting, host = read_greeting(head), getattr(connection, "server_hostname", None) or ""
    is_upgrade = greeting.kind == "http" and _UPGRADE.search(head)
    if provider_at(host, None) or (greeting.kind == "http" and is_model_url(greeting.target)):
        if is_upgrade:
            _ways[connection] = "model"
        return "model"
    if is_upgrade:
        _ways[connection] = "a WebSocket"
    elif greeting.kind == "http2":
        _ways[connection] = "HTTP/2"
    return _ways.get(connection)


def _grpc_senders(grpc: ModuleType) -> _Senders:
    """A stub's methods are instances of these public classes, whenever its channel was made."""
    if not hasattr(grpc, "aio"):  # the app's own module of that name
        return
    with contextlib.suppress(ImportError):
        importlib.import_module("grpc._channel")  # which grpc leaves until the first channel
    for base in (getattr(module, name) for module in (grpc, grpc.aio) for name in _GRPC_CALLS):
        for kind in base.__subclasses__():
            for name in {"__call__", "with_call", "future"} & vars(kind).keys():
                yield kind, name


def _websockets_senders(frames: ModuleType) -> _Senders:
    return [(frames.Frame, "serialize")]


def _aiohttp_senders(client: ModuleType) -> _Senders:
    kind = client.ClientWebSocketResponse
    return [(kind, name) for name in {"send_str", "send_bytes", "send_frame"} & vars(kind).keys()]


# By module. gRPC has native sockets, and so has any async client under uvloop.
_LIBRARIES: dict[str, tuple[in_tool.Way, Callable[[ModuleType], _Senders]]] = {
    "grpc": ("gRPC", _grpc_senders),
    "websockets.frames": ("a WebSocket", _websockets_senders),
    "aiohttp.client_ws": ("a WebSocket", _aiohttp_senders),
}


def _noting(way: in_tool.Way, call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def noted(*arguments: Any, **keywords: Any) -> Any:
        in_tool.note(way)
        return call(*arguments, **keywords)

    return noted
