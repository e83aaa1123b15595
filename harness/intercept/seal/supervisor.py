"""The process that answers the kernel for one pytest process, and carries what is let through.

It is apart from pytest, since native code may connect while it holds the GIL. It asks pytest about children:
pytest has the rules, and is their ancestor, which Yama demands of whoever reads their memory.
It starts with every run, so it imports little.
"""

import _thread
import contextlib
import errno
import os
import resource
import select
import socket
from collections.abc import Callable
from typing import Any

from harness.intercept.seal import caller, carrier, kernel
from harness.intercept.seal.address import Address
from harness.intercept.seal.diverter import Diverter
from harness.intercept.seal.kernel import Held
from harness.intercept.seal.link import Board, Link, Order


def main(link_fd: int, board_fd: int, pytest: int) -> None:
    """Serve until the pytest process ends."""
    if os.fork():  # as no child of pytest's, it escapes a test that waits for them all, or kills them
        os._exit(0)
    with contextlib.suppress(OSError, ValueError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    link, board = Link(socket.socket(fileno=link_fd)), Board(board_fd)
    link.send(os.getpid())
    if (listener := link.receive()[1]) is not None:
        Supervisor(link, board, listener, pytest).serve()
    os._exit(0)


def _in_thread(work: Callable[..., None], *arguments: Any) -> None:
    _thread.start_new_thread(work, arguments)


def _socket(fd: int | None) -> socket.socket | None:
    return None if fd is None else socket.socket(fileno=fd)


class Supervisor:
    """Each held call is let go, refused, or diverted: connected to us, with no sign to its caller."""

    def __init__(self, link: Link, board: Board, listener: int, pytest: int) -> None:
        self._link, self._board, self._listener, self._pytest = link, board, listener, pytest
        self._diverter = Diverter(listener)
        self._stand_ins: dict[Address, Address] = {}  # by name server

    def serve(self) -> None:
        """Hear the kernel on one thread and pytest on another, so that neither can hold the other up."""
        _in_thread(self._hear_kernel)
        while (received := self._link.receive())[0]:
            (order, held, address), fd = received
            _in_thread(self._obey, order, Held(*held), Address(*address), _socket(fd))

    def _hear_kernel(self) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        while not waiting.poll()[0][1] & select.POLLHUP:
            with contextlib.suppress(OSError):  # the caller was interrupted, or has ended
                self._sort(kernel.receive(self._listener))

    def _sort(self, held: Held) -> None:
        is_pytests, mode = os.path.exists(f"/proc/{self._pytest}/task/{held.thread}"), self._board.mode
        if is_pytests and (self._board.take_voucher(held.thread, held.fd) or mode == "idle"):
            return kernel.let_go(self._listener, held)
        with contextlib.suppress(OSError):  # pytest names what we may not look at
            if (protocol := caller.protocol_of(held)) is None or self._diverter.has_diverted(held):
                return kernel.let_go(self._listener, held)
            if is_pytests:
                address = caller.address_of(held)
                is_lookup = address is not None and address.is_name_server and mode == "replay"
                if address and (protocol[1] == socket.SOCK_STREAM or is_lookup):
                    theirs = _socket(kernel.borrow_socket(self._pytest, held.fd))
                    return _in_thread(self._obey, "divert", held, address, theirs)
                return kernel.let_go(self._listener, held)
        return self._link.send("ask", held, Address())

    def _obey(self, order: Order, held: Held, address: Address, sock: socket.socket | None) -> None:
        """`sock` is the caller's own socket, where it could be borrowed. With `carry` it is our end."""
        with contextlib.suppress(OSError), sock or contextlib.nullcontext():
            if order == "let go":
                kernel.let_go(self._listener, held)
            elif order == "refuse":
                kernel.answer(self._listener, held, errno.ECONNREFUSED)
            elif order in ("carry", "carry until a POST") and sock:
                self._carry(held, address, sock, until_post=order != "carry")
            else:
                self._divert(held, address, sock, is_expected=order == "expect")

    def _carry(self, held: Held, address: Address, client: socket.socket, *, until_post: bool) -> None:
        with contextlib.suppress(OSError):
            if carrier.carry(client, carrier.connect(address), until_post=until_post):
                return self._link.send("opened", held, address, fd=client.fileno())
        return self._link.send("ended", held, address)

    def _divert(self, held: Held, address: Address, theirs: socket.socket | None, is_expected: bool) -> None:
        try:
            if (protocol := caller.protocol_of(held)) and protocol[1] == socket.SOCK_DGRAM:
                return self._diverter.point(held, theirs, self._stand_in_for(held, address))
            # Where a server listens on 127.0.0.1 alone, its client must be refused at ::1 to try there.
            is_real = address.is_local and (not is_expected or any(carrier.listeners(address.port)))
            if is_real:
                carrier.require_listener(address)
            client = self._diverter.accept(held, theirs)
        except OSError as error:
            self._link.send("closed" if error.errno == errno.ECONNREFUSED else "ended", held, address)
            return kernel.answer(self._listener, held, error.errno or errno.ETIMEDOUT)
        with client:
            server = None
            with contextlib.suppress(OSError):
                if not is_real or (server := carrier.database_for(client, address)) is None:
                    return self._link.send("opened", held, address, fd=client.fileno())
            self._link.send("ended", held, address)
            if server:  # a local database's traffic is carried here, where it needs no GIL
                carrier.carry(client, server)
        return None

    def _stand_in_for(self, held: Held, name_server: Address) -> Address:
        if name_server not in self._stand_ins:
            # Some resolvers take an answer only from the address that they asked, though from any port.
            ip = name_server.ip if name_server.ip.startswith("127.") else "127.0.0.1"
            with socket.socket(type=socket.SOCK_DGRAM) as stand_in:
                stand_in.bind((ip, 0))
                self._link.send("names", held, name_server, fd=stand_in.fileno())
                self._stand_ins[name_server] = Address(*stand_in.getsockname())
        return self._stand_ins[name_server]
