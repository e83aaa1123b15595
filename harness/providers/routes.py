"""Finding the route and the provider of a request. The path and the body choose; the host only names."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from harness.providers.provider import Errors, Provider, Route
from harness.providers.registry import PROVIDERS
from harness.providers.values import Json, load, obj, string

_URL = re.compile(r"(?:\w+://)?(?:[^/?#]*@)?(?P<host>\[[^]/]*]|[^/?#:]*)(?::(?P<port>\d*))?(?P<path>[^?#]*)")
_STATEFUL_FIELDS = ("background", "conversation", "conversation_id", "container")
_VERSIONED = re.compile(r"/v1/(completions|responses|messages|embeddings)$")


class Endpoint(NamedTuple):
    """What a model call is addressed to."""

    route: Route
    provider: Provider  # the one that the host names, or else the route's own
    errors: Errors  # as they would come from there
    model: str | None
    request: Json  # the body, parsed
    certain: bool  # the address alone says that this is a model's API

    @property
    def is_stateless(self) -> bool:
        """Whether the request alone decides the reply: it is no job, and joins no conversation."""
        return self.route.method == "POST" and not any(map(self.request.get, _STATEFUL_FIELDS))


@lru_cache(maxsize=512)
def is_model_url(url: str) -> bool:
    """Return whether a POST to this address may ask a model something."""
    _, _, candidates = _read_url(url)
    return any(route.method == "POST" for _, route, _ in candidates)


@lru_cache(maxsize=512)
def may_be_for_embeddings(url: str) -> bool:
    """Return whether a request to this address may be answered with vectors."""
    _, _, candidates = _read_url(url)
    return any(route.reader.operation == "embeddings" for _, route, _ in candidates)


def find_endpoint(method: str, url: str, body: bytes | Json) -> Endpoint | None:
    """Return what a request is addressed to, or None when it is not a model call. `body` may be parsed."""
    method = method.upper()
    host, versioned, candidates = _read_url(url)
    request = body if isinstance(body, dict) else obj(load(body)) if candidates else {}
    for owner, route, path_model in candidates:
        if route.method != method or (route.fields and request.keys().isdisjoint(route.fields)):
            continue
        model = path_model or string(request.get("model") or request.get("agent")) or None
        if route.generic and not (model or host):
            continue
        errors = host.errors if host and host.rewrites_errors else route.errors or owner.errors
        certain = not route.told_by_reply and (not route.generic or versioned or host is not None)
        return Endpoint(route, host or owner, errors, model, request, certain)
    return None


@lru_cache(maxsize=512)
def _read_url(url: str) -> tuple[Provider | None, bool, list[tuple[Provider, Route, str]]]:
    """Return the host's provider, whether the path is a usual `/v1` one, and each route that fits it."""
    parts = _URL.match(url)
    assert parts  # every group may be empty
    path = parts["path"].rstrip("/").replace("%3A", ":")
    candidates = [
        (owner, route, unquote(found.groupdict().get("model") or ""))
        for owner in PROVIDERS.values()
        for route in owner.routes
        if (found := re.search(route.path + "$", path))
    ]
    return provider_at(parts["host"].lower(), parts["port"]), bool(_VERSIONED.search(path)), candidates


def provider_at(host: str, port: str | None) -> Provider | None:
    """Return the provider that a host belongs to, or else the one that a port is known for."""
    for provider in PROVIDERS.values():
        if provider.host and re.search(rf"(^|\.){provider.host}$", host):
            return provider
    return next((each for each in PROVIDERS.values() if each.port and str(each.port) == port), None)
