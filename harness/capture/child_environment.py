"""What a case's child gets in its environment: the proxy's addresses, trust, and no real key."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from urllib.parse import urlsplit

from harness.capture.authority import Authority
from harness.capture.destinations import is_loopback
from harness.capture.off_loop import off_loop
from harness.capture.proxy import Proxy
from harness.capture.recorder import Recorder
from harness.capture.upstreams import moved_to, origin_of, upstreams
from harness.store.credentials import is_secret, noted_variables


class ChildEnvironment:
    """With an `authority` the run is sealed, and a child's connections reach the proxy by themselves."""

    def __init__(self, recorder: Recorder, proxy: Proxy, authority: Authority | None) -> None:
        self._recorder, self._proxy, self._authority = recorder, proxy, authority
        self._replaced: dict[tuple[str, str], str | None] = {}  # by each name and value that we gave a child

    @off_loop
    def changes(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return what to set for a child that would have had this environment."""
        changes = self._changes(env)
        self._replaced |= {
            (name, new): env.get(name) for name, new in changes.items() if new != env.get(name)
        }
        return changes

    def restored(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return a child's environment without our changes, as for the real server behind an MCP relay."""
        before = {name: self._replaced.get((name, value), value) for name, value in env.items()}
        return {name: value for name, value in before.items() if value is not None}

    def _changes(self, env: Mapping[str, str]) -> dict[str, str]:
        self._recorder.cassettes.scrubber.learn_from(env)
        changes, ports = self._redirections(env)
        if self._authority:
            return changes | self._authority.variables(env) | _past_own_proxy(env)
        if self._recorder.live:
            return changes | _past_own_proxy(env)
        return changes | self._closed_proxy(ports) | self._placeholders(env)

    def _redirections(self, env: Mapping[str, str]) -> tuple[dict[str, str], set[int]]:
        """Return the base URLs to set, and the proxy's ports that the child is given.

        Under the seal, a variable that is unset stays so, or it would hide the child's own `.env` file.
        """
        changes, ports = {}, set()
        for name, url in upstreams(env).items():
            parts = urlsplit(url)
            if parts.hostname == "127.0.0.1" and parts.port in self._proxy.origins:  # as from posix_spawn
                ports.add(parts.port)
            elif (env.get(name) or not self._authority) and not self._recorder.passthrough.covers_url(url):
                ports.add(port := self._proxy.port_for(origin_of(url)))
                changes[name] = moved_to(url, port)
        return changes, ports

    def _closed_proxy(self, ports: set[int]) -> dict[str, str]:
        closed = f"http://127.0.0.1:{self._proxy.port_for(None)}"
        spared = ",".join([*sorted(f"127.0.0.1:{port}" for port in ports), *self._passed_through()])
        proxies = _both_cases(HTTP_PROXY=closed, HTTPS_PROXY=closed, ALL_PROXY=closed, NO_PROXY=spared)
        return proxies | {"NODE_USE_ENV_PROXY": "1"}

    def _passed_through(self) -> Iterator[str]:
        """Some clients match no port in NO_PROXY. A bare loopback name would open Ollama's port too,
        so those clients come to the proxy, which forwards them."""
        for address in self._recorder.cassettes.project.settings.passthrough:
            parts = urlsplit(f"//{address.removesuffix(':*')}")
            host = parts.hostname or ""
            if not is_loopback(host):
                yield host
                continue
            for name in ("localhost", "127.0.0.1"):
                if self._recorder.passthrough.covers(name, parts.port or 0):
                    yield f"{name}:{parts.port}" if parts.port else name

    @cached_property
    def _noted(self) -> dict[str, str]:
        roots = self._recorder.cassettes.name_roots
        return {name: value for root in roots for name, value in noted_variables(root).items()}

    def _placeholders(self, env: Mapping[str, str]) -> dict[str, str]:
        """A call that gets past us then fails. A key is replaced under any name that it is given."""
        real = {os.environ.get(name, ""): placeholder for name, placeholder in self._noted.items()}
        by_value = {name: real[value] for name, value in env.items() if value in real and is_secret(value)}
        return by_value | {name: placeholder for name, placeholder in self._noted.items() if env.get(name)}


def _past_own_proxy(env: Mapping[str, str]) -> dict[str, str]:
    """A company's proxy cannot reach ours."""
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in env):
        return {}
    spared = env.get("no_proxy") or env.get("NO_PROXY") or ""
    is_spared = spared == "*" or "127.0.0.1" in spared.split(",")
    return {} if is_spared else _both_cases(NO_PROXY=f"{spared},127.0.0.1".lstrip(","))


def _both_cases(**variables: str) -> dict[str, str]:
    lower = {name.lower(): value for name, value in variables.items()}
    return variables if os.name == "nt" else variables | lower
