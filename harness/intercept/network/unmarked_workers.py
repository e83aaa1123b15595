"""Keeps a case from handing work to a process that an unmarked test started.

Such a process is left alone, so a call that it made for a case would go live. What can be seen is the handing
over: a write to its input, a message to its socket, or a job for its pool. A write to a pipe or a socket
pair of the app's own making cannot be seen, so no case runs while a process that reads one is alive.
"""

import contextlib
import functools
import multiprocessing
import os
import socket
import ssl
import stat
import sys
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess
from pathlib import Path
from subprocess import Popen
from typing import Any
from weakref import WeakValueDictionary

from harness.host.patches import Patches
from harness.host.sending import is_sending
from harness.recording.problem import Problem
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.recording.traffic.destinations import is_this_machine
from harness.recording.traffic.own_servers import RUN_VARIABLE, unreadable_process

_MCP_RELAY = str(Path(__file__).parents[1] / "mcp" / "mcp_relay.py")
_TEST_VARIABLE = "PYTEST_CURRENT_TEST"
_EARLIER = "(earlier)"  # the starter of a worker that is older than the session
_STOP_IT = "Stop the process when that test ends, or start it in a fixture that the suite asks for."
_SENDERS = [(socket.socket, name) for name in ("send", "sendall", "sendmsg") if hasattr(socket.socket, name)]
# By module and class: the methods that hand work over, and for a pool the attribute that holds its workers.
_CHANNELS = (
    ("concurrent.futures.process", "ProcessPoolExecutor", ["submit"], "_processes"),
    ("multiprocessing.pool", "Pool", ["_check_running"], "_pool"),  # every way to give it a job calls this
    ("multiprocessing.queues", "Queue", ["put", "put_nowait"], None),
    ("multiprocessing.queues", "JoinableQueue", ["put"], None),
    ("multiprocessing.queues", "SimpleQueue", ["put"], None),
    ("multiprocessing.connection", "_ConnectionBase", ["send", "send_bytes"], None),
)
_POOL_MODULES = ("concurrent.futures.process", "multiprocessing.pool", "multiprocessing.queues")

StarterOf = Callable[..., str | None]  # given a method's arguments: who started the process that it reaches


