"""Hooks each way of starting a process. A case's child is watched, and any other is left alone."""

import contextlib
import contextvars
import functools
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.process import BaseProcess
from typing import Any

from harness.host.sending import is_sending
from harness.host.unsealed_thread import UnsealedThread
from harness.intercept.network.unmarked_workers import UnmarkedWorkers
from harness.intercept.proxy.authority import Authority
from harness.intercept.proxy.bypasses import UNKNOWN_PID, Bypasses
from harness.intercept.proxy.child_environment import ChildEnvironment
from harness.intercept.proxy.lifetime import Proxy
from harness.intercept.seal.diverted import Diverted
from harness.intercept.seal.watch import Watches
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope, current

_POPEN_ENV, _SPAWN_ENV = 11, 2  # where `env` stands among the positional arguments


class Children:
    """Rewrites the environment of each process that a case starts. `os.environ` keeps its real values."""

    def __init__(self, recorder: Recorder, outside: UnsealedThread | None) -> None:
        """`outside` is given when the run is sealed."""
        self._recorder, self._outside = recorder, outside
        self._authority = Authority()
        # By process: whether a case started it, or else an import or a fixture.
        self.owned: dict[int, bool] = {}
        is_sealed, watches = outside is not None, Watches(recorder)
        self.unmarked = UnmarkedWorkers(recorder, is_sealed=is_sealed)
        recorder.watchers.append(self.unmarked.watching)
        self.proxy = Proxy(recorder, self._authority, watches, self.unmarked, self._start_outside)
        self._environment = ChildEnvironment(recorder, self.proxy.ports, self._authority, is_sealed=is_sealed)
        self._bypasses = Bypasses(recorder, watches, self.owned, self.proxy.ports)
        if not is_sealed:
            recorder.watchers.append(self._bypasses.watching)
        self._lock = threading.Lock()
        self._exporters = 0
        self._exported: set[str] = set()
        self._fork_servers: dict[bool, dict[str, Any]] = {}  # the state of the one that is not in use
        self._fork_server_is_owned = False

    def patches(self) -> list[tuple[Any, str, Any]]:
        """Return the attributes to set. asyncio, anyio, trio and os.popen all come to Popen."""
        spawns = [name for name in ("posix_spawn", "posix_spawnp") if hasattr(os, name)]
        return [
            (subprocess.Popen, "__init__", self._with_env(subprocess.Popen.__init__, _POPEN_ENV)),
            *((os, name, self._with_env(getattr(os, name), _SPAWN_ENV)) for name in spawns),
            (os, "system", self._system(os.system)),
            (BaseProcess, "start", self._multiprocessing(BaseProcess.start)),
        ]

    def close(self) -> None:
        """Stop the proxy, and delete what children were given to trust."""
        self._use_fork_server(is_owned=False)
        self.proxy.close()
        self._authority.close()

    def is_proxy(self, port: int) -> bool:
        """Return whether a port of 127.0.0.1 is the proxy's."""
        return self.proxy.ports.has(port)

    def serve(self, diverted: Diverted) -> None:
        """Have the proxy take over a connection."""
        self.proxy.serve(diverted)

    def _is_unmarked(self) -> bool:
        return current() is None and self._recorder.scope() is None

    def _is_for_the_run(self) -> bool:
        """Return whether a hook's caller is ours, a recorded tool, or pytest-xdist as it starts a worker."""
        caller = sys._getframe(2).f_globals.get("__name__", "")
        is_outside = self._outside is not None and self._outside.is_calling
        return is_sending() or is_outside or caller.startswith("execnet.")

    def _own(self, pid: int, *, is_a_cases: bool) -> None:
        self.owned[pid] = is_a_cases
        self.unmarked.note_owned(pid)
        if self._outside is None:
            self._bypasses.start_looking()

    def _start_outside(self, start: Callable[[], Any], is_slow: bool = False) -> Any:
        return self._outside.run(start, is_slow=is_slow) if self._outside else start()

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._recorder.traffic.own_servers.spawns += 1

    def _with_env(self, spawn: Callable[..., Any], position: int) -> Callable[..., Any]:
        @functools.wraps(spawn)
        def redirected(*arguments: Any, **keywords: Any) -> Any:
            with self._counted():
                if self._is_for_the_run():
                    if is_sending() and keywords.get("env"):
                        keywords["env"] = self._environment.restored(keywords["env"])
                    return self._start_outside(lambda: spawn(*arguments, **keywords))
                if self._is_unmarked():
                    pid = self._start_outside(lambda: spawn(*arguments, **keywords))
                    self.unmarked.note(pid or arguments[0].pid, arguments[0])
                    if isinstance(arguments[0], subprocess.Popen):
                        self.unmarked.note_handed(arguments[0], keywords)
                    return pid
                if (scope := self._recorder.scope()) is None:  # it is of a pytest run inside ours
                    return spawn(*arguments, **keywords)
                if len(arguments) > position:
                    env = self._redirected(arguments[position], scope)
                    arguments = (*arguments[:position], env, *arguments[position + 1 :])
                else:
                    keywords["env"] = self._redirected(keywords.get("env"), scope)
                pid = spawn(*arguments, **keywords)
                self._own(pid or arguments[0].pid, is_a_cases=not scope.effects.is_shared)
                return pid

        return redirected

    def _redirected(self, given: Mapping[Any, Any] | None, scope: Scope) -> dict[str, str]:
        pairs = (os.environ if given is None else given).items()
        env = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
        return env | self._environment.changes(env, is_a_cases=not scope.effects.is_shared)

    def _system(self, system: Callable[..., int]) -> Callable[..., Any]:
        @functools.wraps(system)
        def redirected(command: Any) -> Any:
            with self._counted():
                if self._is_for_the_run():
                    return self._start_outside(lambda: system(command), is_slow=True)
                if self._is_unmarked():
                    self.unmarked.note(None)
                    return self._start_outside(lambda: system(command), is_slow=True)
                self._own(UNKNOWN_PID, is_a_cases=True)  # it may leave orphans
                with self._exporting(self._recorder.scope()):
                    return system(command)

        return redirected

    def _multiprocessing(self, start: Callable[[BaseProcess], None]) -> Callable[..., Any]:
        """An unmarked test's are inside the seal, since a pool may go on to serve a case."""

        @functools.wraps(start)
        def redirected(process: BaseProcess) -> None:
            is_for_the_run = self._is_for_the_run()
            scope = None if is_for_the_run else self._recorder.scope()
            self._use_fork_server(is_owned=scope is not None)
            with self._counted(), self._exporting(scope):
                if is_sending():
                    marks = contextvars.copy_context()
                    self._start_outside(lambda: marks.run(start, process))
                else:
                    start(process)
            if scope and process.pid:
                self._own(process.pid, is_a_cases=not scope.effects.is_shared)
            elif self._is_unmarked() and not is_for_the_run:
                self.unmarked.note(process.pid, process)

        return redirected

    def _use_fork_server(self, *, is_owned: bool) -> None:
        """A fork server's children get the environment that it started with, so cases have their own."""
        with self._lock:
            module = sys.modules.get("multiprocessing.forkserver")
            if module and is_owned != self._fork_server_is_owned:
                state = vars(module._forkserver)
                fresh = vars(module.ForkServer()) | {"_preload_modules": state["_preload_modules"]}
                self._fork_servers[not is_owned] = state.copy()
                state.update(self._fork_servers.get(is_owned, fresh))
            self._fork_server_is_owned = is_owned

    @contextlib.contextmanager
    def _exporting(self, scope: Scope | None) -> Iterator[None]:
        """For calls that take no environment. Children inherit what `putenv` sets; Python never sees it."""
        if scope is None:
            yield
            return
        changes = self._environment.changes(os.environ, is_a_cases=not scope.effects.is_shared)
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
