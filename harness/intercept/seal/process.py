"""Sealing this process. That cannot be undone, so all the runs in a process share one seal."""

import _thread
import contextlib
import errno
import functools
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from harness.host.sending import mark_as_ours
from harness.host.unsealed_thread import GREEN_THREADS, UnsealedThread, threads_are_real
from harness.intercept.seal import caller, kernel
from harness.intercept.seal.address import Address
from harness.intercept.seal.kernel import Held
from harness.intercept.seal.link import Board, Link, Mode, Order

_SUPERVISOR = (
    "import sys; sys.path.append(sys.argv.pop()); from harness.intercept.seal.supervisor import main; "
    "main(*map(int, sys.argv[1:]))"
)
_MOST_QUERY_BYTES = 4096
_SOCKET = socket.socket  # pytest-socket and the like replace it for the length of a test


class Listener(Protocol):
    """What decides for a run. Each method is called on a thread of its own, outside the seal."""

    def hear(self, news: str, held: Held, address: Address, sock: socket.socket | None) -> None:
        """Take the supervisor's news of a call: `ask`, `opened` with its socket, `closed` or `ended`."""

    def look_up(self, message: bytes, name_server: Address) -> bytes:
        """Return the answer to a DNS query."""


class Seal:
    """The pytest process's side. It covers the thread that made it, and all which that starts."""

    def __init__(self) -> None:
        """Raises `OSError` where the kernel or a container will not have it."""
        self._listeners: list[Listener] = []
        self._is_ours = True
        self.is_broken = False
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.setblocking(True)
        self._link = Link(ours)
        with contextlib.ExitStack() as on_error:
            on_error.enter_context(ours)
            with theirs:
                self._board = _start_supervisor(theirs)
            if not (hello := self._link.receive()[0]):
                raise OSError("its supervisor did not start")
            kernel.allow_reading_by(hello[0])
            self.outside = UnsealedThread()
            listener = kernel.install_filter()
            on_error.pop_all()
        self.filters = caller.own_filters()
        self._link.send(fd=listener)
        os.close(listener)
        self.outside.run(lambda: _thread.start_new_thread(self._hear, ()))
        os.register_at_fork(after_in_child=self._leave)

    def _leave(self) -> None:
        """A fork is a child like any other, and must not keep the supervisor alive."""
        self._is_ours = False
        self._link.end.close()

    def vouch(self, fd: int) -> None:
        """Let through the connection that the calling thread is about to make."""
        if self._is_ours:
            self._board.vouch(_thread.get_native_id(), fd)

    def post_mode(self, mode: Mode) -> None:
        """Say what becomes of this process's own connections that nobody has vouched for."""
        if self._is_ours:
            self._board.mode = mode

    def order(self, order: Order, held: Held, address: Address, fd: int | None = None) -> None:
        """Tell the supervisor what to do with a call."""
        self._link.send(order, held, address, fd=fd)

    @contextlib.contextmanager
    def heard_by(self, listener: Listener) -> Iterator[None]:
        """Give a listener the supervisor's news. With none, every connection is let go."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def _hear(self) -> None:
        mark_as_ours()
        while (received := self._link.receive())[0]:
            (news, held, address), fd = received
            held, address = Held(*held), Address(*address)
            sock = None if fd is None else _SOCKET(fileno=fd)
            if news == "names" and sock:
                _thread.start_new_thread(self._hear_queries, (sock, address))
            elif (newest := self._listeners[-1:]) and threads_are_real():
                _in_thread(newest[0].hear, news, held, address, sock)
            elif news == "ask":
                self.order("let go", held, address)
            elif sock:
                sock.close()
        self.is_broken = True

    def _hear_queries(self, stand_in: socket.socket, name_server: Address) -> None:
        def answer(listener: Listener, query: bytes, asker: Any) -> None:
            with contextlib.suppress(OSError):
                stand_in.sendto(listener.look_up(query, name_server), asker)

        stand_in.setblocking(True)
        while True:
            asked = stand_in.recvfrom(_MOST_QUERY_BYTES)
            for listener in self._listeners[-1:]:
                _in_thread(answer, listener, *asked)


def _in_thread(work: Callable[..., None], *arguments: Any) -> None:
    def run() -> None:
        mark_as_ours()
        work(*arguments)

    threading.Thread(target=run, name="harness-seal", daemon=True).start()


def _start_supervisor(link: socket.socket) -> Board:
    with tempfile.TemporaryFile() as file:  # conda's Python has no memfd_create
        os.ftruncate(board := file.fileno(), Board.SIZE)
        given = (link.fileno(), board, os.getpid(), Path(__file__).parents[3])
        subprocess.call(
            [sys.executable, "-I", "-S", "-c", _SUPERVISOR, *map(str, given)],
            pass_fds=given[:2],
            env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
            start_new_session=True,  # Ctrl-C is for pytest, which then has things to wind up
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return Board(board)


def seal_here() -> Seal | str:
    """Seal this process, unless it is already. Return the seal, or why the calling thread has none."""
    if not threads_are_real():
        return GREEN_THREADS
    seal = _seal_of(os.getpid())
    if isinstance(seal, Seal) and caller.own_filters() < seal.filters:
        return "an earlier run in this process began on another thread"
    return seal


@functools.cache
def _seal_of(pid: int) -> Seal | str:
    system = os.uname()
    version = tuple(map(int, re.findall(r"\d+", system.release)[:2]))
    if system.machine not in kernel.MACHINES or version < kernel.OLDEST_KERNEL:
        return "that needs Linux 5.9 or later, on x86-64 or Arm64"
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    try:
        is_hidden = yama.exists() and int(yama.read_text()) > (1 if os.geteuid() else 2)
        if is_hidden or Path("/proc/self").readlink().name != str(pid):
            return "the system does not show us where a process connects to"
        return Seal()
    except OSError as error:
        if error.errno == errno.EBUSY:
            return "another run or a sandbox watches its connections already"
        return f"the kernel or the container refused ({error.strerror or error})"
