"""What has been seen of one case's connections, and what follows from that once the app has returned."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from harness.intercept.network.recorded_ports import RecordedPorts
from harness.intercept.seal.address import Address
from harness.providers.routes import provider_at
from harness.recording.problem import Problem
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.recording.traffic.advice import shown, way_round
from harness.recording.traffic.own_servers import address_of

_SETTLE_SECONDS = 1.0


class Watch:
    """A child may have failed and gone before we have read what it sent, so its case waits for that."""

    def __init__(self, scope: Scope, warn: Callable[[str], None]) -> None:
        self.scope, self._warn = scope, warn
        self._changed = threading.Condition()
        self._unsettled: set[int] = set()  # diverted connections that may yet be refused
        self._looked_up: set[str] = set()
        self._closed: dict[int, Address] = {}  # by port, since a client tries ::1 and then 127.0.0.1
        self._reached: set[str | int] = set()  # names, and ports of this machine
        self._is_due = False

    def diverted(self, call: int) -> None:
        """Note a connection that is on its way to us."""
        with self._changed:
            self._unsettled.add(call)
            self._look_again_at_rest()

    def settled(self, call: int) -> None:
        """Note that whatever is wrong with a connection is in the ledger by now."""
        with self._changed:
            self._unsettled.discard(call)
            self._changed.notify_all()

    def looked_up(self, name: str) -> None:
        """Note a name that was given an address of ours."""
        with self._changed:
            self._looked_up.add(name)
            self._look_again_at_rest()

    def reached(self, name_or_port: str | int) -> None:
        """Note a connection to a name that was looked up, or to a port of this machine that is open."""
        self._reached.add(name_or_port)

    def found_closed(self, address: Address) -> None:
        """Note a connection to this machine where nothing listened."""
        with self._changed:
            self._closed[address.port] = address
            self._look_again_at_rest()

    def _look_again_at_rest(self) -> None:
        if not self._is_due:
            self._is_due = True
            self.scope.at_rest.append(self._at_rest)

    def _at_rest(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unsettled, _SETTLE_SECONDS)
            self._unsettled.clear()
            looked_up, self._looked_up, self._is_due = self._looked_up - self._reached, set(), False
        ledger = self.scope.ledger
        # A connection from an earlier case may have carried the call.
        called = {address_of(entry.asked.raw.url)[0] for entry in ledger.entries if looked_up}
        for name in sorted(looked_up - called):
            message = f"Blocked a lookup of {name}, by native code or a child that then made no connection."
            ledger.note(Problem(kind="blocked", message=message + way_round(name, None)))
        for port, address in self._closed.copy().items():
            if port not in self._reached:
                self._warn(
                    f"A child process found nothing listening at {shown(*address)}, so what it wanted there "
                    "is not recorded. Start that server, or list the address under block in [tool.harness]."
                )


class Watches:
    """The watch of each scope that is open."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._open: list[Watch] = []
        self._recorded_ports: dict[str, RecordedPorts] = {}  # by suite

    @property
    def current(self) -> Watch | None:
        return next(iter(self._open[-1:]), None)

    @contextlib.contextmanager
    def watching(self, scope: Scope) -> Iterator[None]:
        """Keep a watch for as long as a scope is open."""
        warn = self._recorder.warnings.append if self._recorder.live else lambda _: None
        watch = Watch(scope, warn)
        self._open.append(watch)
        try:
            yield
        finally:
            self._open.remove(watch)

    def may_be_recorded(self, watch: Watch | None, port: int) -> bool:
        """Return whether a port of this machine is to be served although nothing listens there.

        Any other closed port must stay closed, or a wait for a server that is starting would end early.
        """
        stores = (self._recorder.shared, *([watch.scope.store] if watch else []))
        return provider_at("", str(port)) is not None or any(
            self._recorded_ports.setdefault(store.suite, RecordedPorts(store)).has(port) for store in stores
        )
