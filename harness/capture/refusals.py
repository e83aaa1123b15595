"""Refusing what cannot be recorded, and saying what to do about it."""

import contextlib
import ipaddress
import os
from typing import NoReturn

from harness.capture.context import CaseContext
from harness.capture.destinations import Addresses
from harness.capture.own_servers import address_of
from harness.capture.problem import Problem
from harness.capture.recorder import Recorder
from harness.capture.upstreams import upstreams
from harness.errors import CallRefused
from harness.providers.routes import is_model_url, provider_at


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


def not_sealed(reason: str) -> str:
    """Return the line of a run that has no seal."""
    unseen = (
        "Native code, and a child that ignores the proxy variables, can go live unseen. "
        "If such a child reads a base-URL variable, set that under env in [tool.harness]."
    )
    return f"This run is not sealed: {reason}. {unseen}"


def refuse_elsewhere(recorder: Recorder, context: CaseContext | None, message: str) -> NoReturn:
    """Refuse what a child or native code did. By now its case may have ended."""
    problem = Problem(kind="blocked", message=recorder.cassettes.scrubber.text(message))
    if context is not None and context is recorder.context():
        recorder.refuse(context, problem)
    recorder.strays.ledger.note(problem)
    raise CallRefused(problem.message)
