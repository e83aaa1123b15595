"""The variables that tell a child process where its models are, and where each would have led."""

import contextlib
from collections.abc import Mapping
from urllib.parse import urlsplit

from harness.providers.registry import PROVIDERS
from harness.providers.vendors import anthropic

ANTHROPIC = anthropic.API_URL
_PORTS = {"http": 80, "https": 443}


def upstreams(env: Mapping[str, str]) -> dict[str, str]:
    """Return the base URL of each variable that is set in this environment."""
    urls = {}
    for provider in PROVIDERS.values():
        for name in provider.url_variables:
            value = env.get(name, "").strip()
            if value:
                with contextlib.suppress(ValueError):  # the child's own client says what is wrong with it
                    urls[name] = provider.url_readers.get(name, str)(value)
    return {name: url for name, url in urls.items() if origin_of(url)}


def origin_of(url: str) -> str | None:
    """Return the scheme, host and port of an HTTP URL, or None for any other text."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.hostname and parts.port != 0:
            address = parts.netloc.rpartition("@")[2].lower().removesuffix(f":{_PORTS[parts.scheme]}")
            return f"{parts.scheme}://{address}"
    return None


def moved_to(url: str, port: int) -> str:
    """Return the same URL on a port of loopback."""
    parts = urlsplit(url)
    user, at, _ = parts.netloc.rpartition("@")
    return parts._replace(scheme="http", netloc=f"{user}{at}127.0.0.1:{port}").geturl()
