"""How a message gives an address that was blocked, and the settings that it offers for it."""

import contextlib
import ipaddress
import os

from harness.providers.routes import is_model_url, provider_at
from harness.recording.traffic.destinations import Addresses
from harness.recording.traffic.own_servers import address_of
from harness.recording.traffic.upstreams import upstreams

KEEP_OUT = "Name the function that makes it under the suite's tools=."


def shown(host: str, port: int | None) -> str:
    """Return an address as messages and settings give it."""
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def way_round(host: str, port: int | None, path: str = "") -> str:
    """Return a sentence on the settings for an address. A model's gets none: its calls would go live."""
    address = shown(host, port)
    named = Addresses([shown(*address_of(url)) for url in upstreams(os.environ).values()])
    if provider_at(host, str(port)) or named.covers(host, port) or is_model_url(f"//{address}{path}"):
        return ""
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(host).is_global:  # it may be any provider's
            return ""
    return (
        f' If the service is the test\'s own, add passthrough = ["{address}"] to [tool.harness]. '
        "If the app can do without it, list it under block."
    )
