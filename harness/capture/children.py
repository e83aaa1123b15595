"""Pointing a case's child processes at the proxy. `os.environ` keeps its real values."""

import contextlib
import functools
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.process import BaseProcess
from typing import Any
from urllib.parse import urlsplit

from harness.capture.destinations import is_loopback
from harness.capture.proxy import Proxy
from harness.capture.recorder import Recorder
from harness.capture.sending import is_sending
from harness.capture.upstreams import moved_to, origin_of, upstreams
from harness.store.credentials import credential_in

_POPEN_ENV, _SPAWN_ENV = 11, 2  # where `env` stands among the positional arguments


class Children:
    """Rewrites the environment of each process that a case starts."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.proxy = Proxy(recorder)
        self._lock = threading.Lock()
        self._exporters = 0
        self._exported: set[str] = set()
        self._replaced: dict[tuple[str, str], str | None] = {}  # by each name and value that we gave a child

    def patches(self) -> list[tuple[Any, str, Any]]:
        """Return the attributes to set. asyncio, anyio, trio and os.popen all come to Popen."""
        spawns = [name for name in ("posix_spawn", "posix_spawnp") if hasattr(os, name)]
        return [
            (subprocess.Popen, "__init__", self._with_env(subprocess.Popen.__init__, _POPEN_ENV)),
            *((os, name, self._with_env(getattr(os, name), _SPAWN_ENV)) for name in spawns),
            (os, "system", self._inheriting(os.system)),
            (BaseProcess, "start", self._inheriting(BaseProcess.start)),
        ]

    def changes(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return what to set for a child that would have had this environment."""
        recorder, proxy = self._recorder, self.proxy
        for name, value in env.items():
            if credential := credential_in(name, value.strip()):
                recorder.cassettes.scrubber.learn(credential)
        changes, ports = {}, set()
        for name, url in upstreams(env).items():
            parts = urlsplit(url)
            if parts.hostname == "127.0.0.1" and parts.port in proxy.origins:  # Popen may call posix_spawn
                ports.add(parts.port)
            elif not recorder.passthrough.covers_url(url):
                ports.add(port := proxy.port_for(origin_of(url)))
                changes[name] = moved_to(url, port)
        if not recorder.live:
            closed = f"http://127.0.0.1:{proxy.port_for(None)}"
            spared = ",".join([*sorted(f"127.0.0.1:{port}" for port in ports), *self._passed_through()])
            changes |= _both_cases(HTTP_PROXY=closed, HTTPS_PROXY=closed, ALL_PROXY=closed, NO_PROXY=spared)
            changes["NODE_USE_ENV_PROXY"] = "1"
        elif any(name.lower() in ("http_proxy", "all_proxy") for name in env):
            spared = env.get("no_proxy") or env.get("NO_PROXY") or ""
            if spared != "*" and "127.0.0.1" not in spared.split(","):  # a company's proxy cannot reach ours
                changes |= _both_cases(NO_PROXY=f"{spared},127.0.0.1".lstrip(","))
        return changes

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

    def _is_owned(self) -> bool:
        """pytest-xdist's workers may start while a context is open, and are no case's children."""
        caller = sys._getframe(2).f_globals.get("__name__", "")
        return self._recorder.context() is not None and not caller.startswith("execnet.")

    def _with_env(self, spawn: Callable[..., Any], position: int) -> Callable[..., Any]:
        @functools.wraps(spawn)
        def redirected(*arguments: Any, **keywords: Any) -> Any:
            if self._is_owned():
                if len(arguments) > position:
                    env = self._redirected(arguments[position])
                    arguments = (*arguments[:position], env, *arguments[position + 1 :])
                else:
                    keywords["env"] = self._redirected(keywords.get("env"))
            return self._counted(spawn, arguments, keywords)

        return redirected

    def _counted(self, spawn: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        try:
            return spawn(*arguments, **keywords)
        finally:
            self._recorder.own_servers.spawns += 1

    def _redirected(self, given: Mapping[Any, Any] | None) -> dict[str, str]:
        pairs = (os.environ if given is None else given).items()
        env = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
        if is_sending():  # a recorded tool's child, or an MCP server with the environment of its relay
            restored = {name: self._replaced.get((name, value), value) for name, value in env.items()}
            return {name: value for name, value in restored.items() if value is not None}
        changes = self.changes(env)
        for name, value in changes.items():
            if value != env.get(name):
                self._replaced[name, value] = env.get(name)
        return env | changes

    def _inheriting(self, spawn: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(spawn)
        def redirected(*arguments: Any, **keywords: Any) -> Any:
            with self._exporting() if self._is_owned() and not is_sending() else contextlib.nullcontext():
                return self._counted(spawn, arguments, keywords)

        return redirected

    @contextlib.contextmanager
    def _exporting(self) -> Iterator[None]:
        """For calls that take no environment. Children inherit what `putenv` sets; Python never sees it."""
        changes = self.changes(os.environ)
        with self._lock:
            self._exporters += 1
            self._exported |= changes.keys()
            for name, value in changes.items():
                os.putenv(name, value)
        try:
            yield
        finally:
            with self._lock:
                self._exporters -= 1
                while self._exported and not self._exporters:
                    if (name := self._exported.pop()) in os.environ:
                        os.putenv(name, os.environ[name])
                    else:
                        os.unsetenv(name)


def _both_cases(**variables: str) -> dict[str, str]:
    lower = {name.lower(): value for name, value in variables.items()}
    return variables if os.name == "nt" else variables | lower
