"""The loopback proxy's sockets and thread. No server is imported until a child connects.

Each base URL has a port of its own, not a path: older `ollama` commands take no path in OLLAMA_HOST, and a
request then has no way to name a destination. With no seal, HTTP_PROXY and its kin name one more port.
"""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from harness.host.sending import mark_as_ours
from harness.intercept.network.unmarked_workers import UnmarkedWorkers
from harness.intercept.proxy.authority import Authority
from harness.intercept.proxy.ports import ProxyPorts
from harness.intercept.seal.diverted import Diverted
from harness.intercept.seal.watch import Watches
from harness.recording.control.threads import PROXY_THREAD
from harness.recording.recorder import Recorder

if TYPE_CHECKING:
    from harness.intercept.proxy.server import ProxyServer


class Proxy:
    """Listens on the ports that children are given, and serves the connections that are diverted to it."""

    def __init__(
        self,
        recorder: Recorder,
        authority: Authority,
        watches: Watches,
        unmarked: UnmarkedWorkers,
        start_outside: Callable[[Callable[[], None]], None],
    ) -> None:
        self._recorder, self._authority, self._start_outside = recorder, authority, start_outside
        self._watches, self._unmarked = watches, unmarked
        self.ports = ProxyPorts(self._await_child)
        self._lock = threading.Lock()
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._server: ProxyServer | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._pid = os.getpid()

    def _await_child(self, listener: socket.socket) -> None:
        with self._lock:
            loop = self._loop()
            loop.call_soon_threadsafe(loop.add_reader, listener, self._listen, listener)

    def serve(self, diverted: Diverted) -> None:
        """Take over a connection."""
        with self._lock:
            self._loop().call_soon_threadsafe(self._start, lambda server: server.serve_diverted(diverted))

    def _loop(self) -> asyncio.AbstractEventLoop:
        if os.getpid() != self._pid:  # a fork has no proxy thread, and shares its parent's selector
            self._running, self._server, self._pid = None, None, os.getpid()
        if self._running is None:
            loop = asyncio.SelectorEventLoop()
            thread = threading.Thread(target=_run, args=(loop,), name=PROXY_THREAD, daemon=True)
            self._start_outside(thread.start)
            self._running = loop, thread
        return self._running[0]

    def _listen(self, listener: socket.socket) -> None:
        asyncio.get_running_loop().remove_reader(listener)
        self._start(lambda server: server.serve(listener))

    def _start(self, work: Callable[["ProxyServer"], Coroutine[Any, Any, None]]) -> None:
        mark_as_ours()  # every request's task inherits it
        if self._server is None:
            from harness.intercept.proxy.server import ProxyServer
            from harness.intercept.proxy.tunnels import Tunnels

            tunnels = Tunnels(self._recorder, self.serve, self._watches, self._unmarked, self.ports.stand_ins)
            self._server = ProxyServer(self._recorder, self._authority, self.ports, tunnels)
            self._start(ProxyServer.run)
        self._tasks.add(task := asyncio.create_task(work(self._server)))
        task.add_done_callback(self._tasks.discard)

    def close(self) -> None:
        """Stop the proxy's thread, and close its ports."""
        if self._running and os.getpid() == self._pid:
            loop, thread = self._running
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            self._running = None
        self.ports.close()


def _run(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:  # on closing, it cancels what is left
        runner.get_loop().run_forever()