class UnmarkedWorkers:
    """The processes that were started while nothing of ours ran. A starter is pytest's name for the test."""

    def __init__(self, recorder: Recorder, *, is_sealed: bool) -> None:
        self._recorder, self._is_sealed = recorder, is_sealed
        self._starters: dict[int, str] = {}  # by process
        self._programs: WeakValueDictionary[int, Popen[Any]] = WeakValueDictionary()
        self._workers: WeakValueDictionary[int, BaseProcess] = WeakValueDictionary()
        self._fed_unseen: dict[Any, str] = {}  # starters, by psutil's process
        self._starts_only_unmarked: dict[str, bool] = {}  # by starter. If so, its orphans are unmarked too
        self._not_theirs: set[int | str] = set()  # ports and paths at which none of them listens
        for worker in multiprocessing.active_children():  # as from a notebook's earlier cell
            if worker.pid is not None:
                self._starters[worker.pid], self._workers[worker.pid] = _EARLIER, worker

    def note(self, pid: int | None, process: object = None) -> None:
        """Note a process that an unmarked test has started, with its `Popen` or the like."""
        starter = os.environ.get(_TEST_VARIABLE, "")
        self._starts_only_unmarked.setdefault(starter, True)
        self._not_theirs.clear()
        if pid is None:
            return
        self._starters[pid] = starter
        if isinstance(process, BaseProcess):
            self._workers[pid] = process
        elif isinstance(process, Popen) and process.stdin and not _is_mcp_relay(process):
            self._programs[pid] = process

    def note_handed(self, program: "Popen[Any]", options: dict[str, Any]) -> None:
        """Note the files that such a process was started with, from the keywords of its `Popen`."""
        handed = [options.get("stdin"), *options.get("pass_fds", ())]
        if any(map(_may_bring_work, handed)) and not _is_mcp_relay(program):
            import psutil

            with contextlib.suppress(psutil.Error):  # it has ended already
                self._fed_unseen[psutil.Process(program.pid)] = self._starters[program.pid]

    def note_owned(self, pid: int) -> None:
        """Note one that a case or a fixture has started, so that it is not taken for such a process."""
        self._starts_only_unmarked[os.environ.get(_TEST_VARIABLE, "")] = False
        for by_process in (self._starters, self._programs, self._workers):
            by_process.pop(pid, None)  # the id may be an earlier one's

    @property
    def _has_any(self) -> bool:
        return bool(self._starters) or any(self._starts_only_unmarked.values())

    @contextlib.contextmanager
    def watching(self, scope: Scope) -> Iterator[None]:
        """Refuse each way to hand them work, for as long as a scope is open."""
        if not scope.effects.is_shared:  # an unmarked test may need that import or fixture
            self._refuse_if_fed_unseen(scope)
        with Patches() as patches:
            for owner, name, starter_of in self._ways() if self._has_any else ():
                patches.set([(owner, name, self._checked(getattr(owner, name), starter_of))])
            yield

    def _refuse_if_fed_unseen(self, scope: Scope) -> None:
        for process, starter in list(self._fed_unseen.items()):
            if not _is_alive(process):
                del self._fed_unseen[process]
                continue
            message = (
                f"A process that {_named(starter)} started is still running, and reads a pipe or a "
                f"socket pair. If a case gave it work, its calls would go live unseen. {_STOP_IT}"
            )
            scope.ledger.note(Problem(kind="blocked", message=message))

    def _ways(self) -> Iterator[tuple[Any, str, StarterOf]]:
        for kind, name in (*_SENDERS, (ssl.SSLSocket, "send")):
            yield kind, name, self._starter_of_peer
        for pid, program in list(self._programs.items()):
            if program.returncode is None:
                starter_of = functools.partial(self._starter_of_process, pid)
                yield program, "communicate", starter_of
                yield program.stdin, "write", starter_of
                if buffer := getattr(program.stdin, "buffer", None):
                    yield buffer, "write", starter_of
        if self._programs:
            yield os, "write", self._starter_of_input  # as asyncio writes
        for module, class_name, methods, holder in _CHANNELS if self._workers else ():
            if channel := getattr(sys.modules.get(module), class_name, None):
                for method in methods:
                    yield channel, method, functools.partial(self._starter_of_worker, holder)

    def _checked(self, method: Callable[..., Any], starter_of: StarterOf) -> Callable[..., Any]:
        def checked(*arguments: Any, **keywords: Any) -> Any:
            recorder = self._recorder
            scope = None if is_sending() or recorder.forks.is_fork() else recorder.scope()
            if scope and (starter := starter_of(*arguments)) is not None:
                recorder.refuse(scope, Problem(kind="blocked", message=refusal_for(starter)))
            return method(*arguments, **keywords)

        return checked

    def _starter_of_process(self, pid: int, *_: Any) -> str | None:
        return self._starters.get(pid)

    def _starter_of_input(self, fd: int, *_: Any) -> str | None:
        for pid, program in list(self._programs.items()):
            if program.stdin and not program.stdin.closed and program.stdin.fileno() == fd:
                return self._starters.get(pid)
        return None

    def _starter_of_worker(self, holder: str | None, channel: object, *_: Any) -> str | None:
        """A pool knows its workers. At the other end of a queue or a pipe may be any."""
        workers = dict(self._workers)
        if holder:
            held = getattr(channel, holder, None) or ()
            own = list(held.values() if isinstance(held, dict) else held)
            workers = {pid: worker for pid, worker in workers.items() if worker in own}
        elif sys._getframe(2).f_globals.get("__name__") in _POOL_MODULES:
            return None  # it passes on a job that has been checked already
        unwatched = (self._starters.get(pid) for pid, worker in workers.items() if self._is_unwatched(worker))
        return next(unwatched, None)

    def _is_unwatched(self, worker: BaseProcess) -> bool:
        """These are inside the seal, which sees their new connections, but none that is open already."""
        import psutil

        with contextlib.suppress(psutil.Error, ValueError):  # it has ended, or has been closed
            if worker.is_alive():
                if self._starters.get(worker.pid or 0) == _EARLIER:  # it is older than any seal
                    return True
                return not self._is_sealed or any(
                    each.raddr for each in psutil.Process(worker.pid).net_connections("tcp")
                )
        return False

    def _starter_of_peer(self, sock: socket.socket, *_: Any) -> str | None:
        try:
            peer = sock.getpeername()
        except OSError:
            return None
        if isinstance(peer, str):
            return self._starter_of_listener(peer) if peer else None
        if sock.family in (socket.AF_INET, socket.AF_INET6):
            return self.starter_of_server(*peer[:2])
        return None

    def starter_of_server(self, host: str, port: int) -> str | None:
        """Return the test that started the server at an address, unless `passthrough` lets a case use it."""
        if (
            self._has_any
            and is_this_machine(host)
            and not self._recorder.traffic.passthrough.covers_ip(host, port)
        ):
            return self._starter_of_listener(port)
        return None

    def _starter_of_listener(self, place: int | str) -> str | None:
        if place not in self._not_theirs:
            for process, starter in self._processes():
                if _listens(process, place):
                    return starter
            self._not_theirs.add(place)
        return None

    def _processes(self) -> Iterator[tuple[Any, str]]:
        """Yield those that are running, with their children and with the orphans that they have left."""
        import psutil

        ours = psutil.Process()
        family = {each.pid: each for each in ours.children(recursive=True)}
        for pid in family.keys() & self._starters.keys():
            with contextlib.suppress(psutil.Error):
                for process in (family[pid], *family[pid].children(recursive=True)):
                    yield process, self._starters[pid]
        for process in psutil.process_iter():
            with unreadable_process():
                if process.pid not in family and process.create_time() >= ours.create_time():
                    given = process.environ()
                    starter = given.get(_TEST_VARIABLE, "")
                    if given.get(RUN_VARIABLE) == str(ours.pid) and self._starts_only_unmarked.get(starter):
                        yield process, starter


