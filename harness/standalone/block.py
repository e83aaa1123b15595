"""`harness.replay`: a block of a script or a notebook, replayed or recorded."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn, Self

from harness.errors import Halt, ReplayError, UsageError
from harness.host.off_loop import off_loop
from harness.host.vcr_patches import cassette_in_place
from harness.intercept.clients.vcr_hook import two_recorders
from harness.models import Call
from harness.recording.ledger import Ledger
from harness.recording.scope import current
from harness.report import display
from harness.rewrite.secrets.credentials import PLACEHOLDER
from harness.rewrite.secrets.known import Secret
from harness.rewrite.secrets.stand_ins import StandIn
from harness.settings import Project
from harness.standalone.run import StandaloneRun, check_name
from harness.suites.calling import wait_for_tasks
from harness.suites.running import calls_of
from replay_harness_roots import find_root

_LIMITS = "A block takes budget, max_calls and max_unpriced from [tool.harness] in pyproject.toml."
_one_at_a_time = threading.Lock()


def replay(name: str, record: bool = False) -> "Block":
    """Replay all that a `with` or `async with` block sends. With `record`, send what has no recording.

    A suite's name gives that suite's model calls. Leaving the block raises `ReplayError` if anything was
    refused, whether or not the code caught that.
    """
    check_name(name)
    if not isinstance(record, bool):
        raise UsageError(f"harness.replay({name!r}): record must be True or False, not {record!r}.")
    return Block(name, record)


class _EarlierSecrets:
    """What this process's blocks have learned. A token that one cell is handed may be sent in the next."""

    def __init__(self) -> None:
        self._real: dict[str, Secret] = {}
        self._replayed: dict[str, StandIn] = {}

    def give_to(self, run: StandaloneRun) -> None:
        """Have a run know them from its start."""
        secrets = run.session.cassettes.scrubber.secrets
        for secret in self._real.values():
            secrets.take_over(secret)
        secrets.add_recorded(self._replayed.values())

    def take_from(self, run: StandaloneRun) -> None:
        """Keep those of a run that has ended."""
        for secret in run.session.cassettes.scrubber.secrets:
            if secret.origin in ("request", "reply") and PLACEHOLDER not in secret.value:
                self._real[secret.value] = secret
        for entry in run.scope.ledger.entries:
            if entry.take and not entry.live:
                self._replayed |= {stand_in.text: stand_in for stand_in in entry.take.stand_ins}


_earlier_secrets: dict[Path, _EarlierSecrets] = {}  # by project


class Block:
    """What `harness.replay` returns. Every thread and task of the process is the block's while it is open."""

    def __init__(self, name: str, record: bool) -> None:
        self._name, self._record = name, record
        self._run: StandaloneRun | None = None
        self._open = contextlib.ExitStack()
        self._tasks_before: set[asyncio.Task[Any]] = set()

    @property
    def calls(self) -> list[Call]:
        """The block's calls so far, decoded and in order. They can still be read once it has ended."""
        if self._run is None:
            return []
        return calls_of(self._run.scope)

    @off_loop
    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._alone())
            project = Project.at(find_root(Path.cwd()))
            cassette = cassette_in_place()
            if cassette is not None:
                raise ReplayError(two_recorders(project, cassette))
            ledger = Ledger(self._name, most_kept=project.settings.max_calls)
            run = StandaloneRun(project, self._name, record=self._record, ledger=ledger, is_command=False)
            earlier = _earlier_secrets.setdefault(project.root, _EarlierSecrets())
            earlier.give_to(run)
            stack.callback(earlier.take_from, run)
            if self._record:
                stack.enter_context(_unwinding_on_terminate())
            stack.enter_context(run.open())
            self._run, self._open = run, stack.pop_all()
        return self

    @off_loop
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._run is not None
        self._open.__exit__(kind, error, traceback)
        if not self._run.problems or isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
            return
        if isinstance(error, Halt):  # it says nothing that the message does not
            raise ReplayError(self._message(self._run)) from None
        raise ReplayError(self._message(self._run))

    async def __aenter__(self) -> Self:
        self._tasks_before = asyncio.all_tasks() if asyncio._get_running_loop() else set()
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._run is not None
        try:
            if self._tasks_before:  # or the loop is trio's, which leaves no task behind
                await wait_for_tasks(self._run.scope, self._tasks_before)
        finally:
            self.__exit__(kind, error, traceback)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """A request could not tell which of two scopes it is for."""
        if current() is not None or not _one_at_a_time.acquire(blocking=False):
            raise UsageError(
                f"harness.replay({self._name!r}) cannot start: another block, a case, a marked test or "
                "pytest's collection is running in this process, and records or replays all that it sends. "
                "Leave this block out, or open it after that has ended."
            )
        try:
            yield
        finally:
            _one_at_a_time.release()

    def _message(self, run: StandaloneRun) -> str:
        parts = [display.visible(run.explained(run.problems))]
        if self._record and any(problem.kind in ("budget", "limit") for problem in run.problems):
            parts.append(_LIMITS)
        if run.needs_recording:
            parts.append(f'Record what is missing:  with harness.replay("{self._name}", record=True):')
        return "\n\n".join(parts)


@contextlib.contextmanager
def _unwinding_on_terminate() -> Iterator[None]:
    """Have SIGTERM end the process by way of the sweep, unless the program handles it."""

    def leave(number: int, _frame: object) -> NoReturn:
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        if is_main and signal.getsignal(signal.SIGTERM) is leave:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
