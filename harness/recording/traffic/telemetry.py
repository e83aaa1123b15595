"""Telling an app's telemetry from its other traffic: by the service's host, or by how the app is set up."""

import functools
import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from harness.models import Request
from harness.recording.traffic.own_servers import address_of


class _Service(NamedTuple):
    intake: str  # a pattern for the method and the path. The same hosts also serve prompts, flags and queries
    hosts: str  # a pattern for the end of its own hosts' names
    variables: tuple[str, ...]  # those that name another host
    sdk: str  # a pattern for the `name: value` of a header by which its SDK shows, wherever it was pointed


_OTLP = tuple(f"OTEL_EXPORTER_OTLP{signal}_ENDPOINT" for signal in ("", "_TRACES", "_METRICS", "_LOGS"))
_OTLP_GRPC_PORT = 4317
_SERVICES = (
    _Service(r"POST .*/api/\d+/(envelope|store)/?", r"sentry\.io", ("SENTRY_DSN",), "x-sentry-auth: "),
    _Service(
        "POST .*/v1/(traces|metrics|logs)",
        r"smith\.langchain\.com|cloud\.langfuse\.com|posthog\.com|pydantic\.dev|honeycomb\.io"
        r"|telemetry\.crewai\.com",
        _OTLP,
        "user-agent: (OTel-OTLP-|logfire/)",
    ),
    _Service("POST .*/v1/traces/ingest", r"api\.openai\.com", (), "openai-beta: traces="),
    _Service(
        r"(POST|PATCH) (.*/runs/(multipart|batch)|(.*/api)?(/v\d+)?/runs(/[0-9a-f-]{32,36})?)|GET .*/info",
        r"smith\.langchain\.com",
        ("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT"),
        "user-agent: langsmith-",
    ),
    _Service("POST /(batch|capture|e|i/v0/e)/?", r"posthog\.com", ("POSTHOG_HOST",), "user-agent: posthog-"),
    _Service(
        "POST .*/api/public/(ingestion|otel/v1/traces)",
        r"langfuse\.com",
        ("LANGFUSE_HOST", "LANGFUSE_BASE_URL", "LANGFUSE_BASEURL"),
        "x.langfuse.sdk.name: ",
    ),
)
_HOSTS = re.compile(rf"(^|\.)({'|'.join(service.hosts for service in _SERVICES if service.variables)})$")


def is_telemetry_address(host: str, port: int | None) -> bool:
    """Return whether a connection that we cannot read is bound for a telemetry service or a collector."""
    collectors = [address_of(os.environ[name]) for name in _OTLP if os.environ.get(name)]
    return bool(_HOSTS.search(host)) or port == _OTLP_GRPC_PORT or (host, port) in collectors


@functools.lru_cache(1024)
def _services_at(method: str, url: str) -> list[_Service]:
    line = f"{method} {urlsplit(url).path}"
    return [service for service in _SERVICES if re.fullmatch(service.intake, line)]


def may_be_telemetry(url: str) -> bool:
    """Return whether a POST to this address would be telemetry, going by its path alone."""
    return bool(_services_at("POST", url))


def is_telemetry(request: Request) -> bool:
    """Return whether a request reports to a telemetry service. An app's own API may have the same paths."""
    for service in _services_at(request.method, request.url):
        address = address_of(request.url)
        if (
            re.search(rf"(^|\.)({service.hosts})$", address[0])
            or any(address_of(os.environ.get(name, "")) == address for name in service.variables)
            or any(re.match(service.sdk, f"{name}: {value}") for name, value in request.headers.items())
        ):
            return True
    return False