def refusal_for(starter: str) -> str:
    """Return the message for work that was to be handed to a process of this test's."""
    if starter == _EARLIER:
        return (
            "Blocked the use of a worker process that is older than this block or run, since its calls "
            "would go live. Stop it first, or use threads."
        )
    return (
        f"Blocked the use of a process that {_named(starter)} started, since the calls that it makes would "
        f"go live. {_STOP_IT} If it is a server that calls no model, list its address under passthrough in "
        "[tool.harness]."
    )


def _named(starter: str) -> str:
    test = starter.rpartition(" ")[0]  # its phase follows
    return f"the unmarked test {test}" if test else "an unmarked test file"


def _may_bring_work(file: Any) -> bool:
    """Whether a file, or its descriptor, is the reading end of a pipe or an end of a socket pair."""
    fd = file.fileno() if hasattr(file, "fileno") else file
    if fd is None or fd < 0:  # it is inherited, or one of `Popen`'s constants
        return False
    import psutil

    with contextlib.suppress(OSError, psutil.Error):
        mode = os.fstat(fd).st_mode
        if stat.S_ISSOCK(mode):
            return any(each.fd == fd and not each.laddr for each in psutil.Process().net_connections("unix"))
        return stat.S_ISFIFO(mode) and os.read(fd, 0) == b""  # this takes nothing, and fails on a writing end
    return False


def _is_alive(process: Any) -> bool:
    import psutil

    with contextlib.suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def _is_mcp_relay(program: "Popen[Any]") -> bool:
    """It hands each request back to this process, which knows whose it is."""
    return isinstance(program.args, list | tuple) and _MCP_RELAY in program.args


def _listens(process: Any, place: int | str) -> bool:
    import psutil

    with contextlib.suppress(psutil.Error, KeyError, ValueError):  # Windows has no Unix sockets
        if isinstance(place, str):
            return any(each.laddr == place for each in process.net_connections("unix"))
        listening = (each for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
        return any(each.laddr.port == place for each in listening)
    return False
