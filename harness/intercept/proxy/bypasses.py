"""With no seal, looks for the connections that a case's children make around the proxy.

The system tells nobody of a new connection, so this reads its tables again and again. That finds a call which
lasts as long as a model's, and may miss one that is over in a few milliseconds.
"""

import _thread
import contextlib
import os
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from harness.host.sending import mark_as_ours
from harness.intercept.proxy.ports import ProxyPorts
from harness.intercept.seal.watch import Watch, Watches
from harness.recording.problem import Problem
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.recording.traffic.advice import shown, way_round
from harness.recording.traffic.destinations import is_loopback
from harness.recording.traffic.own_servers import unreadable_process
from harness.recording.traffic.telemetry import is_telemetry_address

PORT_VARIABLE = "HARNESS_PROXY_PORT"  # every child that we point at the proxy has it
UNKNOWN_PID = 0  # that of a child of `os.system`
_FIRST_PAUSE, _SLOWING, _LONGEST_PAUSE = 0.01, 1.05, 0.25  # a command may run for hours
_PAUSE_PER_SECOND_OF_WORK = 5
_MOST_WAIT_FOR_LAST_LOOK = 2.0
_FIX = (
    "Make it follow HTTP_PROXY and HTTPS_PROXY. If it reads a base-URL variable, such as OPENAI_BASE_URL or "
    "OLLAMA_HOST, set that under env in [tool.harness]."
)


class Bypass(NamedTuple):
    """A connection that a child made by itself."""

    program: str
    ip: str
    port: int


class Bypasses:
    """`owned` holds the processes to look at, with their descendants."""

    def __init__(
        self, recorder: Recorder, watches: Watches, owned: Mapping[int, bool], ports: ProxyPorts
    ) -> None:
        self._recorder, self._watches, self._owned, self._ports = recorder, watches, owned, ports
        self._looked_after: set[Watch] = set()
        self._may_have_children = False

    @contextlib.contextmanager
    def watching(self, scope: Scope) -> Iterator[None]:
        """Follow a scope, which may use a child that an earlier one started."""
        with self._watches.watching(scope):
            if self._may_have_children:
                self.start_looking()
            yield

    def start_looking(self) -> None:
        """Look until the app has returned, and then report."""
        self._may_have_children = True
        watch = self._watches.current
        if watch is None or watch in self._looked_after:
            return
        self._looked_after.add(watch)
        found: set[Bypass] = set()
        is_over, has_stopped = threading.Event(), threading.Event()

        def look() -> None:
            mark_as_ours()
            try:
                pause, work = _FIRST_PAUSE, 0.0
                while not is_over.wait(max(pause, _PAUSE_PER_SECOND_OF_WORK * work)):
                    started = time.thread_time()
                    found.update(self._look())
                    work = time.thread_time() - started
                    pause = min(pause * _SLOWING, _LONGEST_PAUSE)
            finally:
                has_stopped.set()

        def report() -> None:
            is_over.set()
            has_stopped.wait(_MOST_WAIT_FOR_LAST_LOOK)
            self._looked_after.discard(watch)
            for bypass in sorted(found.copy()):
                self._report(watch, bypass)

        watch.scope.at_rest.append(report)
        _thread.start_new_thread(look, ())  # a test may count `threading`'s threads

    def _look(self) -> Iterator[Bypass]:
        spawns = self._recorder.traffic.own_servers.spawns
        children = self._children()
        self._may_have_children = bool(children) or spawns != self._recorder.traffic.own_servers.spawns
        connections: list[tuple[str, Any]] = []
        for child in children:
            with unreadable_process():
                connections += [(child.name(), each) for each in child.net_connections("tcp")]
        listening = {each.laddr.port for _, each in connections if each.status == "LISTEN"}
        ends = {each.laddr for _, each in connections}
        for program, each in connections:
            if not each.raddr or each.raddr in ends or each.laddr.port in listening:
                continue  # it is between the children, or was made to one of them
            ip, port = each.raddr.ip.removeprefix("::ffff:"), each.raddr.port
            is_ours = self._ports.has(port) or port in self._ports.stand_ins
            if is_loopback(ip) and (is_ours or each.status != "ESTABLISHED"):
                continue
            if not self._is_allowed(ip, port):
                yield Bypass(program, ip, port)

    def _children(self) -> list[Any]:
        import psutil

        watched: dict[int, Any] = {}
        with unreadable_process():
            for process in psutil.Process(os.getpid()).children(recursive=True):  # parents come first
                with unreadable_process():
                    is_owned = process.pid in self._owned or process.ppid() in watched
                    if is_owned or (UNKNOWN_PID in self._owned and PORT_VARIABLE in process.environ()):
                        watched[process.pid] = process
        return list(watched.values())

    def _is_allowed(self, ip: str, port: int) -> bool:
        recorder = self._recorder
        return (
            recorder.traffic.passthrough.covers_ip(ip, port)
            or recorder.traffic.own_servers.has(ip, port)
            or is_telemetry_address(ip, port)
        )

    def _report(self, watch: Watch, bypass: Bypass) -> None:
        """We cannot see what was said, and the seal lets a database on this machine through."""
        scope, (program, ip, port) = watch.scope, bypass
        message = (
            f"The child process {program} connected to {shown(ip, port)} around the proxy, so that was live. "
            f"{_FIX}{way_round(ip, port)}"
        )
        may_be_database = is_loopback(ip) and not self._watches.may_be_recorded(watch, port)
        has_nothing_else = not scope.effects.is_shared and not scope.ledger.own_calls
        if not may_be_database or has_nothing_else:
            scope.ledger.note(Problem(kind="blocked", message=message))
        elif message not in self._recorder.warnings:
            self._recorder.warnings.append(message)
