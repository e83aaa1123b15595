"""Serves the tunnels that a child asks the proxy for, by the rules that the seal has for a connection.

A client that follows the proxy variables sends CONNECT, and then speaks on the same connection. The code in
startup/ cannot, since it works beneath a client. It adds the header `harness-port-for`, and is told a port to
connect to in place of the address, or 0 to go there itself.
"""

import _thread
import contextlib
import socket
from collections.abc import Callable
from typing import NamedTuple

from harness.errors import CallRefused, Halt
from harness.host.sending import mark_as_ours
from harness.intercept.network.refusals import refuse_elsewhere
from harness.intercept.network.unmarked_workers import UnmarkedWorkers, refusal_for
from harness.intercept.seal import carrier
from harness.intercept.seal.address import Address
from harness.intercept.seal.diverted import Diverted
from harness.intercept.seal.intake import TUNNEL_IS_OPEN, Asker, Intake, refusing
from harness.intercept.seal.names import Names
from harness.intercept.seal.watch import Watch, Watches
from harness.recording.recorder import Recorder
from harness.recording.traffic.destinations import Addresses, is_loopback

_CONNECT_SECONDS = 30
# If we only hung up, Node's fetch would ask again for ever.
_NO_TUNNEL = b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


class Tunnel(NamedTuple):
    """What a child has asked for with CONNECT."""

    host: str
    port: int
    program: str
    wants_port: bool
    is_left_alone: bool  # it is for an unmarked test, or for one of the proxy's own ports


class Tunnels:
    """Each runs on a thread of its own. `stand_in_ports` is told every port that one listens on."""

    def __init__(
        self,
        recorder: Recorder,
        serve: Callable[[Diverted], None],
        watches: Watches,
        unmarked: UnmarkedWorkers,
        stand_in_ports: set[int],
    ) -> None:
        self._recorder, self._watches, self._unmarked = recorder, watches, unmarked
        self._stand_in_ports = stand_in_ports
        self._intake = Intake(recorder, serve, Names())
        self._model_servers = Addresses(recorder.cassettes.project.settings.model_servers)

    def open(self, tunnel: Tunnel, sock: socket.socket) -> None:
        """Take over a connection whose CONNECT has been read."""
        watch = self._watches.current
        # We do not learn which process it is. The count tells it from those that were started earlier.
        asker = Asker(id(sock), watch, self._recorder.traffic.own_servers.spawns, tunnel.program)
        if watch:
            watch.diverted(asker.call)
        _thread.start_new_thread(self._run, (tunnel, sock, asker))  # a test may count `threading`'s threads

    def would_connect(self, host: str, port: int) -> bool:
        """Return whether a request that needs no tunnel would have found its port open under the seal."""
        watch = self._watches.current
        self._check_server(watch, host, port)
        if self._is_own(watch, host, port) or not is_loopback(host):
            return True
        return self._local_address(watch, host, port) is not None

    def _is_own(self, watch: Watch | None, host: str, port: int) -> bool:
        is_own = self._recorder.traffic.own_servers.has(host, port)
        if is_own and watch:
            watch.reached(port)
        return is_own

    def _check_server(self, watch: Watch | None, host: str, port: int) -> None:
        """Refuse a case the use of a server that an unmarked test started."""
        starter = self._unmarked.starter_of_server(host, port) if watch else None
        if watch and starter is not None:
            refuse_elsewhere(self._recorder, watch.scope, refusal_for(starter))

    def _local_address(self, watch: Watch | None, host: str, port: int) -> Address | None:
        """Return the address that a host of loopback stands for, or None where the port must stay closed."""
        if self._watches.may_be_recorded(watch, port):
            return Address(host if Address(host).is_local else "127.0.0.1", port)
        try:
            with socket.create_connection((host, port), _CONNECT_SECONDS) as probe:
                address = Address(*probe.getpeername()[:2])
        except OSError:
            if watch:
                watch.found_closed(Address(host, port))
            return None
        if watch:
            watch.reached(port)
        return address

    def _run(self, tunnel: Tunnel, sock: socket.socket, asker: Asker) -> None:
        mark_as_ours()
        is_handed_on = False
        with sock, refusing(self._recorder, asker.watch), contextlib.suppress(OSError):
            is_handed_on = self._serve(tunnel, sock, asker)
        if not is_handed_on:
            asker.settle()

    def _serve(self, tunnel: Tunnel, sock: socket.socket, asker: Asker) -> bool:
        """Return whether the intake has the connection, and so will settle it."""
        host, port = tunnel.host, tunnel.port
        try:
            address = None if tunnel.is_left_alone else self._address_to_divert(asker.watch, host, port)
        except (CallRefused, Halt, ConnectionRefusedError):
            sock.sendall(_NO_TUNNEL)
            return False
        if address is None:
            asker.settle()
            _let_go(tunnel, sock)
            return False
        with self._childs_connection(tunnel, sock) as child:
            is_real = address.is_local and not self._watches.may_be_recorded(asker.watch, port)
            database = carrier.database_for(child, address) if is_real else None
            if database:
                asker.settle()
                carrier.carry(child, database)
                return False
            while order := self._intake.admit(asker, address, child, is_proxied=not tunnel.wants_port):
                asker.settle()
                if not carrier.carry(child, carrier.connect(address), until_post=order != "carry"):
                    return False
                asker = asker._replace(watch=self._watches.current)
        return True

    def _address_to_divert(self, watch: Watch | None, host: str, port: int) -> Address | None:
        """Return None for a connection that is to be made, or to fail, as it would without us."""
        if self._recorder.traffic.blocked.covers(host, port):
            raise ConnectionRefusedError
        if self._recorder.traffic.passthrough.covers_ip(host, port):
            return None
        self._check_server(watch, host, port)
        if self._is_own(watch, host, port) and not self._model_servers.covers(host, port):
            return None
        if is_loopback(host):
            return self._local_address(watch, host, port)
        return Address(host, port)

    def _childs_connection(self, tunnel: Tunnel, sock: socket.socket) -> socket.socket:
        """Answer the CONNECT, and return the connection on which the child will speak."""
        if not tunnel.wants_port:
            sock.sendall(TUNNEL_IS_OPEN)
            return sock
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            self._stand_in_ports.add(port)
            sock.sendall(b"%d" % port)
            sock.shutdown(socket.SHUT_WR)
            listener.settimeout(_CONNECT_SECONDS)
            child, _ = listener.accept()
        child.setblocking(True)
        return child


def _let_go(tunnel: Tunnel, sock: socket.socket) -> None:
    if tunnel.wants_port:
        sock.sendall(b"0")
        return
    try:
        server = socket.create_connection((tunnel.host, tunnel.port), _CONNECT_SECONDS)
    except OSError:
        sock.sendall(_NO_TUNNEL)
        return
    with server:
        sock.sendall(TUNNEL_IS_OPEN)
        carrier.carry(sock, server)
