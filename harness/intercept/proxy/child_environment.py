"""What a case's child gets in its environment: the proxy's addresses, trust, and no real key."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from harness.host.off_loop import off_loop
from harness.intercept.proxy.authority import Authority
from harness.intercept.proxy.bypasses import PORT_VARIABLE
from harness.intercept.proxy.ports import ProxyPorts
from harness.recording.recorder import Recorder
from harness.recording.traffic.destinations import is_loopback
from harness.recording.traffic.upstreams import moved_to, origin_of, upstreams
from harness.rewrite.secrets.credentials import is_secret, noted_variables

_STARTUP = Path(__file__).with_name("startup")
_NO_HOST = "harness.invalid"  # for NO_PROXY, since Windows drops a variable that is empty


class ChildEnvironment:
    """Works out the variables that bring a child to the proxy.

    Under the seal its connections come by themselves. What it sends must be the same either way, so it is
    given no variable that a model's SDK reads, unless it has that one already.
    """

    def __init__(
        self, recorder: Recorder, ports: ProxyPorts, authority: Authority, *, is_sealed: bool
    ) -> None:
        self._recorder, self._ports, self._authority, self._is_sealed = recorder, ports, authority, is_sealed
        self._replaced: dict[tuple[str, str], str | None] = {}  # by each name and value that we gave a child

    @off_loop
    def changes(self, env: Mapping[str, str], *, is_a_cases: bool) -> dict[str, str]:
        """Return what to set for a child that would have had this environment."""
        self._recorder.cassettes.scrubber.learn_from(env)
        changes, ports = self._moved_base_urls(env)
        trust = self._authority.variables(env)
        if self._is_sealed:
            changes |= trust | _past_own_proxy(env)
        else:
            way_in = trust | self._proxy_variables(ports, is_a_cases) | _startup_variables(env)
            # Their names, so that a child can pass them on to its own.
            way_in["HARNESS_VARIABLES"] = ",".join([*way_in, "HARNESS_VARIABLES"])
            changes |= way_in
            if not self._recorder.live:
                changes |= self._placeholders(env)
        self._replaced |= {
            (name, new): env.get(name) for name, new in changes.items() if new != env.get(name)
        }
        return changes

    def restored(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return a child's environment without our changes, as for the real server behind an MCP relay."""
        before = {name: self._replaced.get((name, value), value) for name, value in env.items()}
        return {name: value for name, value in before.items() if value is not None}

    def _moved_base_urls(self, env: Mapping[str, str]) -> tuple[dict[str, str], set[int]]:
        """Return the base URLs to set, and the proxy's ports that the child is given."""
        changes, ports = {}, set()
        for name, url in upstreams(env).items():
            parts, origin = urlsplit(url), origin_of(url)
            if parts.hostname == "127.0.0.1" and parts.port in self._ports.origins:  # as from posix_spawn
                ports.add(parts.port)
            elif origin and not self._recorder.traffic.passthrough.covers_url(url):
                port = self._ports.for_origin(origin)
                ports.add(port)
                changes[name] = moved_to(url, port)
        return changes, ports

    def _proxy_variables(self, ports: set[int], is_a_cases: bool) -> dict[str, str]:
        port = self._ports.general(is_a_cases=is_a_cases)
        proxy = f"http://127.0.0.1:{port}"
        spared = ",".join([*sorted(f"127.0.0.1:{each}" for each in ports), *self._passed_through()])
        proxies = _both_cases(
            HTTP_PROXY=proxy, HTTPS_PROXY=proxy, ALL_PROXY=proxy, NO_PROXY=spared or _NO_HOST
        )
        return proxies | {"NODE_USE_ENV_PROXY": "1", PORT_VARIABLE: str(port)}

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
                if self._recorder.traffic.passthrough.covers(name, parts.port or 0):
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


def _startup_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return what makes Python, Node and Bun load our code first, ahead of what the child had there."""
    script = (_STARTUP / "preload.cjs").as_posix()
    for_bun = f'"--preload={script}"' if " " in script else f"--preload={script}"
    variables = {}
    for name, ours, separator in (
        ("PYTHONPATH", str(_STARTUP), os.pathsep),
        ("NODE_OPTIONS", f'--require "{script}"', " "),
        ("BUN_OPTIONS", for_bun, " "),
    ):
        theirs = env.get(name, "")
        if ours in theirs:
            variables[name] = theirs
        else:
            variables[name] = separator.join(filter(None, [ours, theirs]))
    return variables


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
