"""Destinations that are not recorded: the project's own services, and telemetry."""

import ipaddress
import re
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import urlsplit

from harness.models import Request
from harness.store.json_body import parse_json

_TELEMETRY_HOST = re.compile(
    r"(^|\.)(ingest\.([a-z]+\.)?sentry\.io|i\.posthog\.com|(app|us|eu)\.posthog\.com|smith\.langchain\.com)$"
)
_TELEMETRY_PATH = re.compile(
    r"/api/\d+/(envelope|store)/?$"  # Sentry
    r"|/v1/(traces|metrics|logs)$|^/v1/traces/ingest$"  # OTLP, and the OpenAI Agents SDK
    r"|/runs/(multipart|batch)$"  # LangSmith
    r"|^/(batch|capture|i/v0/e)/$"  # PostHog
)
_SHARED_PATH = re.compile(r"/v1/(metrics|logs)$|^/(batch|capture)/$")
_TELEMETRY_FIELD = re.compile(rb'"(resource_?(logs|metrics)|batch|distinct_id)"', re.IGNORECASE)
# The same hosts serve prompts, datasets and feature flags, which do change what an app does.
_CONTENT_PATH = re.compile(r"/(commits|repos|prompts|datasets|examples|flags|decide|feature_flag)\b")


def is_loopback(host: str) -> bool:
    """Return whether a host is this machine."""
    if host == "localhost" or host.endswith(".localhost") or not host:
        return True
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback or address.is_unspecified


def is_telemetry_host(host: str) -> bool:
    """Return whether a host is a telemetry service's."""
    return bool(_TELEMETRY_HOST.search(host))


@lru_cache(1024)
def is_telemetry(method: str, url: str) -> bool:
    """Return whether an address looks like a telemetry endpoint."""
    parts = urlsplit(url)
    if is_telemetry_host(parts.hostname or ""):
        return not _CONTENT_PATH.search(parts.path)
    return method == "POST" and bool(_TELEMETRY_PATH.search(parts.path))


def carries_telemetry(request: Request) -> bool:
    """Return whether a request is telemetry.

    An app's own API may have a `/v1/logs` or a `/batch/` too, so on other hosts the body decides.
    """
    if not is_telemetry(request.method, request.url):
        return False
    parts = urlsplit(request.url)
    if is_telemetry_host(parts.hostname or "") or not _SHARED_PATH.search(parts.path):
        return True
    return parse_json(request.body) is None or bool(_TELEMETRY_FIELD.search(request.body))


class Passthrough:
    """`host:port`, or `host` for every port. The names of loopback stand for one another."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._allowed: set[tuple[str, int | None]] = set()
        for address in addresses:
            parts = urlsplit(f"//{address.removesuffix(':*')}")
            self._allowed.add((_canonical(parts.hostname or ""), parts.port))

    def __bool__(self) -> bool:
        return bool(self._allowed)

    def hosts(self, port: int | None) -> list[str]:
        """Return the hosts that are let through on this port, or on any when it is None."""
        return [host for host, allowed in self._allowed if port is None or allowed in (None, port)]

    def covers(self, host: str, port: int | None) -> bool:
        """Return whether a host and port are let through."""
        return _canonical(host) in self.hosts(port)

    def covers_url(self, url: str) -> bool:
        """Return whether a URL is let through."""
        parts = urlsplit(url)
        return self.covers(parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))


def _canonical(host: str) -> str:
    return "localhost" if host in ("127.0.0.1", "::1") else host.lower()
