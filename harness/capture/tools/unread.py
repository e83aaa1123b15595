"""Notices a recorded tool that calls a model as it really runs, or talks in a way that we do not read."""

import contextlib
import functools
import importlib
import re
import socket
import ssl
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import wrapt

from harness.capture import in_tool
from harness.capture.patches import Patches
from harness.capture.seal.greeting import read_greeting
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


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Note on each running tool what it sends, by sockets and by gRPC, which has native ones."""
    is_over = False

    def patch_grpc(grpc: ModuleType) -> None:
        if not is_over:
            patches.set(_grpc_patches(grpc))

    with Patches() as patches:
        patches.set((kind, name, _noting_bytes(getattr(kind, name))) for kind, name in _SENDERS)
        wrapt.register_post_import_hook(patch_grpc, "grpc")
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


def _grpc_patches(grpc: ModuleType) -> Iterator[tuple[type, str, Any]]:
    """A stub's methods are instances of these public classes, whenever its channel was made."""
    if not hasattr(grpc, "aio"):  # the app's own module of that name
        return
    with contextlib.suppress(ImportError):
        importlib.import_module("grpc._channel")  # which grpc leaves until the first channel
    for base in (getattr(module, name) for module in (grpc, grpc.aio) for name in _GRPC_CALLS):
        for kind in base.__subclasses__():
            for name in {"__call__", "with_call", "future"} & vars(kind).keys():
                yield kind, name, _noting_grpc(vars(kind)[name])


def _noting_grpc(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def noted(*arguments: Any, **keywords: Any) -> Any:
        in_tool.note("gRPC")
        return call(*arguments, **keywords)

    return noted
