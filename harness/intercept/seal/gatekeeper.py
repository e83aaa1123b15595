"""Decides of each connection, by its address and its owner, whether it is let go, refused or diverted."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator
from typing import Protocol

from harness.host import sending
from harness.host.unsealed_thread import GREEN_THREADS, threads_are_real
from harness.intercept.network.refusals import not_sealed, refuse_elsewhere
from harness.intercept.network.unmarked_workers import UnmarkedWorkers, refusal_for
from harness.intercept.seal import caller
from harness.intercept.seal.address import Address
from harness.intercept.seal.diverted import Diverted
from harness.intercept.seal.intake import Asker, Intake, refusing
from harness.intercept.seal.kernel import Held, borrow_socket
from harness.intercept.seal.link import Order
from harness.intercept.seal.names import Names, Query, forward
from harness.intercept.seal.process import Seal
from harness.intercept.seal.watch import Watches
from harness.recording.problem import Problem
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.recording.traffic.destinations import is_loopback
from harness.recording.traffic.telemetry import is_telemetry_address

_INTERNET_ADDRESS_SIZES = (16, 28, 128)  # IPv4, IPv6, and room for any


class Children(Protocol):
    """What the seal needs to know of a run's child processes, and of the proxy that serves them."""

    owned: dict[int, bool]
    unmarked: UnmarkedWorkers

    def is_proxy(self, port: int) -> bool:
        """Return whether a port of 127.0.0.1 is the proxy's."""

    def serve(self, diverted: Diverted) -> None:
        """Have the proxy take over a connection."""


class Gatekeeper:
    """One run's rules for the seal."""

    def __init__(self, recorder: Recorder, seal: Seal, children: Children) -> None:
        self._recorder, self._seal, self._children = recorder, seal, children
        self._names = Names()
        self._intake = Intake(recorder, children.serve, self._names)
        self._watches = Watches(recorder)
        self._askers: dict[int, Asker] = {}  # of the children's connections that are being diverted
        self._senders = 0
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def on_duty(self) -> Iterator[None]:
        """Decide for the seal."""
        self._recorder.watchers.append(self._watching)
        with contextlib.ExitStack() as stack:
            if self._recorder.live:
                sending.observers.append(self._post_mode)
                stack.callback(sending.observers.remove, self._post_mode)
            stack.enter_context(self._seal.heard_by(self))
            yield

    @contextlib.contextmanager
    def _watching(self, scope: Scope) -> Iterator[None]:
        try:
            with self._watches.watching(scope):
                self._post_mode()
                yield
        finally:
            self._post_mode()
            if not threads_are_real():
                self._recorder.warnings.append(not_sealed(GREEN_THREADS))
            if self._seal.is_broken:
                message = "The process that seals this run was killed, so no connection can be made."
                scope.ledger.note(Problem(kind="crash", message=message))

    def _post_mode(self, more_senders: int = 0) -> None:
        """A live call of ours may connect natively, as under uvloop. The proof meets what else does."""
        with self._lock:
            self._senders += more_senders
            is_idle = self._senders or not self._watches.current or not threads_are_real()
            self._seal.post_mode("idle" if is_idle else "live" if self._recorder.live else "replay")

    def hear(self, news: str, held: Held, address: Address, sock: socket.socket | None) -> None:
        """Take the supervisor's news of a call."""
        if news == "ask":
            return self._answer(held)
        asker = self._askers.pop(held.id, None) or Asker(held.id, self._watches.current, os.getpid(), "")
        if asker.watch and asker.program and address.is_local:
            asker.watch.found_closed(address) if news == "closed" else asker.watch.reached(address.port)
        if sock is None:
            return asker.settle()
        with refusing(self._recorder, asker.watch), sock:
            if order := self._intake.admit(asker, address, sock):
                asker.settle()
                self._askers[held.id] = asker._replace(watch=None)  # it may come back, in any case
                self._seal.order(order, held, address, sock.fileno())
            return None
        return asker.settle()

    def _answer(self, held: Held) -> None:
        order: Order = "refuse"
        address, theirs, watch = Address(), None, self._watches.current
        with refusing(self._recorder, watch), contextlib.suppress(FileNotFoundError, ProcessLookupError):
            pid = caller.process_of(held.thread)
            if watch is None and not self._is_watched(pid):
                order = "let go"
            else:
                order, address = self._judge(Asker(held.id, watch, pid, caller.name_of(pid)), held)
            if order in ("divert", "expect"):
                theirs = borrow_socket(pid, held.fd)
        self._seal.order(order, held, address, theirs)
        if theirs is not None:
            os.close(theirs)

    def _is_watched(self, pid: int) -> bool:
        """Return whether a process's connection is refused while no case runs.

        An unmarked test's forks are inside the seal too, and it may use a wide fixture's worker.
        """
        owned, test = self._children.owned, os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        top = pid
        while top > 1 and top != os.getpid() and top not in owned:
            top = caller.parent_of(top)
        if top > 1 and top in owned:
            return owned[top] or not test
        is_orphan = top != os.getpid()
        return (
            is_orphan and bool(owned) and not (test and caller.was_given(pid, f"PYTEST_CURRENT_TEST={test} "))
        )

    def _judge(self, asker: Asker, held: Held) -> tuple[Order, Address]:
        recorder = self._recorder
        try:
            protocol = caller.protocol_of(held)
        except PermissionError:
            if held.size in _INTERNET_ADDRESS_SIZES:
                refuse_elsewhere(
                    recorder,
                    asker.scope,
                    f"Blocked a connection by {asker.program}, which hides where it connects to. "
                    "Run the tests as root, as in a container, or set seal = false in [tool.harness].",
                )
            protocol = None
        try:
            address = caller.address_of(held)
        except PermissionError:  # Yama hides an orphan's. A request will name its host
            address = Address()
        if protocol is None or address is None:
            return "let go", Address()
        if protocol[1] == socket.SOCK_DGRAM:
            return "divert" if address.is_name_server and not recorder.live else "let go", address
        if address.ip and recorder.traffic.blocked.covers(*address):
            return "refuse", address
        is_proxy = address.ip == "127.0.0.1" and self._children.is_proxy(address.port)
        if is_proxy or (address.ip and recorder.traffic.passthrough.covers_ip(*address)):
            return "let go", address
        if asker.watch and address.ip:
            starter = self._children.unmarked.starter_of_server(*address)
            if starter is not None:
                refuse_elsewhere(recorder, asker.scope, refusal_for(starter))
        is_expected = address.is_local and self._watches.may_be_recorded(asker.watch, address.port)
        self._askers[held.id] = asker
        if asker.watch:
            asker.watch.diverted(held.id)
        return "expect" if is_expected else "divert", address

    def look_up(self, message: bytes, name_server: Address) -> bytes:
        """Return the answer to a DNS query in replay."""
        recorder, query = self._recorder, Query.read(message)
        real = [*recorder.traffic.passthrough.hosts(None), *recorder.traffic.hosts_let_out.copy()]
        if any(f".{name}." in f".{query.name}." for name in real):  # a resolver may add its domain
            return forward(message, name_server)
        if is_loopback(query.name):
            return query.answer("127.0.0.1")
        if not query.is_for_address or f"{query.name}.".startswith(f"{socket.gethostname().lower()}."):
            return query.answer(None)
        is_unwanted = recorder.traffic.blocked.covers(query.name, None) or is_telemetry_address(
            query.name, None
        )
        if (watch := self._watches.current) and not is_unwanted:
            watch.looked_up(query.name)
        return query.answer(self._names.ip_for(query.name))
