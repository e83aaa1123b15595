"""Lets a mock run that stands between httpx's transport and httpcore's pool, as respx does.

Only a request that comes through such a layer to the real pool is the recorder's.
"""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import ModuleType, SimpleNamespace
from typing import Any

from harness.recording.recorder import Recorder

# While a request is with a layer: its httpx module, the request, and the hook that asks the recorder.
Offer = tuple[ModuleType, Any, Callable[..., Any]]
_offer: ContextVar[Offer | None] = ContextVar("offer", default=None)
_ours: weakref.WeakSet[Any] = weakref.WeakSet()


def is_layered(send: Any) -> bool:
    """Return whether a pool's method is other than ours, which `ClientHook` has wrapped once."""
    return getattr(send, "__wrapped__", None) not in _ours


@contextlib.contextmanager
def offering(offer: Offer | None) -> Iterator[None]:
    """Give the offer's hook whatever this thread or task sends to a real pool."""
    token = _offer.set(offer)
    try:
        yield
    finally:
        _offer.reset(token)


def patch(core: ModuleType, _recorder: Recorder) -> list[tuple[type, str, Any]]:
    """Return the attributes to set on httpcore or httpcore2."""
    send, send_async = core.ConnectionPool.handle_request, core.AsyncConnectionPool.handle_async_request

    @functools.wraps(send)
    def handle_request(pool: Any, request: Any) -> Any:
        if (offer := _offer.get()) is None:
            return send(pool, request)
        httpx, asked, hook = offer
        bare = SimpleNamespace(_pool=SimpleNamespace(handle_request=functools.partial(send, pool)))
        body = b"".join(request.stream)
        with offering(None), _core_errors(core, httpx):
            return _response(core, hook(bare, _request(httpx, asked, request, body), offered=True))

    @functools.wraps(send_async)
    async def handle_async_request(pool: Any, request: Any) -> Any:
        if (offer := _offer.get()) is None:
            return await send_async(pool, request)
        httpx, asked, hook = offer
        bare = SimpleNamespace(
            _pool=SimpleNamespace(handle_async_request=functools.partial(send_async, pool))
        )
        body = b"".join([part async for part in request.stream])
        with offering(None), _core_errors(core, httpx):
            return _response(core, await hook(bare, _request(httpx, asked, request, body), offered=True))

    for method in (handle_request, handle_async_request):
        # respx reads the names of the arguments, and does not look through wrappers.
        vars(method)["__signature__"] = inspect.signature(method)
        _ours.add(method)
    return [
        (core.ConnectionPool, "handle_request", handle_request),
        (core.AsyncConnectionPool, "handle_async_request", handle_async_request),
    ]


def _request(httpx: ModuleType, asked: Any, request: Any, body: bytes) -> Any:
    """The request as the layer passed it on. An unchanged URL stays as the app wrote it, for the key."""
    url, to = asked.url, request.url
    if (to.scheme, to.host, to.port, to.target) != (url.raw_scheme, url.raw_host, url.port, url.raw_path):
        url = httpx.URL(scheme=to.scheme.decode(), host=to.host.decode(), port=to.port, raw_path=to.target)
    method, stream = request.method.decode(), httpx.ByteStream(body)
    return httpx.Request(method, url, headers=request.headers, stream=stream, extensions=request.extensions)


def _response(core: ModuleType, response: Any) -> Any:
    return core.Response(
        response.status_code,
        headers=response.headers.raw,
        content=response.stream,
        extensions=response.extensions,
    )


@contextlib.contextmanager
def _core_errors(core: ModuleType, httpx: ModuleType) -> Iterator[None]:
    """A layer expects httpcore's errors, which httpx's are named after."""
    try:
        yield
    except httpx.TransportError as error:
        raise getattr(core, type(error).__name__, type(error))(str(error)) from error
